/*
 * lane.c
 *	  Keeping the tasks behind a busy lane out of take's way.
 *
 * A parked task is left out of the index that take reads.  Parking is only a
 * hint: take checks a lane's order for itself.  But a lane's first task must
 * never stay parked, although the transaction that parks a task and the one
 * that finishes its predecessor cannot see each other.  So each tries for a lock
 * on the lane, shared to park and exclusive to advance, and keeps it until it
 * ends.  Neither waits.  Without the lock, the first does not park, and the
 * second leaves a note that makes every take look at the lane until one gets it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "store/locks.h"
#include "store/queue.h"
#include "work/lane.h"
#include "work/work.h"

/* The shared lock table is small. */
#define MAX_LANE_LOCKS 32

static int lane_locks;

static void
at_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		lane_locks = 0;
}

void
lane_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}

static bool
try_lock(const StoreKey *lane, LOCKMODE mode)
{
	LOCKTAG tag = locks_tag(SPACE_LANE_PARKING, lane);
	LockAcquireResult result = locks_try(&tag, mode);

	if (result != LOCKACQUIRE_OK)
		return result != LOCKACQUIRE_NOT_AVAIL;
	if (lane_locks >= MAX_LANE_LOCKS)
	{
		locks_release(&tag, mode);
		return false;
	}
	lane_locks++;
	return true;
}

static bool
has_predecessor(const WorkRow *task, const StoreKey *lane)
{
	IndexWalk *walk = queue_lane_begin(lane);
	const WorkRow *first = queue_lane_next(walk);
	bool found = first != NULL && !store_key_equal(&first->id, &task->id) &&
				 (first->holds_lane || first->submitted_at < task->submitted_at);

	queue_lane_end(walk);
	return found;
}

bool
lane_may_park(const WorkRow *task)
{
	StoreKey lane = {task->queue, task->lane};

	/* The first look saves the lock in an idle lane.  Only the second one counts. */
	return task->lane != NULL && task->lease_until == NEVER && has_predecessor(task, &lane) &&
		   try_lock(&lane, ShareLock) && has_predecessor(task, &lane);
}

typedef enum Waking
{
	WAKING_DONE,
	WAKING_BUSY,
	WAKING_GONE
} Waking;

static Waking
wake(const WorkRow *task)
{
	KeyState state = key_work_state(task, GetCurrentTimestamp());
	Entry entry;
	bool gone;

	if (task->stage != STAGE_PARKED && state != KEY_FAILED && state != KEY_MISSING)
		return WAKING_DONE;
	if (!store_lock(&task->id, WAIT_FOREVER, LOCK_OR_SKIP | LOCK_LATEST, &entry))
		return WAKING_BUSY;
	gone = work_settle(&entry);
	if (!gone && entry.work.stage == STAGE_PARKED)
		work_save(&entry);
	store_unlock(&entry);
	return gone ? WAKING_GONE : WAKING_DONE;
}

/* False if another transaction is changing the lane's first task. */
static bool
wake_first(const StoreKey *lane)
{
	MemoryContext per_task =
		AllocSetContextCreate(CurrentMemoryContext, "lane task", ALLOCSET_DEFAULT_SIZES);
	IndexWalk *walk = queue_lane_begin(lane);
	Waking waking = WAKING_GONE;
	const WorkRow *task;

	while (waking == WAKING_GONE && (task = queue_lane_next(walk)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_task);

		waking = wake(task);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_task);
	}
	queue_lane_end(walk);
	MemoryContextDelete(per_task);
	return waking != WAKING_BUSY;
}

void
lane_advance(const StoreKey *lane)
{
	bool locked = try_lock(lane, ExclusiveLock);

	if (!wake_first(lane) || !locked)
		queue_add_lane_check(lane);
}

void
lane_unlock_task(Entry *entry)
{
	store_unlock(entry);
	if (entry->work.lane != NULL && !entry->work.holds_lane && !store_is_distributed())
		lane_advance(&(StoreKey){entry->work.queue, entry->work.lane});
}

void
lane_run_checks(text *queue)
{
	StoreKey lane = {queue, NULL};

	while (queue_next_lane_check(&lane))
	{
		/* Under the lock, everyone who left a visible note or parked a task has ended. */
		bool locked = try_lock(&lane, ExclusiveLock);

		if (locked)
			queue_clear_lane_checks(&lane);
		if (!wake_first(&lane) && locked)
			queue_add_lane_check(&lane);
		if (!locked && lane_locks >= MAX_LANE_LOCKS)
			break;
	}
}
