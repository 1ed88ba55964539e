/*
 * task.c
 *	  Reporting on a task, cancelling it, and queueing it again.
 */
#include "postgres.h"

#include "store/walk.h"
#include "work/lane.h"
#include "work/work.h"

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
	work->fence = 0;
	work->attempt = 0;
	work->lease_until = NEVER;
	work->run_at = entry.now;
	work->first_due = Min(work->first_due, entry.now);
	if (work->deadline != NULL)
		work->deadline_at = span_after(entry.now, work->deadline);
	if (!lane_park(&entry))
		work_save(&entry);
	store_unlock(&entry);
	PG_RETURN_BOOL(true);
}
