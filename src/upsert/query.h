/*
 * query.h
 *	  The statements that read and write a target, as the caller.
 */
#ifndef IDEMPOTENCY_QUERY_H
#define IDEMPOTENCY_QUERY_H

#include "utils/plancache.h"

#include "upsert/row.h"

/* The relation in which a statement for many rows finds them. */
#define GIVEN_ROWS "given"

typedef enum QueryKind
{
	QUERY_SELECT,
	QUERY_SELECT_TWO, /* enough to tell one match from several */
	QUERY_LOCK,
	QUERY_INSERT,
	QUERY_INSERT_UNLESS_TAKEN,
	QUERY_UPDATE,
	QUERY_ADD,
	QUERY_DELETE,
	QUERY_DELETE_UNIDENTIFIED /* the matching rows with a null among the "written" columns */
} QueryKind;

typedef struct RowQuery
{
	QueryKind kind;
	const Comparer *identifier; /* what rows are matched on; an insert may have none */
	const Bitmapset *written;
	const Bitmapset *returned;
} RowQuery;

/*
 * What came of a query.  A write that affects too few rows may be tried again only if this
 * shows that it did nothing else.
 */
typedef struct QueryEffect
{
	uint64 affected;
	uint64 conflicts; /* rows that an insert left out because a unique index had them */
	bool triggered;	  /* a BEFORE ROW trigger ran, which may have written in a row's place */
} QueryEffect;

/* Whether it is a SELECT, which returns each row's position before its columns. */
static inline bool
query_is_read(const RowQuery *query)
{
	return query->kind == QUERY_SELECT || query->kind == QUERY_SELECT_TWO ||
		   query->kind == QUERY_LOCK;
}

/*
 * Runs a query for each of a List of Row, in order.  The stored rows that it
 * affected are appended to "results", if that is not NULL.  A read gives each the
 * position of its Row in the list.
 */
extern QueryEffect query_run(const Target *target, const RowQuery *query, const List *rows,
							 List **results);

/* query_executor.c.  One run of a prepared statement, for "count" Rows from position "first" on. */
typedef struct QueryRun
{
	const RowQuery *query;
	CachedPlanSource *source;
	ParamListInfo params;		  /* for one Row */
	QueryEnvironment *given_rows; /* for many */
	int first;
	int count;
	List **results;
} QueryRun;

/* Parses a query: for one Row with these parameter types, or for the Rows in "given_rows". */
extern CachedPlanSource *query_prepare(const Target *target, const RowQuery *query, int count,
									   Oid *types, QueryEnvironment *given_rows);

/* Runs it.  Raises 40001 if its table's name has come to mean another table. */
extern QueryEffect query_execute(const Target *target, const QueryRun *run);

/*
 * The AFTER triggers and foreign keys of any DELETE between these two act at the second.
 */
extern void query_postpone_triggers(Target *target);
extern void query_fire_triggers(Target *target);

/* query_text.c.  The columns for which a query takes values. */
extern Bitmapset *query_inputs(const RowQuery *query);

/* The type in which it takes one of them. */
extern Oid query_input_type(const RowQuery *query, const Column *column);

/* Its SQL.  The inputs are $1, $2... for one row, and columns of GIVEN_ROWS for many. */
extern char *query_text(const Target *target, const RowQuery *query, bool many);

#endif
