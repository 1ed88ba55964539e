/*
 * upsert.h
 *	  Writing rows as absolute state.
 */
#ifndef IDEMPOTENCY_UPSERT_H
#define IDEMPOTENCY_UPSERT_H

#include "upsert/query.h"

/* In the order of put's words for them. */
typedef enum TieRule
{
	TIE_ERROR,
	TIE_KEEP,
	TIE_OVERWRITE
} TieRule;

typedef struct Upsert
{
	const Target *target;
	Comparer *identifier;
	Comparer *version; /* or NULL */
	TieRule on_tie;
	const Bitmapset *insert_only;
	bool from_json;		  /* so a value that JSON writes alike is no change */
	bool locks_unchanged; /* or else takes a row's word without waiting for its writers */

	int64 inserted;
	int64 updated;
	int64 unchanged;
	int64 stale;
	int64 deleted;
} Upsert;

/* A given Row that differs from its "stored" one. */
typedef struct Change
{
	Row *row;
	const Bitmapset *written;
	bool contested; /* it changes a value that may be in another row's way */
	bool waits;		/* for an earlier Change to give such a value up */
} Change;

/* query_planner.c.  Once for each process. */
extern void upsert_init(void);

/* upsert.c.  Reads the arguments key_columns, version and on_tie, from position n on. */
extern void upsert_read_args(Upsert *upsert, FunctionCallInfo fcinfo, int n);

/* Inserts or updates Rows that are sorted and have distinct identifiers, and counts them. */
extern void upsert_write(Upsert *upsert, Spool *winners);

/* Only counts them. */
extern void upsert_count(Upsert *upsert, Spool *winners);

/* prune.c.  Deletes the "others" of a selection as well. */
extern void prune_and_write(Upsert *upsert, const Selection *within, Spool *others, Spool *winners);

/* verdict.c.  The columns to read of the stored rows, to judge these Rows. */
extern Bitmapset *verdict_columns(const Upsert *upsert, const List *rows);

/* Judges a Row against its "stored" one.  NULL if it is unchanged or stale, and so counted. */
extern Change *verdict_reach(Upsert *upsert, Row *row);

/* update.c.  Makes a List of Change to rows that are locked, in any order. */
extern void update_rows(Upsert *upsert, List *changes);

/* Makes them in this order. */
extern void update_rows_in_order(Upsert *upsert, const List *changes);

/* update_order.c.  The further columns of the stored rows that update_order can use. */
extern Bitmapset *update_order_columns(const Target *target);

/* Moves each Change behind those that give up a unique value that it takes. */
extern List *update_order(const Target *target, const List *changes);

/* merge.c.  Checks the Rows, sorts them, and merges those that have the same identifier. */
extern Spool *merge_rows(Upsert *upsert, List *rows);

/*
 * A winner without what it got from versions older than its "stored" row, if it has
 * one.  Raises ID008 for a tie between the versions that are left.
 */
extern Row *merge_against_stored(const Upsert *upsert, Row *winner);

/* Whether a Row's own values take it out of the partial index that identifies it. */
extern bool merge_leaves_index(const Row *row);

/* Raises 27000 for such a Row, which a later one follows.  One by one they would be two rows. */
extern void merge_report_departed(const Upsert *upsert, const Row *row, const Row *later);

/* Orders two Rows by the call's version columns. */
extern int merge_compare_versions(const Upsert *upsert, const Row *a, const Row *b);

/* Raises ID008 for two Rows of one version that differ in this column. */
extern void merge_report_tie(const Upsert *upsert, const Row *row, const Row *other,
							 const Column *column);

/* source.c.  Runs a caller's query, and returns its rows converted, sorted and merged. */
extern Spool *source_read(Upsert *upsert, const char *sql, ParamListInfo params);

/* source_merge.c.  merge_rows for a sorted spool, which it ends. */
extern Spool *source_merge(Upsert *upsert, Spool *rows);

#endif
