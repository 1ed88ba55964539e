/*
 * take_key.c
 *	  Taking over one key by its name, and giving one up for good.
 */
#include "postgres.h"

#include "common/counters.h"
#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

static void
grant(FunctionCallInfo fcinfo, Entry *entry, const Interval *duration, bool settle)
{
	WorkRow *work = &entry->work;
	int32 attempt = work->attempt;

	counters_add(COUNTER_TAKEOVERS, work->queue == NULL || work->lease_until != NEVER || settle);
	work_grant(entry, duration);

	/* Otherwise lease would give this fence to the old holder, who asks again under its name. */
	work->holder = NULL;
	work->run_at = Min(work->run_at, entry->now);
	if (work->queue != NULL)
		work->first_due = Min(work->first_due, entry->now);

	/* Finding out is no attempt at the work, and the doubt stands until the settler removes it. */
	if (settle)
	{
		work->attempt = attempt;
		work->doubtful = work->settling = true;
	}
	work_save(entry);
	take_add_result(fcinfo, entry);
}

/* The lock keeps a take from leasing another task of the lane between the check and the write. */
static void
grant_in_lane(FunctionCallInfo fcinfo, Entry *entry, const Interval *duration, bool settle)
{
	const WorkRow *work = &entry->work;
	LOCKTAG tag = locks_tag(SPACE_LANE_TAKE, locks_hash(work->queue, work->lane));

	locks_take(&tag, ExclusiveLock);
	if (settle ? !queue_lane_has_other_worker(work, entry->now)
			   : queue_leads_lane(work) && !(work->holds_lane && queue_lane_has_older(work)))
		grant(fcinfo, entry, duration, settle);
	locks_release(&tag, ExclusiveLock);
}

static bool
is_takeable(const Entry *entry, KeyState state, bool settle)
{
	return entry->has_work &&
		   (settle ? state == KEY_UNKNOWN : state == KEY_QUEUED || state == KEY_LAPSED);
}

SQL_ENTRY_POINT(idempotency_take_key);

Datum
idempotency_take_key(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	const Interval *duration = arg_duration(fcinfo, 2, "duration");
	bool settle = arg_bool(fcinfo, 3, false);
	Entry entry;
	KeyState state;

	store_require_writable(&id);
	result_set_begin(fcinfo);
	state = key_lock(&id, WAIT_FOREVER, LOCK_EXISTING, &entry);
	if (is_takeable(&entry, state, settle) && entry.work.queue != NULL)
		store_require_scope(entry.work.queue, true);

	/* Tasks ahead of this one may have stopped, with nobody having written that down. */
	if (!settle && state == KEY_QUEUED && entry.work.lane != NULL && !queue_leads_lane(&entry.work))
	{
		store_unlock(&entry);
		(void) lane_advance(lane_of(&entry.work), TIDY_LIMIT);
		state = key_lock(&id, WAIT_FOREVER, LOCK_EXISTING, &entry);
	}

	if (is_takeable(&entry, state, settle))
	{
		if (entry.work.lane != NULL)
			grant_in_lane(fcinfo, &entry, duration, settle);
		else
			grant(fcinfo, &entry, duration, settle);
	}
	store_unlock(&entry);
	return (Datum) 0;
}

SQL_ENTRY_POINT(idempotency_abandon);

Datum
idempotency_abandon(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int64 fence = DatumGetInt64(arg_required(fcinfo, 2, "fence"));
	Entry entry;

	(void) fence_lock(&id, fence, FENCE_HOLDS, &entry);
	key_delete(&entry);
	store_unlock(&entry);
	PG_RETURN_BOOL(true);
}
