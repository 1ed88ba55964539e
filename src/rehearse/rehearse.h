/*
 * rehearse.h
 *	  Private to rehearse: what some of this transaction's commands did to the content of tables.
 */
#ifndef IDEMPOTENCY_REHEARSE_H
#define IDEMPOTENCY_REHEARSE_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

/*
 * What was written to one table and its partitions.  It goes by name, since a script may
 * drop the table and create it again.
 */
typedef struct Footprint
{
	char *schema;
	char *name;
	Oid relid;		   /* of the first table that had this name */
	bool unreadable;   /* it has rows that the caller may not see, which were not compared */
	bool has_policies; /* that is, row security applies to the caller */

	/* Private to difference.c. */
	MemoryContext context;
	List *column_names;
	HTAB *rows;
} Footprint;

/* survey.c.  Everything is kept in "context", which outlives the subtransactions. */
typedef struct Survey
{
	MemoryContext context;
	List *footprints;
	List *replaced; /* OIDs of tables that were truncated, rewritten or dropped */
} Survey;

/* Ends the current command, and returns the next. */
extern CommandId survey_mark(void);

/* Adds an empty Footprint for each table that was written since a mark. */
extern void survey_list_tables(Survey *survey, CommandId since);

/* Records the rows that were written since a mark. */
extern void survey_record(Survey *survey, CommandId since);

/* After a rollback to that mark, records the old rows of the tables that had been replaced. */
extern void survey_record_replaced(Survey *survey);

/* visible_rows.c.  Which rows of a table the caller could read for itself. */
typedef struct VisibleRows
{
	bool all;
	List *queries; /* otherwise, plans that find a row if a policy shows it */
} VisibleRows;

/* Finds that out for one table.  Whatever is allocated until visible_rows_end is freed there. */
extern VisibleRows visible_rows_begin(Relation relation);

/* Whether the caller could read this row under the snapshot. */
extern bool visible_rows_include(const VisibleRows *visible, TupleTableSlot *row,
								 Snapshot snapshot);

/* Ends visible_rows_begin. */
extern void visible_rows_end(void);

/* difference.c */
typedef enum RowFate
{
	FATE_ADDED,
	FATE_DELETED,
	FATE_UPDATED
} RowFate;

typedef struct RowReader RowReader;

typedef struct Difference
{
	int64 added;
	int64 removed;
	int64 changed;
	List *moved; /* column names */
} Difference;

/* Prepares to add the rows of a table, or of one partition, to a footprint. */
extern RowReader *difference_reader(Footprint *footprint, Relation relation);

/* Adds a row.  One that is not "readable" is only counted. */
extern void difference_add_row(RowReader *reader, TupleTableSlot *row, RowFate fate, bool readable);

/* The net effect of all the rows that were added. */
extern Difference difference_of(const Footprint *footprint);

#endif
