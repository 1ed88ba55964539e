/*
 * query.h
 *	  The statements that read and write a target, as the caller.
 */
#ifndef IDEMPOTENCY_QUERY_H
#define IDEMPOTENCY_QUERY_H

#include "upsert/spool.h"

typedef enum QueryKind
{
	QUERY_LIST,	 /* only for query_list */
	QUERY_RANGE, /* only for query_range */
	QUERY_SELECT,
	QUERY_SELECT_TWO, /* enough to tell one match from several */
	QUERY_LOCK,
	QUERY_INSERT,
	QUERY_INSERT_UNLESS_TAKEN, /* passes over a row that conflicts in any index */
	QUERY_INSERT_UNLESS_SAME,  /* or only in the identifier's */
	QUERY_UPDATE,
	QUERY_ADD, /* adds to the written columns, but for those that are lowered or raised */
	QUERY_DELETE
} QueryKind;

/* Some of a target's rows: those that have certain values, or that meet a caller's condition. */
typedef struct Selection
{
	Row *values; /* identified by all its columns, or NULL */
	const char *condition;
	ParamListInfo params; /* for the condition */
} Selection;

typedef struct RowQuery
{
	QueryKind kind;
	const Comparer *identifier; /* what rows are matched on */
	const Bitmapset *written;
	const Bitmapset *lowered; /* columns that QUERY_ADD sets to the lesser of two values */
	const Bitmapset *raised;  /* or to the greater */
	const Bitmapset *returned;
	const Selection *within; /* limits the rows that can match, or NULL */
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

/*
 * query_run.c.  Runs a query for each of a List of Row, in order.  The stored rows that it
 * affected are appended to "results", if that is not NULL.  A read gives each the
 * position of its Row in the list.
 */
extern QueryEffect query_run(const Target *target, const RowQuery *query, const List *rows,
							 List **results);

/* Adds the identifiers of a selection's rows to a spool that sorts by them. */
extern void query_list(const Target *target, const Selection *within, Comparer *identifier,
					   Spool *into);

/*
 * At most "limit" stored rows whose identifiers equal those of two Rows before this part,
 * and lie between them in it.  None of those values may be null.
 */
extern List *query_range(const Target *target, const Row *first, const Row *last, int part,
						 const Bitmapset *columns, int limit);

/*
 * query_statement.c.  The writes through the Target that this returns count as one statement:
 * foreign keys, deferrable constraints and AFTER triggers act at query_end_statement.
 */
extern const Target *query_begin_statement(const Target *target);
extern void query_end_statement(void);

/*
 * Within one statement, PostgreSQL fires the BEFORE STATEMENT triggers of the first UPDATE and
 * the AFTER STATEMENT triggers of the last.  So that none for a column is missed, call this
 * before and after UPDATEs of different columns, with them all.
 */
extern void query_announce_update(const Target *target, const Comparer *identifier,
								  const Bitmapset *columns);

#endif
