/*
 * state.c
 *	  What a stored entry means at a given time.
 *
 * A row says when its lease ends, when its task stops and when it expires.  So a state
 * is a function of the row and the clock, and no answer waits for a background process.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/json_object.h"
#include "keys/keys.h"

KeyState
key_work_state(const WorkRow *work, TimestampTz now)
{
	if (now >= work->expires_at)
		return KEY_MISSING;
	if (now >= work->spent_at)
		return KEY_SPENT;
	if (now >= work->stops_at)
		return KEY_FAILED;
	if (work->lease_until != NEVER && now < work->lease_until)
		return KEY_RUNNING;
	if (work->doubtful || now >= work->unknown_at)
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
			return entry->now < entry->row.spent_at ? KEY_COMPLETED : KEY_SPENT;
		case ROW_FAILED:
			return entry->now < entry->row.spent_at ? KEY_FAILED : KEY_SPENT;
		case ROW_SPENT:
		case ROW_REDACTED:
			return KEY_SPENT;
		case ROW_ISSUED:
			return KEY_ISSUED;
		case ROW_STREAM:
			return KEY_STREAM;
		case ROW_PLACEHOLDER:
			return KEY_MISSING;
		default:
			break;
	}

	/* Someone removed the work row by hand, so nothing can be said of the work. */
	if (!entry->has_work)
		return KEY_UNKNOWN;

	/*
	 * A worker may have completed the task just before its stop time, and not have committed
	 * yet.  Nobody may see "failed" and then "completed", so the earlier state stands meanwhile.
	 */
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
		[KEY_UNKNOWN] = "unknown", [KEY_ISSUED] = "issued",		  [KEY_SPENT] = "spent",
		[KEY_STREAM] = "stream",
	};

	return cstring_to_text(names[state]);
}

TimestampTz
key_expiry(const Entry *entry, KeyState state)
{
	bool in_work = entry->has_work && entry->row.state == ROW_UNFINISHED;
	TimestampTz expires_at = in_work ? entry->work.expires_at : entry->row.expires_at;

	if (state == KEY_RUNNING || state == KEY_QUEUED || state == KEY_UNKNOWN)
		return NEVER;
	if (state == KEY_SPENT)
		return expires_at;
	return Min(expires_at, in_work ? entry->work.spent_at : entry->row.spent_at);
}

Jsonb *
key_request(const Entry *entry)
{
	return stored_jsonb(entry->has_work ? entry->work.request : entry->row.request);
}

Jsonb *
key_stop_result(const WorkRow *work, const char *reason)
{
	JsonbValue stopped;

	if (reason == NULL)
		reason = work->stops_at >= work->deadline_at ? "deadline" : "max_attempts";
	stopped = json_string_value(reason, strlen(reason));
	return json_object_merge(json_object_of(cstring_to_text("stopped"),
											JsonbValueToJsonb(&stopped)),
							 json_object_of(cstring_to_text("last"),
											stored_jsonb(work->last_error)));
}

Outcome
key_outcome(const Entry *entry)
{
	/* A task that has met a stop condition, which nobody has written down yet. */
	if (entry->row.state == ROW_UNFINISHED)
		return (Outcome){.failed = true, .result = (Stored *) key_stop_result(&entry->work, NULL)};
	return (Outcome){.failed = entry->row.state == ROW_FAILED,
					 .result = entry->row.result,
					 .body = entry->row.body,
					 .detail = entry->row.detail};
}

void
key_set_expiry(TimestampTz end, const Interval *spent_ttl, TimestampTz *spent_at,
			   TimestampTz *expires_at)
{
	bool is_spent_first =
		spent_ttl != NULL && (spent_ttl->time | spent_ttl->day | spent_ttl->month) != 0;

	*spent_at = is_spent_first ? end : NEVER;
	*expires_at = is_spent_first ? span_after(end, spent_ttl) : end;
}

KeyRow
key_finished_row(const KeyCall *call, const Outcome *outcome, TimestampTz now)
{
	const Lifetime *lifetime = &call->lifetime;
	KeyRow row = store_new_row(outcome->failed ? ROW_FAILED : ROW_COMPLETED, call->origin, now);

	row.id = call->id;
	row.digest = call->digest;
	row.result = outcome->result;
	row.body = outcome->body;
	row.detail = outcome->detail;
	key_set_expiry(span_after(now, outcome->failed ? &lifetime->failure_ttl : &lifetime->ttl),
				   &lifetime->spent_ttl, &row.spent_at, &row.expires_at);
	return row;
}

/* It has no spent_at, so that purge does not find it again before it expires. */
KeyRow
key_spent_row(const Entry *entry)
{
	const KeyRow *old = &entry->row;
	KeyRow row = store_new_row(ROW_SPENT, old->origin, old->written_at);

	row.digest = old->digest;
	row.run_id = old->run_id;
	row.fence = old->fence;
	row.started_at = old->started_at;
	row.expires_at = key_expiry(entry, KEY_SPENT);

	/* Nobody finished it.  A task ended when it stopped, and a lapsed lease with its ttl. */
	if (old->state == ROW_UNFINISHED)
	{
		row.started_at = old->written_at;
		row.written_at = Min(entry->work.stops_at, entry->work.spent_at);
	}
	return row;
}
