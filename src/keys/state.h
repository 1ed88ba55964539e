/*
 * state.h
 *	  What a stored entry means at a given time, and what that tells a caller.
 */
#ifndef IDEMPOTENCY_STATE_H
#define IDEMPOTENCY_STATE_H

#include "keys/keys.h"

typedef enum KeyState
{
	KEY_MISSING,
	KEY_COMPLETED,
	KEY_FAILED,
	KEY_RUNNING,
	KEY_QUEUED,
	KEY_LAPSED,
	KEY_UNKNOWN,
	KEY_ISSUED
} KeyState;

extern KeyState key_state(const Entry *entry);
extern KeyState key_work_state(const WorkRow *work, TimestampTz now);
extern text *key_state_name(KeyState state);

static inline bool
key_is_finished(KeyState state)
{
	return state == KEY_COMPLETED || state == KEY_FAILED;
}

/* Of a finished key. */
extern Outcome key_outcome(const Entry *entry);

/* The result of a stopped task.  A NULL reason means the stop condition that it met. */
extern Jsonb *key_stop_result(const WorkRow *work, const char *reason);

/* The row of a key that finishes at "now". */
extern KeyRow key_finished_row(const KeyCall *call, const Outcome *outcome, TimestampTz now);

/*
 * store_lock for a key that this transaction has not claimed.  A missing key may
 * come back with its expired row, for the caller to replace, but with no work row.
 */
extern KeyState key_lock(const StoreKey *id, TimestampTz wait, int flags, Entry *entry);

/* Raises ID002 if this transaction holds a claim on the key. */
extern void key_refuse_own_claim(const StoreKey *id);

extern bool key_request_matches(const Entry *entry, const pg_uuid_t *digest);

/* Raises ID001 unless it matches. */
extern void key_check_request(const Entry *entry, const pg_uuid_t *digest);

/* Raises ID002 or ID004 for an unfinished key. */
extern void key_raise_unfinished(const Entry *entry, KeyState state);

#endif
