/*
 * keys.h
 *	  The key protocol: claim a key or replay it, then finish it.  Start at README.md.
 */
#ifndef IDEMPOTENCY_KEYS_H
#define IDEMPOTENCY_KEYS_H

#include "common/call.h"
#include "store/store.h"

#define MAX_SCOPE_BYTES 255
#define MAX_KEY_BYTES 1024

/* How long a key is remembered once its work is over. */
typedef struct Lifetime
{
	Interval ttl;
	Interval failure_ttl;
	Interval spent_ttl; /* zero if it is never spent */
} Lifetime;

/* What a caller asks of a key. */
typedef struct KeyCall
{
	KeyId id;
	char origin;			 /* ORIGIN_* */
	const pg_uuid_t *digest; /* NULL without a request */
	Jsonb *request;			 /* may be left out unless keeps_request */
	TimestampTz wait;
	Lifetime lifetime;
	bool keeps_request;
	bool skip_mismatch; /* answer CLAIM_MISMATCH in place of ID001 */
} KeyCall;

/* What a finished key replays.  Values that were read from a row may still be toasted. */
typedef struct Outcome
{
	bool failed;
	const Stored *result;
	const Stored *body;
	const Stored *detail;
} Outcome;

/* arguments.c.  Checks the length of a name, such as a key, and raises 22023 or 54000. */
extern text *key_checked_name(Datum value, const char *name, int max_bytes);

/* The same, for a required argument. */
extern text *key_arg_name(FunctionCallInfo fcinfo, int n, const char *name, int max_bytes);

/* A scope, as a function's first argument.  Raises 42501 if the caller is confined to others. */
extern text *key_arg_scope(FunctionCallInfo fcinfo);

/* The scope and the key, which are a function's first two arguments. */
extern KeyId key_arg_id(FunctionCallInfo fcinfo);

/* A "wait" argument, as the time at which to give up. */
extern TimestampTz key_arg_wait(FunctionCallInfo fcinfo, int n);

/* Sets a call's lifetime and keeps_request, from its "ttl" argument and its scope's policy. */
extern void key_arg_policy(FunctionCallInfo fcinfo, int ttl_n, KeyCall *call);

/* A call's request, checked for size, if the policy keeps it.  Otherwise NULL. */
extern Jsonb *key_request_to_keep(const KeyCall *call);

/* A jsonb argument that will be stored with a key, checked for size.  NULL stays NULL. */
extern Jsonb *key_arg_stored(FunctionCallInfo fcinfo, int n, const KeyId *id, const char *what);

/* Raises 54000 for more bytes than idempotency.max_result_size. */
extern void key_check_size(const KeyId *id, const char *what, Size size);

/* The arguments (scope, key, ...), with request, wait and ttl in a row from request_n on. */
extern KeyCall key_arg_call(FunctionCallInfo fcinfo, char origin, int request_n);

/* The arguments of complete and fail: (scope, key, result, fence, body). */
extern Outcome key_arg_outcome(FunctionCallInfo fcinfo, const KeyId *id, bool failed);

/* digest.c.  The digest of a request, or NULL when there is none. */
extern pg_uuid_t *digest_request(Jsonb *request);

/* For a request in several parts: begin, add each, and end.  One digest is built at a time. */
extern void digest_begin(void);
extern void digest_add_text(const char *data, int length);
extern void digest_add_null(void);
extern void digest_add_digest(const pg_uuid_t *digest);
extern void digest_add_json(JsonbContainer *json);
extern pg_uuid_t *digest_end(void);

/* difference.c.  The paths at which two requests differ, as a list for a message, or NULL. */
extern char *difference_paths(Jsonb *stored, Jsonb *given);

/* claim.c */
typedef enum ClaimAnswer
{
	CLAIM_GRANTED,
	CLAIM_REPLAYED,
	CLAIM_MISMATCH
} ClaimAnswer;

/*
 * Claims a key, or sets "replay".  A claim must be finished or released before the commit.
 * A spent key raises ID010, except for an increment, which replays an empty outcome.
 */
extern ClaimAnswer claim_begin(const KeyCall *call, Outcome *replay);

/* Stores the outcome of this transaction's claim, or raises ID003 if it has none. */
extern void claim_finish(const KeyId *id, const Outcome *outcome);

/* Gives this transaction's claim up, or raises ID003 if it has none. */
extern void claim_release(const KeyId *id);

/* Claims and finishes in one step, when the outcome is known beforehand. */
extern ClaimAnswer claim_record(const KeyCall *call, const Outcome *outcome);

/* held.c.  A claim that this transaction has not yet finished or released. */
typedef struct Held
{
	KeyCall call;
	StoreHold hold;
} Held;

/* Sets the list of claims up, once for each process. */
extern void held_init(void);

/* Turns a locked entry into a claim. */
extern void held_add(const KeyCall *call, Entry *entry);

/* This transaction's claim on a key, or NULL. */
extern Held *held_find(const KeyId *id);

/* Ends a claim.  A rollback to a savepoint may bring it back. */
extern void held_end(Held *held);

/* Records that this transaction has finished a key. */
extern void held_note_finished(void);

/* Whether this transaction holds or has finished a key, so that a retry won't repeat it. */
extern bool held_protects_transaction(void);

/* For the transaction hook.  Raises ID009 if a claim is still open. */
extern void held_before_commit(void);

/* For the hook too.  Forgets what was done since a transaction or subtransaction began. */
extern void held_undo_since(SubTransactionId start);

/* For the hook too.  Passes a committed subtransaction's claims to its parent. */
extern void held_merge_into_parent(SubTransactionId child, SubTransactionId parent);

/* state.c.  The states that lookup reports. */
typedef enum KeyState
{
	KEY_MISSING,
	KEY_COMPLETED,
	KEY_FAILED,
	KEY_RUNNING,
	KEY_QUEUED,
	KEY_LAPSED,
	KEY_UNKNOWN,
	KEY_ISSUED,
	KEY_SPENT,
	KEY_STREAM
} KeyState;

/* An entry's state at entry->now.  This is the one definition, which the views call too. */
extern KeyState key_state(const Entry *entry);

/* The part of that which a work row decides alone. */
extern KeyState key_work_state(const WorkRow *work, TimestampTz now);

/* A state as users see it. */
extern text *key_state_name(KeyState state);

/* Whether a key in this state has an outcome to replay. */
static inline bool
key_is_finished(KeyState state)
{
	return state == KEY_COMPLETED || state == KEY_FAILED;
}

/* Whether its work is over, with or without an outcome. */
static inline bool
key_is_used(KeyState state)
{
	return key_is_finished(state) || state == KEY_SPENT;
}

/* When the key's present state ends by its ttl, or NEVER if it is not one that does. */
extern TimestampTz key_expiry(const Entry *entry, KeyState state);

/* The request that is stored with a key, or NULL. */
extern Jsonb *key_request(const Entry *entry);

/* The outcome of a finished key. */
extern Outcome key_outcome(const Entry *entry);

/* The result of a stopped task.  A NULL reason means the stop condition that it met. */
extern Jsonb *key_stop_result(const WorkRow *work, const char *reason);

/* The row of a key that finishes at "now". */
extern KeyRow key_finished_row(const KeyCall *call, const Outcome *outcome, TimestampTz now);

/* What is left of a finished or lapsed key's row once it has no outcome. */
extern KeyRow key_spent_row(const Entry *entry);

/* Sets a row's two times, for a ttl that ends at "end". */
extern void key_set_expiry(TimestampTz end, const Interval *spent_ttl, TimestampTz *spent_at,
						   TimestampTz *expires_at);

/*
 * lock.c.  store_lock for a key that this transaction has not claimed, and its state.  A missing
 * key may come back with its expired row, for the caller to replace, but with no work row.
 */
extern KeyState key_lock(const KeyId *id, TimestampTz wait, int flags, Entry *entry);

/* Removes a locked key, with its work row. */
extern void key_delete(Entry *entry);

/* Leaves nothing of a locked key but this row. */
extern void key_reduce_to(Entry *entry, KeyRow row);

/* Set by module.c, so that a task's lane moves on when those two have removed the task. */
extern void (*key_after_work_is_deleted)(const WorkRow *work);

/* refusals.c.  Raises ID002 if this transaction has a claim on the key. */
extern void key_refuse_own_claim(const KeyId *id);

/* Raises ID001 if the entry is a stream, whose name no key can have. */
extern void key_refuse_stream(const Entry *entry);

/* Whether a request is the key's own.  A missing one matches any key, and none matches a stream. */
extern bool key_request_matches(const Entry *entry, const KeyCall *call);

/* Raises ID001 unless it matches. */
extern void key_check_request(const Entry *entry, const KeyCall *call);

/* Raises ID010 for a spent key. */
extern void key_raise_spent(const Entry *entry);

/* Raises ID002 or ID004 for an unfinished key. */
extern void key_raise_unfinished(const Entry *entry, KeyState state);

#endif
