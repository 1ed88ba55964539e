/*
 * match.h
 *	  The row that get_or_create is to return.
 */
#ifndef IDEMPOTENCY_MATCH_H
#define IDEMPOTENCY_MATCH_H

#include "upsert/row.h"

/* Reads the values to match on, as a Row that they identify.  Raises 22004 for most nulls. */
extern Row *match_read(const Target *target, JsonbContainer *values);

/* A plain unique index in which any two rows that have the values collide, or NULL. */
extern Comparer *match_guard(const Target *target, const Row *match);

/*
 * Copies of a new "row", one identified by each unique index over just the matching columns
 * in which it might collide.  With "certain", only those in which it is sure to be entered.
 */
extern List *match_collisions(const Target *target, const Row *match, const Row *row, bool certain);

/*
 * A copy of the match, identified by an index on expressions in which any row with its values
 * collides with it, or NULL.  That index finds such a row where no other could.
 */
extern Row *match_covering(const Target *target, const Row *match);

#endif
