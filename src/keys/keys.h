/*
 * keys.h
 *	  The key protocol: claim a key or replay it, then finish it.
 */
#ifndef IDEMPOTENCY_KEYS_H
#define IDEMPOTENCY_KEYS_H

#include "common/call.h"
#include "store/store.h"

#define MAX_SCOPE_BYTES 255
#define MAX_KEY_BYTES 1024

/* What a caller asks of a key. */
typedef struct KeyCall
{
	StoreKey id;
	char origin;			 /* ORIGIN_* */
	const pg_uuid_t *digest; /* NULL without a request */
	TimestampTz wait;
	Interval ttl;
	bool skip_mismatch; /* answer CLAIM_MISMATCH in place of ID001 */
} KeyCall;

/* A replayed outcome's values may still be toasted. */
typedef struct Outcome
{
	bool failed;
	const Stored *result;
	const Stored *body;
	const Stored *detail;
} Outcome;

typedef enum ClaimAnswer
{
	CLAIM_GRANTED,
	CLAIM_REPLAYED,
	CLAIM_MISMATCH
} ClaimAnswer;

/* arguments.c.  All raise the contract's 22004, 22023 and 54000. */
extern text *key_checked_name(Datum value, const char *name, int max_bytes);
extern text *key_arg_name(FunctionCallInfo fcinfo, int n, const char *name, int max_bytes);
extern StoreKey key_arg_id(FunctionCallInfo fcinfo); /* the first two arguments */
extern TimestampTz key_arg_wait(FunctionCallInfo fcinfo, int n);
extern Interval key_arg_ttl(FunctionCallInfo fcinfo, int n);
extern Jsonb *key_arg_stored(FunctionCallInfo fcinfo, int n, const StoreKey *id, const char *what);
extern void key_check_size(const StoreKey *id, const char *what, Size size);

/* For (scope, key, ...), with request, wait and ttl in a row from request_n on. */
extern KeyCall key_arg_call(FunctionCallInfo fcinfo, char origin, int request_n);

/* claim.c.  A granted claim must be finished or released before the commit. */
extern ClaimAnswer claim_begin(const KeyCall *call, Outcome *replay);
extern void claim_finish(const StoreKey *id, const Outcome *outcome);
extern void claim_release(const StoreKey *id);

/* Claims and finishes in one step, when the outcome is known beforehand. */
extern ClaimAnswer claim_record(const KeyCall *call, const Outcome *outcome);

/* held.c.  Whether this transaction holds a claim or has finished a key. */
extern bool held_protects_transaction(void);

#endif
