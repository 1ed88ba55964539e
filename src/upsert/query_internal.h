/*
 * query_internal.h
 *	  What the query_*.c files share.
 */
#ifndef IDEMPOTENCY_QUERY_INTERNAL_H
#define IDEMPOTENCY_QUERY_INTERNAL_H

#include "utils/plancache.h"

#include "upsert/query.h"

/*
 * The relation in which a statement for many rows finds them, and its columns.  The names
 * must not hide any that a caller's condition uses.
 */
#define GIVEN_ROWS "given rows"
#define GIVEN_PLACE "given place"
#define GIVEN_VALUE "given %d"

/* Limits that all of a run's Rows keep, for some parts of their identifier. */
typedef struct Bounds
{
	Bitmapset *fixed;	/* the parts that are equal to their "low" value */
	Bitmapset *between; /* those that lie from there to their "high" value */
	NullableDatum *low;
	NullableDatum *high;
} Bounds;

/*
 * One form of a query.  Its parameters are those of its selection, and then a low and a high
 * value for each bounded part.  A Row's inputs are its identifier's values but for the nulls,
 * and then its "written" columns.  They are further parameters in the form for one Row, and
 * columns of GIVEN_ROWS in the form for many.
 */
typedef struct QueryForm
{
	RowQuery query;
	bool many;
	Bitmapset *null_parts; /* of the identifier: no operator matches a null */
	Bitmapset *null_parts_within;
	Bounds bounds;
} QueryForm;

typedef struct QueryInput
{
	Oid type;
	int32 typmod;
	Oid collation;
} QueryInput;

/* One run of a form, for "count" Rows from position "first" on. */
typedef struct QueryRun
{
	const QueryForm *form;
	CachedPlanSource *source;
	ParamListInfo params;
	QueryEnvironment *given_rows;
	const List *rows;
	int first;
	int count;
	List **results;
	int limit;	   /* of the results, or 0 */
	Spool *listed; /* in place of results */
} QueryRun;

/* Whether it is a SELECT, which returns each row's position before its columns. */
static inline bool
query_is_read(const RowQuery *query)
{
	return query->kind == QUERY_LIST || query->kind == QUERY_RANGE || query->kind == QUERY_SELECT ||
		   query->kind == QUERY_SELECT_TWO || query->kind == QUERY_LOCK;
}

/* Whether it has ON CONFLICT. */
static inline bool
query_may_conflict(const RowQuery *query)
{
	return query->kind == QUERY_INSERT_UNLESS_TAKEN || query->kind == QUERY_INSERT_UNLESS_SAME;
}

static inline bool
query_is_insert(const RowQuery *query)
{
	return query->kind == QUERY_INSERT || query_may_conflict(query);
}

/* How many parts of the identifier it compares with a Row's. */
static inline int
query_matched_parts(const RowQuery *query)
{
	if (query->kind == QUERY_LIST || query->kind == QUERY_RANGE || query_is_insert(query))
		return 0;
	return query->identifier->count;
}

/* query_run.c.  Runs the form for many Rows, even for none. */
extern QueryEffect query_run_together(const Target *target, QueryRun *run);

/* How many parameters its selection has. */
static inline int
query_selection_params(const RowQuery *query)
{
	if (query->within == NULL)
		return 0;
	return query->within->values != NULL ? query->within->values->identifier->count
										 : query->within->params->numParams;
}

/* query_text.c.  How many inputs a Row has. */
extern int query_input_count(const QueryForm *form);

/* Their types. */
extern QueryInput *query_inputs(const Target *target, const QueryForm *form);

/*
 * Its SQL, which takes "params" parameters.  Those after them stand for the index
 * expressions that are added to "trees".
 */
extern char *query_text(const Target *target, const QueryForm *form, int params, List **trees);

/* The name by which that SQL refers to the target. */
extern const char *query_alias(const Target *target, const QueryForm *form);

/* query_plans.c.  The statement for a run, whose "params" have their types. */
extern CachedPlanSource *query_prepare(const Target *target, const QueryRun *run);

/* Drops it, unless it is one that is kept. */
extern void query_release(CachedPlanSource *source);

/* query_planner.c.  GetCachedPlan, with a plan whose cost follows the number of Rows. */
extern CachedPlan *query_plan(const Target *target, const QueryRun *run, ResourceOwner owner);

/*
 * query_join.c.  Whether a run's Rows are best joined to the table in one statement.  If so,
 * sets the bounds that keep it from partitions which hold none of them.
 */
extern bool query_should_join(const Target *target, const QueryRun *run, Bounds *bounds);

/* query_executor.c.  Raises 40001 if the table's name has come to mean another table. */
extern QueryEffect query_execute(const Target *target, const QueryRun *run);

/* An error context callback that shows a statement's text. */
extern void query_name_statement(void *text);

#endif
