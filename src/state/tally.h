/*
 * tally.h
 *	  Adding deltas to the rows of a target.
 */
#ifndef IDEMPOTENCY_TALLY_H
#define IDEMPOTENCY_TALLY_H

#include "state/row.h"

/* A request to add to one row.  It begins with its Row, so a List of Tally is one of Row too. */
typedef struct Tally
{
	Row row; /* the matching values, and an amount for each counted column */
	const Bitmapset *counted;

	/* Private to tally.c. */
	struct Tally *summed_in;
	Jsonb *state;
	const Bitmapset *state_columns;
} Tally;

/* "event" is the position in a batch, or 0. */
extern Tally *tally_read(const Target *target, JsonbContainer *match, JsonbContainer *deltas,
						 int event);

/* Writes each stored row once, with the sum of its Tallies.  Reorders the list. */
extern void tallies_apply(const Target *target, List *tallies, bool create_missing);

/* The matching and counted columns, after tallies_apply. */
extern Jsonb *tally_state(const Target *target, Tally *tally);

/* Adds the deltas to a JSON value, as numbers however they were written. */
extern void tally_push_deltas(const Target *target, const Tally *tally, JsonbParseState **builder);

#endif
