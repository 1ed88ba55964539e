/*
 * state.c
 *	  What a stored entry means at a given time, and what that tells a caller.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/counters.h"
#include "common/errors.h"
#include "common/json_object.h"
#include "keys/held.h"
#include "keys/state.h"

/* work/views.sql has this in SQL. */
KeyState
key_work_state(const WorkRow *work, TimestampTz now)
{
	if (now >= work->expires_at)
		return KEY_MISSING;
	if (now >= work->stops_at)
		return KEY_FAILED;
	if (work->lease_until != NEVER && now < work->lease_until)
		return KEY_RUNNING;
	if (work->doubtful)
		return KEY_UNKNOWN;
	return work->queue != NULL ? KEY_QUEUED : KEY_LAPSED;
}

KeyState
key_state(const Entry *entry)
{
	if (!entry->exists || entry->now >= entry->row.expires_at)
		return KEY_MISSING;
	switch (entry->row.state)
	{
		case ROW_COMPLETED:
			return KEY_COMPLETED;
		case ROW_FAILED:
			return KEY_FAILED;
		case ROW_ISSUED:
			return KEY_ISSUED;
		case ROW_PLACEHOLDER:
			return KEY_MISSING;
		default:
			break;
	}

	/* Someone removed the work row by hand, so nothing can be said of the work. */
	if (!entry->has_work)
		return KEY_UNKNOWN;

	/* "failed" is final, so it waits for a writer who may have been in time. */
	if (entry->changing && entry->now >= entry->work.stops_at)
		return entry->work.lease_until != NEVER ? KEY_RUNNING : KEY_QUEUED;
	return key_work_state(&entry->work, entry->now);
}

text *
key_state_name(KeyState state)
{
	static const char *const names[] = {
		[KEY_MISSING] = "missing", [KEY_COMPLETED] = "completed", [KEY_FAILED] = "failed",
		[KEY_RUNNING] = "running", [KEY_QUEUED] = "queued",		  [KEY_LAPSED] = "lapsed",
		[KEY_UNKNOWN] = "unknown", [KEY_ISSUED] = "issued",
	};

	return cstring_to_text(names[state]);
}

Jsonb *
key_stop_result(const WorkRow *work, const char *reason)
{
	if (reason == NULL)
		reason = work->stops_at >= work->deadline_at ? "deadline" : "max_attempts";
	return json_object_merge(json_object_of(cstring_to_text("stopped"), json_string(reason)),
							 json_object_of(cstring_to_text("last"),
											stored_jsonb(work->last_error)));
}

Outcome
key_outcome(const Entry *entry)
{
	if (entry->row.state == ROW_UNFINISHED)
		return (Outcome){.failed = true, .result = (Stored *) key_stop_result(&entry->work, NULL)};
	return (Outcome){.failed = entry->row.state == ROW_FAILED,
					 .result = entry->row.result,
					 .body = entry->row.body,
					 .detail = entry->row.detail};
}

KeyRow
key_finished_row(const KeyCall *call, const Outcome *outcome, TimestampTz now)
{
	return (KeyRow){.id = call->id,
					.state = outcome->failed ? ROW_FAILED : ROW_COMPLETED,
					.origin = call->origin,
					.digest = call->digest,
					.written_at = now,
					.expires_at = span_after(now, &call->ttl),
					.result = outcome->result,
					.body = outcome->body,
					.detail = outcome->detail};
}

void
key_refuse_own_claim(const StoreKey *id)
{
	if (held_find(id) != NULL)
		ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
				errmsg("%s is in progress", store_key_name(id)),
				errdetail("This transaction has claimed it, and has not finished it."),
				errhint("Call complete, fail or release first. Note that (claim(...)).* calls "
						"claim once for each column: put it in FROM."));
}

KeyState
key_lock(const StoreKey *id, TimestampTz wait, int flags, Entry *entry)
{
	KeyState state;

	key_refuse_own_claim(id);
	(void) store_lock(id, wait, flags, entry);
	state = key_state(entry);

	/* A duplicate must not wait behind a SELECT ... FOR UPDATE, unless it can take the key. */
	if (entry->row_locked && (state == KEY_MISSING || state == KEY_ISSUED || state == KEY_LAPSED))
	{
		store_unlock(entry);
		(void) store_lock(id, wait, flags & ~LOCK_UNLESS_FINISHED, entry);
		state = key_state(entry);
	}
	if (state == KEY_MISSING && entry->has_work && entry->locked)
		store_delete(entry);
	return state;
}

bool
key_request_matches(const Entry *entry, const pg_uuid_t *digest)
{
	return digest == NULL || entry->row.digest == NULL ||
		   memcmp(digest, entry->row.digest, UUID_LEN) == 0;
}

void
key_check_request(const Entry *entry, const pg_uuid_t *digest)
{
	if (key_request_matches(entry, digest))
		return;
	counters_add(COUNTER_MISMATCHES, 1);
	ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
			errmsg("%s was used with a different request", store_key_name(&entry->id)),
			errdetail("It was %s at %s.",
					  entry->row.state == ROW_UNFINISHED ? "first used"
					  : entry->row.state == ROW_FAILED	 ? "failed"
														 : "completed",
					  timestamptz_to_str(entry->row.written_at)),
			errhint("Send the original request to get its result, or use a new key for a new "
					"request."));
}

static char *
describe_progress(const Entry *entry, KeyState state)
{
	if (state == KEY_ISSUED)
		return "It is a token that has not been redeemed.";
	if (state == KEY_QUEUED)
		return "It is a task that waits for a worker.";
	if (state == KEY_RUNNING)
		return psprintf("It is leased until %s.", timestamptz_to_str(entry->work.lease_until));
	if (entry->now < entry->work.run_at)
		return psprintf("It was released, and may be leased again at %s.",
						timestamptz_to_str(entry->work.run_at));
	return "Its lease ran out or was released.";
}

static const char *
advise_on_progress(const Entry *entry, KeyState state)
{
	if (state == KEY_ISSUED)
		return "Use idempotency.redeem for a token.";
	if (state == KEY_LAPSED)
		return "Use idempotency.lease to take it over.";

	/* A worker takes over a task that is given up, but only a new request takes over a lease. */
	return entry->work.queue != NULL ? "Try again later, or use idempotency.await."
									 : "Send the request again later.";
}

void
key_raise_unfinished(const Entry *entry, KeyState state)
{
	if (state == KEY_UNKNOWN)
		ereport(ERROR, errcode(ERRCODE_OUTCOME_UNKNOWN),
				errmsg("the outcome of %s is unknown", store_key_name(&entry->id)),
				errdetail("Its work may or may not have happened."),
				errhint("Find out, then call complete, fail or release(outcome_unknown => false) "
						"with the fence shown in idempotency.pending."));
	ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
			errmsg("%s is in progress", store_key_name(&entry->id)),
			errdetail_internal("%s", describe_progress(entry, state)),
			errhint("%s", advise_on_progress(entry, state)));
}
