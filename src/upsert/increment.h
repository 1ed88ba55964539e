/*
 * increment.h
 *	  What increment and increment_batch record with a key.  It is stored data.
 */
#ifndef IDEMPOTENCY_INCREMENT_H
#define IDEMPOTENCY_INCREMENT_H

#include "keys/keys.h"
#include "upsert/tally.h"

/* The row as the result, and [schema, table, match, deltas] as the detail. */
extern Outcome increment_outcome(const Target *target, const Event *event, const Stored *state);

#endif
