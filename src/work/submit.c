/*
 * submit.c
 *	  Queueing a task.
 */
#include "postgres.h"

#include "access/xact.h"

#include "common/counters.h"
#include "store/walk.h"
#include "work/lane.h"
#include "work/work.h"

static Limits
arg_limits(FunctionCallInfo fcinfo, const KeyId *id)
{
	Limits limits = {
		.max_attempts = arg_int_between(fcinfo, 5, "max_attempts", 10, 1, PG_INT32_MAX),
		.deadline = arg_given(fcinfo, 6) ? arg_duration(fcinfo, 6, "deadline") : NULL,
		.goal = key_arg_stored(fcinfo, 7, id, "stop_when"),
	};

	if (limits.goal != NULL)
		stop_when_read(&limits, id);
	return limits;
}

TimestampTz
submit_arg_run_at(FunctionCallInfo fcinfo, int n)
{
	if (!arg_given(fcinfo, n))
		return NEVER;
	if (TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMPTZ(n)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("run_at must be finite"),
				errhint("Pass a time, or NULL for now."));
	return PG_GETARG_TIMESTAMPTZ(n);
}

/* The clock, made to rise with every call, so that one session's tasks keep their order. */
static TimestampTz
next_submission(TimestampTz now)
{
	static TimestampTz last;

	last = Max(last + 1, now);
	return last;
}

static Datum
submit_answer(FunctionCallInfo fcinfo, const Entry *entry, bool submitted)
{
	KeyState state = key_state(entry);
	NullableDatum columns[] = {
		column_value(BoolGetDatum(submitted)),
		column_pointer(entry->row.run_id),
		column_pointer(key_state_name(state)),
		column_pointer(key_is_finished(state) ? key_outcome(entry).result : NULL),
	};

	return result_row_of(fcinfo, columns, lengthof(columns));
}

/* Locks the key only if it is missing, so that a repeat never waits for the task's worker. */
static KeyState
find_or_lock(const KeyId *id, Entry *entry)
{
	KeyState state = KEY_MISSING;

	key_refuse_own_claim(id);

	/* Under SERIALIZABLE this read's predicate lock would conflict with other keys' submits. */
	if (!IsolationIsSerializable())
	{
		store_read_durably(id, entry);
		state = key_state(entry);
	}
	return state != KEY_MISSING ? state : key_lock(id, WAIT_FOREVER, LOCK_UNLESS_FINISHED, entry);
}

SQL_ENTRY_POINT(idempotency_submit);

Datum
idempotency_submit(PG_FUNCTION_ARGS)
{
	KeyCall call = {.id = key_arg_id(fcinfo), .origin = ORIGIN_TASK};
	Jsonb *request = key_arg_stored(fcinfo, 2, &call.id, "request");
	int32 priority = arg_int_between(fcinfo, 3, "priority", 50, 0, MAX_PRIORITY);
	TimestampTz run_at = submit_arg_run_at(fcinfo, 4);
	Limits limits = arg_limits(fcinfo, &call.id);
	text *queue =
		arg_given(fcinfo, 8) ? key_arg_name(fcinfo, 8, "queue", MAX_SCOPE_BYTES) : call.id.scope;
	text *lane = arg_given(fcinfo, 9) ? key_arg_name(fcinfo, 9, "lane", MAX_KEY_BYTES) : NULL;
	bool at_most_once = lease_arg_at_most_once(fcinfo, 10);
	const Stored *required = lease_arg_required(fcinfo, 11, &call.id);
	Entry entry;
	WorkRow *work = &entry.work;
	KeyState state;

	store_require_scope(queue, false);
	key_arg_policy(fcinfo, 12, &call);
	call.request = request;
	call.digest = digest_request(request);
	state = find_or_lock(&call.id, &entry);
	if (state != KEY_MISSING)
	{
		store_unlock(&entry);
		key_check_request(&entry, &call);
		if (state == KEY_ISSUED)
			key_raise_unfinished(&entry, state);
		counters_add(COUNTER_REPLAYS, 1);
		return submit_answer(fcinfo, &entry, false);
	}

	walk_require_possible("submit");
	store_require_scope(queue, true);
	work_start(&entry, &call, at_most_once);
	work->queue = queue;
	work->lane = lane;
	work->priority = priority;
	work->request = (Stored *) request;
	work->required = required;
	work->stop_when = (Stored *) limits.goal;
	work->max_attempts = limits.max_attempts;
	work->submitted_at = next_submission(entry.now);
	work->run_at = work->first_due = run_at != NEVER ? run_at : entry.now;
	work->deadline = limits.deadline;
	if (work->deadline != NULL)
		work->deadline_at = span_after(work->first_due, work->deadline);

	if (!lane_park(&entry))
		work_save(&entry);
	store_unlock(&entry);
	notify_of_change(&entry);
	counters_add(COUNTER_CLAIMS, 1);
	return submit_answer(fcinfo, &entry, true);
}
