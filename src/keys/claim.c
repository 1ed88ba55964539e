/*
 * claim.c
 *	  Claiming a key inside the transaction that does its work.
 */
#include "postgres.h"

#include "common/counters.h"
#include "common/errors.h"
#include "keys/keys.h"

/*
 * execute, keyed and increment expect a stored result to have their own shape, so they replay
 * only keys that they finished.  Returns the name of such a function, or NULL.
 */
static const char *
exclusive_function(char origin)
{
	switch (origin)
	{
		case ORIGIN_EXECUTE:
			return "execute";
		case ORIGIN_KEYED:
			return "keyed";
		case ORIGIN_INCREMENT:
			return "increment";
		default:
			return NULL;
	}
}

static void
check_token(const Entry *entry, KeyState state)
{
	if (state == KEY_MISSING || entry->row.origin != ORIGIN_TOKEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_TOKEN),
				errmsg("%s is not a valid token", key_id_name(&entry->id)),
				errdetail("It was never issued in this scope, or has expired."),
				errhint("Get a new one from idempotency.issue_token."));
}

/*
 * Decides between granting a key, replaying it and refusing.  No other open transaction has
 * the key once key_lock returns, and a grant leaves it locked, so nobody else can be granted it.
 * "spent" says that a key which is to be replayed has no outcome any more.
 */
static ClaimAnswer
decide(const KeyCall *call, Entry *entry, bool *spent)
{
	bool redeeming = call->origin == ORIGIN_TOKEN;
	KeyState state = key_lock(&call->id, call->wait,
							  LOCK_UNLESS_FINISHED | (redeeming ? LOCK_EXISTING : 0), entry);
	bool other_function;

	*spent = state == KEY_SPENT;
	if (redeeming)
		check_token(entry, state);
	if (state == KEY_MISSING || (redeeming && state == KEY_ISSUED))
	{
		counters_add(COUNTER_CLAIMS, 1);
		return CLAIM_GRANTED;
	}

	store_unlock(entry);
	other_function = key_is_used(state) && exclusive_function(call->origin) != NULL &&
					 entry->row.origin != call->origin;
	if (call->skip_mismatch && (other_function || !key_request_matches(entry, call)))
	{
		counters_add(COUNTER_MISMATCHES, 1);
		return CLAIM_MISMATCH;
	}
	if (other_function)
	{
		counters_add(COUNTER_MISMATCHES, 1);
		ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
				errmsg("%s was used with a different request", key_id_name(&call->id)),
				errdetail("It was not finished by idempotency.%s.",
						  exclusive_function(call->origin)),
				errhint("Use a new key, or another scope, for a different operation."));
	}
	key_check_request(entry, call);
	if (!key_is_used(state))
		key_raise_unfinished(entry, state);
	counters_add(COUNTER_REPLAYS, 1);
	return CLAIM_REPLAYED;
}

ClaimAnswer
claim_begin(const KeyCall *call, Outcome *replay)
{
	Entry entry;
	bool spent;
	ClaimAnswer answer = decide(call, &entry, &spent);

	if (spent && call->origin != ORIGIN_INCREMENT)
		key_raise_spent(&entry);
	*replay = answer == CLAIM_REPLAYED && !spent ? key_outcome(&entry) : (Outcome){0};
	if (answer == CLAIM_GRANTED)
		held_add(call, &entry);
	return answer;
}

ClaimAnswer
claim_record(const KeyCall *call, const Outcome *outcome)
{
	Entry entry;
	bool spent;
	ClaimAnswer answer = decide(call, &entry, &spent);

	if (answer == CLAIM_GRANTED)
	{
		entry.row = key_finished_row(call, outcome, entry.now);
		entry.row.request = (Stored *) key_request_to_keep(call);
		store_write_row(&entry);
		store_unlock(&entry);
		held_note_finished();
	}
	return answer;
}

static Held *
require_held(const KeyId *id)
{
	Held *held = held_find(id);

	if (held != NULL)
		return held;
	store_require_writable(id);
	ereport(ERROR, errcode(ERRCODE_KEY_NOT_HELD),
			errmsg("%s is not held by this transaction", key_id_name(id)),
			errhint("Claim it in the same transaction, and finish it once. For a lease or a task, "
					"pass its fence."));
}

void
claim_finish(const KeyId *id, const Outcome *outcome)
{
	Held *held = require_held(id);
	KeyRow row = key_finished_row(&held->call, outcome, GetCurrentTimestamp());

	row.request = (Stored *) held->call.request;

	/* The write may fire a trigger that ends the claim itself, so it is looked up again. */
	store_write_held(held->hold, &row);
	held_end(require_held(id));
	held_note_finished();
}

void
claim_release(const KeyId *id)
{
	store_vacate_held(require_held(id)->hold, id);
	held_end(require_held(id));
}

static Datum
answer_claim(FunctionCallInfo fcinfo, char origin)
{
	KeyCall call = key_arg_call(fcinfo, origin, 2);
	Outcome outcome;
	bool claimed = claim_begin(&call, &outcome) == CLAIM_GRANTED;
	NullableDatum columns[] = {column_value(BoolGetDatum(claimed)), column_pointer(outcome.result),
							   column_pointer(outcome.body),
							   column_value(BoolGetDatum(outcome.failed))};

	return result_row_of(fcinfo, columns, lengthof(columns));
}

SQL_ENTRY_POINT(idempotency_claim);

Datum
idempotency_claim(PG_FUNCTION_ARGS)
{
	return answer_claim(fcinfo, ORIGIN_CLAIM);
}

SQL_ENTRY_POINT(idempotency_redeem);

Datum
idempotency_redeem(PG_FUNCTION_ARGS)
{
	return answer_claim(fcinfo, ORIGIN_TOKEN);
}
