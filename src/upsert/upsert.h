/*
 * upsert.h
 *	  Writing rows as absolute state.
 */
#ifndef IDEMPOTENCY_UPSERT_H
#define IDEMPOTENCY_UPSERT_H

#include "upsert/row.h"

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
	Comparer *version; /* or NULL */
	TieRule on_tie;
	int64 inserted;
	int64 updated;
	int64 unchanged;
	int64 stale;
} Upsert;

/* Inserts or updates the Rows that merge_rows returned, and counts them. */
extern void upsert_write(Upsert *upsert, List *winners);

/* merge.c.  Checks the Rows, sorts them, and merges those that have the same identifier. */
extern List *merge_rows(Upsert *upsert, List *rows);

/*
 * A winner without what it got from versions older than its "stored" row, if it has
 * one.  Raises ID008 for a tie between the versions that are left.
 */
extern Row *merge_against_stored(const Upsert *upsert, Row *winner);

/* Orders two Rows by the call's version columns. */
extern int merge_compare_versions(const Upsert *upsert, const Row *a, const Row *b);

/* Raises ID008 for two Rows of one version that differ in this column. */
extern void merge_report_tie(const Upsert *upsert, const Row *row, const Row *other,
							 const Column *column);

#endif
