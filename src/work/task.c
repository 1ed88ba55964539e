/*
 * task.c
 *	  Reporting on a task, cancelling it, queueing it again, and changing it while it waits.
 */
#include "postgres.h"

#include "store/walk.h"
#include "work/lane.h"
#include "work/work.h"

/* retry clears a task's fence, and leaves this in granted_by, which only leases use otherwise. */
#define GRANTED_BEFORE_RETRY 1

static bool
is_task(const Entry *entry)
{
	return entry->has_work && entry->work.queue != NULL;
}

SQL_ENTRY_POINT(idempotency_report);

Datum
idempotency_report(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int64 fence = DatumGetInt64(arg_required(fcinfo, 2, "fence"));
	Release release = {.retry_in = arg_interval(fcinfo, 4)};
	Entry entry;

	(void) arg_required(fcinfo, 3, "result");
	release.error = key_arg_stored(fcinfo, 3, &id, "result");
	if (release.retry_in != NULL)
		span_require_not_negative(release.retry_in, "retry_in");

	if (fence_lock(&id, fence, FENCE_COMPLETED, &entry) == FENCE_COMPLETED)
		store_unlock(&entry);
	else if (!is_task(&entry))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is not a task", key_id_name(&id)),
				errhint("End a lease with complete, fail or release."));
	else if (stop_when_is_met(&entry.work, release.error))
		finish_fenced(&entry, &(Outcome){.result = (Stored *) release.error});
	else
	{
		work_release(&entry, &release);
		lane_unlock_task(&entry);
		notify_of_change(&entry);
	}
	PG_RETURN_TEXT_P(key_state_name(key_state(&entry)));
}

static KeyState
lock_task(FunctionCallInfo fcinfo, Entry *entry)
{
	KeyId id = key_arg_id(fcinfo);

	store_require_writable(&id);
	(void) store_lock(&id, WAIT_FOREVER, LOCK_EXISTING, entry);
	return is_task(entry) ? key_state(entry) : KEY_MISSING;
}

SQL_ENTRY_POINT(idempotency_cancel);

Datum
idempotency_cancel(PG_FUNCTION_ARGS)
{
	Entry entry;
	KeyState state = lock_task(fcinfo, &entry);

	/* An unknown task may have run, even if it is being settled, so it must not be reported as
	 * stopped. */
	if ((state != KEY_QUEUED && state != KEY_RUNNING) || entry.work.settling)
	{
		store_unlock(&entry);
		PG_RETURN_BOOL(false);
	}
	work_stop(&entry, "cancelled");
	lane_unlock_task(&entry);
	notify_of_change(&entry);
	PG_RETURN_BOOL(true);
}

SQL_ENTRY_POINT(idempotency_retry);

Datum
idempotency_retry(PG_FUNCTION_ARGS)
{
	Entry entry;
	WorkRow *work = &entry.work;
	KeyRow row;

	if (lock_task(fcinfo, &entry) != KEY_FAILED)
	{
		store_unlock(&entry);
		PG_RETURN_BOOL(false);
	}
	walk_require_possible("retry");
	store_require_scope(work->queue, true);

	row = store_new_row(ROW_UNFINISHED, ORIGIN_TASK, work->submitted_at);
	row.digest = entry.row.digest;
	row.run_id = work->run_id;
	entry.row = row;
	store_write_row(&entry);

	if (work->unknown_at != NEVER)
		work_start_retry_clock(&entry);
	if (work->fence != 0)
		work->granted_by = GRANTED_BEFORE_RETRY;
	work->fence = 0;
	work->attempt = 0;
	work->lease_until = NEVER;
	work->run_at = entry.now;
	work->first_due = Min(work->first_due, entry.now);
	if (work->deadline != NULL)
		work->deadline_at = span_after(entry.now, work->deadline);
	if (!lane_park(&entry))
		work_save(&entry);
	lane_unlock_task(&entry);
	notify_of_change(&entry);
	PG_RETURN_BOOL(true);
}

/* Version 0.1.0 left no mark at a retry, but steps or an error also show an earlier attempt. */
static bool
was_granted(const WorkRow *task)
{
	return task->fence != 0 || task->granted_by == GRANTED_BEFORE_RETRY || task->steps != NULL ||
		   task->last_error != NULL;
}

static void
move_run_at(WorkRow *task, TimestampTz run_at, TimestampTz now)
{
	/* Until its first attempt, a task's age and deadline move too.  Backdating must not stop it. */
	if (!was_granted(task))
	{
		task->first_due = run_at;
		if (task->deadline != NULL)
			task->deadline_at = span_after(Max(run_at, now), task->deadline);
	}
	task->first_due = Min(task->first_due, run_at);
	task->run_at = run_at;

	/* A task whose lease ran out is due at once, so that lease must end for run_at to count. */
	task->lease_until = NEVER;
	task->preempted = false;
}

SQL_ENTRY_POINT(idempotency_reschedule);

Datum
idempotency_reschedule(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int32 priority = arg_int_between(fcinfo, 2, "priority", -1, 0, MAX_PRIORITY);
	TimestampTz run_at = submit_arg_run_at(fcinfo, 3);
	Jsonb *request = key_arg_stored(fcinfo, 4, &id, "request");
	const pg_uuid_t *digest = digest_request(request);
	Entry entry;
	WorkRow *work = &entry.work;
	bool is_queued = lock_task(fcinfo, &entry) == KEY_QUEUED;
	bool is_new_request =
		is_queued && digest != NULL &&
		(entry.row.digest == NULL || memcmp(digest, entry.row.digest, UUID_LEN) != 0);

	/* An earlier attempt may have done part of the work that the old request asked for. */
	if (!is_queued || (is_new_request && was_granted(work)))
	{
		store_unlock(&entry);
		PG_RETURN_BOOL(false);
	}
	store_require_scope(work->queue, true);

	if (is_new_request)
	{
		entry.row.digest = digest;
		store_write_row(&entry);
		work->request = (Stored *) request;
	}
	if (priority >= 0)
		work->priority = priority;
	if (run_at != NEVER)
		move_run_at(work, run_at, entry.now);
	if (!lane_park(&entry))
		work_save(&entry);
	lane_unlock_task(&entry);
	notify_of_change(&entry);
	PG_RETURN_BOOL(true);
}
