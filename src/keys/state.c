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
		[KEY_UNKNOWN] = "unknown", [KEY_ISSUED] = "issued",
	};

	return cstring_to_text(names[state]);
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
