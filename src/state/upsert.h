/*
 * upsert.h
 *	  Writing rows as absolute state.
 */
#ifndef IDEMPOTENCY_UPSERT_H
#define IDEMPOTENCY_UPSERT_H

#include "state/row.h"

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
	Key *version; /* or NULL */
	TieRule on_tie;
	int64 inserted;
	int64 updated;
	int64 unchanged;
	int64 stale;
} Upsert;

/* Checks the Rows, sorts them, and returns the one that wins for each key. */
extern List *upsert_winners(Upsert *upsert, List *rows);

extern void upsert_write(Upsert *upsert, List *winners);

#endif
