/*
 * increment.h
 *	  What increment and increment_batch record with a key.  It is stored data.
 */
#ifndef IDEMPOTENCY_INCREMENT_H
#define IDEMPOTENCY_INCREMENT_H

#include "keys/keys.h"
#include "upsert/tally.h"

/* The digest of an increment's request. */
extern pg_uuid_t *increment_digest(TableName name, JsonbContainer *match, JsonbContainer *deltas);

/* The row as the result, and [schema, table, match, deltas] as the detail. */
extern Outcome increment_outcome(const Target *target, JsonbContainer *match, const Tally *tally,
								 const Stored *state);

/* The same request as JSON, for the policy keep_request. */
extern Jsonb *increment_request(TableName name, JsonbContainer *match, JsonbContainer *deltas);

#endif
