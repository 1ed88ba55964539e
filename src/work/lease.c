/*
 * lease.c
 *	  Taking a lease, and keeping it going.
 */
#include "postgres.h"

#include "common/counters.h"
#include "common/json_object.h"
#include "work/lane.h"
#include "work/work.h"

/* A checkpoint writes all of a key's steps again, so their cost grows with the square of this. */
#define MAX_STEPS 1000

bool
lease_arg_at_most_once(FunctionCallInfo fcinfo, int n)
{
	static const char *const words[] = {"retry", "stop", NULL};

	return arg_option(fcinfo, n, "on_lapse", words) == 1;
}

const Stored *
lease_arg_required(FunctionCallInfo fcinfo, int n, const KeyId *id)
{
	ArrayType *names;
	int count;

	if (!arg_given(fcinfo, n))
		return NULL;
	names = PG_GETARG_ARRAYTYPE_P(n);
	key_check_size(id, "require", VARSIZE(names));
	pfree(arg_text_elements(names, "require", &count));
	return (Stored *) names;
}

static Datum
lease_answer(FunctionCallInfo fcinfo, const Entry *entry, bool claimed)
{
	Outcome outcome = claimed ? (Outcome){0} : key_outcome(entry);
	NullableDatum columns[] = {
		column_value(BoolGetDatum(claimed)),
		column_pointer(outcome.result),
		column_pointer(outcome.body),
		column_value(BoolGetDatum(outcome.failed)),
		column_unless(!claimed, claimed ? Int64GetDatum(entry->work.fence) : 0),
		column_pointer(entry->row.run_id),
		column_unless(!claimed, claimed ? Int32GetDatum(entry->work.attempt) : 0),
		column_pointer(claimed ? work_steps(&entry->work) : NULL),
	};

	return result_row_of(fcinfo, columns, lengthof(columns));
}

static bool
is_same_holder(const Entry *entry, const text *holder)
{
	return holder != NULL && entry->work.holder != NULL &&
		   compare_as_bytes(holder, entry->work.holder) == 0;
}

SQL_ENTRY_POINT(idempotency_lease);

Datum
idempotency_lease(PG_FUNCTION_ARGS)
{
	KeyCall call = key_arg_call(fcinfo, ORIGIN_LEASE, 3);
	const Interval *duration = arg_duration(fcinfo, 2, "duration");
	bool at_most_once = lease_arg_at_most_once(fcinfo, 6);
	text *holder = arg_given(fcinfo, 7) ? key_arg_name(fcinfo, 7, "holder", MAX_KEY_BYTES) : NULL;
	const Stored *required = lease_arg_required(fcinfo, 8, &call.id);
	Entry entry;
	KeyState state = key_lock(&call.id, call.wait, LOCK_UNLESS_FINISHED, &entry);

	if (state != KEY_MISSING)
		key_check_request(&entry, &call);
	if (state == KEY_SPENT)
		key_raise_spent(&entry);
	if (key_is_finished(state) || (state == KEY_RUNNING && is_same_holder(&entry, holder)))
	{
		store_unlock(&entry);
		counters_add(COUNTER_REPLAYS, 1);
		return lease_answer(fcinfo, &entry, state == KEY_RUNNING);
	}

	if (state == KEY_MISSING)
		work_start(&entry, &call, at_most_once);
	else if (state != KEY_LAPSED || entry.now < entry.work.run_at)
		key_raise_unfinished(&entry, state);

	work_grant(&entry, duration);
	entry.work.granted_by = fence_transaction_mark();
	entry.work.holder = holder;
	work_set_lifetime(&entry.work, &call.lifetime);
	if (entry.work.request == NULL && entry.row.digest != NULL)
		entry.work.request = (Stored *) key_request_to_keep(&call);
	if (required != NULL)
		entry.work.required = required;
	work_save(&entry);
	store_unlock(&entry);
	counters_add(COUNTER_CLAIMS, 1);
	counters_add(COUNTER_TAKEOVERS, state == KEY_LAPSED);
	return lease_answer(fcinfo, &entry, true);
}

SQL_ENTRY_POINT(idempotency_renew);

Datum
idempotency_renew(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int64 fence = DatumGetInt64(arg_required(fcinfo, 2, "fence"));
	const Interval *duration = arg_duration(fcinfo, 3, "duration");
	Entry entry;
	WorkRow *work = &entry.work;
	TimestampTz latest;

	(void) fence_lock(&id, fence, FENCE_HOLDS, &entry);

	/* A renewal cannot pass the task's deadline, unless the lease was granted beyond it. */
	latest = work->deadline_at;
	if (work->lease_until != NEVER)
		latest = Max(latest, work->lease_until);

	/* Ending the lease before retry_for did would turn a task that is unknown into a stopped one.
	 */
	if (work->unknown_at <= entry.now)
		latest = Max(latest, work->unknown_at);
	work->lease_until = Min(work_lease_end(entry.now, duration), latest);
	work->preempted = outlook_preempts(work, entry.now);
	work_save(&entry);
	lane_unlock_task(&entry);
	return result_row(fcinfo, column_value(TimestampTzGetDatum(work->lease_until)),
					  column_value(BoolGetDatum(work->preempted)));
}

SQL_ENTRY_POINT(idempotency_checkpoint);

Datum
idempotency_checkpoint(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int64 fence = DatumGetInt64(arg_required(fcinfo, 2, "fence"));
	const text *step = key_arg_name(fcinfo, 3, "step", MAX_KEY_BYTES);
	Jsonb *result = key_arg_stored(fcinfo, 4, &id, "result");
	Entry entry;
	Jsonb *steps;

	(void) fence_lock(&id, fence, FENCE_HOLDS, &entry);
	steps = stored_jsonb(work_steps(&entry.work));
	if (json_member(steps, step) == NULL)
	{
		if (JB_ROOT_COUNT(steps) >= MAX_STEPS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("%s has too many steps", key_id_name(&id)),
					errdetail("The limit is %d.", MAX_STEPS),
					errhint("Give each item of a long list a key of its own, or record a step "
							"for each group of items."));
		steps = json_object_merge(steps, json_object_of(step, result));
		key_check_size(&id, "the set of steps", VARSIZE(steps) - VARHDRSZ);
		entry.work.steps = (Stored *) steps;
		work_save(&entry);
	}
	store_unlock(&entry);
	PG_RETURN_JSONB_P(JsonbValueToJsonb(json_member(steps, step)));
}
