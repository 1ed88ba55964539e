/*
 * query.h
 *	  The statements that read and write a target, as the caller.
 */
#ifndef IDEMPOTENCY_QUERY_H
#define IDEMPOTENCY_QUERY_H

#include "state/row.h"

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
	QUERY_DELETE_KEYLESS /* the matching rows with a null among the "written" columns */
} QueryKind;

typedef struct RowQuery
{
	QueryKind kind;
	const Key *key; /* what rows are matched on; an insert may have none */
	const Bitmapset *written;
	const Bitmapset *returned;
} RowQuery;

/*
 * Runs a query for each of a List of Row, in order, and returns the number of
 * stored rows that it affected.  Those rows are appended to "results", if that
 * is not NULL.  A read gives each the position of its Row in the list.
 */
extern uint64 query_run(const Target *target, const RowQuery *query, const List *rows,
						List **results);

extern void query_drop_plans(Layout *layout);

/* query_text.c.  The inputs are $1, $2... for one row, and columns of GIVEN_ROWS for many. */
extern Bitmapset *query_inputs(const RowQuery *query);
extern Oid query_input_type(const RowQuery *query, const Column *column);
extern char *query_text(const Target *target, const RowQuery *query, bool many);

#endif
