/*
 * footprint.h
 *	  What a stretch of this transaction's commands did to the content of tables.
 */
#ifndef IDEMPOTENCY_FOOTPRINT_H
#define IDEMPOTENCY_FOOTPRINT_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

/* One table, with its partitions.  Known by name, as a script may drop it and create it again. */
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

/* footprint.c.  Everything is kept in "context", which outlives the subtransactions. */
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

/* Records the rows written since a mark.  After rolling back to it, call the second. */
extern void survey_record(Survey *survey, CommandId since);
extern void survey_record_replaced(Survey *survey);

/* visible_rows.c.  What is allocated between begin and end is freed there. */
typedef struct VisibleRows
{
	bool all;
	List *probes; /* otherwise, plans that find a row if a policy shows it */
} VisibleRows;

extern VisibleRows visible_rows_begin(Relation relation);
extern bool visible_rows_include(const VisibleRows *visible, TupleTableSlot *row,
								 Snapshot snapshot);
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

extern RowReader *difference_reader(Footprint *footprint, Relation relation);
extern void difference_add_row(RowReader *reader, TupleTableSlot *row, RowFate fate, bool readable);
extern Difference difference_of(const Footprint *footprint);

#endif
