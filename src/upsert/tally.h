/*
 * tally.h
 *	  Adding deltas to the rows of a target.
 */
#ifndef IDEMPOTENCY_TALLY_H
#define IDEMPOTENCY_TALLY_H

#include "upsert/row.h"

/* A request to add to one row.  It begins with its Row, so a List of Tally is one of Row too. */
typedef struct Tally
{
	Row row; /* the matching values, and an amount for each counted column */
	const Bitmapset *counted;

	/* Private to tally.c. */
	struct Tally *summed_in;
	Jsonb *result;
	const Bitmapset *result_columns;
} Tally;

/* Reads a request.  "event" is its position in a batch, or 0. */
extern Tally *tally_read(const Target *target, JsonbContainer *match, JsonbContainer *deltas,
						 int event);

/* Writes each stored row once, with the sum of its Tallies.  Reorders the list. */
extern void tallies_apply(const Target *target, List *tallies, bool create_missing);

/* The matching and counted columns, after tallies_apply. */
extern Jsonb *tally_result(const Target *target, Tally *tally);

/* Adds the deltas to a JSON value, as numbers however they were written. */
extern void tally_push_deltas(const Target *target, const Tally *tally, JsonbParseState **builder);

#endif
