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
 * second leaves a note.  Every take looks at a lane that has a note, and removes
 * the note once the lock is free, which shows that every parker has ended.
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

/* "own" says whether this transaction wrote it, so that no other can finish it unseen. */
static bool
has_predecessor(const WorkRow *task, const StoreKey *lane, bool *own)
{
	IndexWalk *walk = queue_walk_lane(lane);
	const WorkRow *first = queue_walk_next(walk);
	bool found = first != NULL && !store_key_equal(&first->id, &task->id) &&
				 (first->holds_lane || first->submitted_at < task->submitted_at);

	*own = found && queue_walk_is_own(walk);
	queue_walk_end(walk);
	return found;
}

bool
lane_may_park(const WorkRow *task)
{
	StoreKey lane = {task->queue, task->lane};
	bool own;

	if (task->lane == NULL || task->lease_until != NEVER || !has_predecessor(task, &lane, &own))
		return false;

	/* The first look saved the lock in an idle lane.  Only one under the lock counts. */
	return own || (try_lock(&lane, ShareLock) && has_predecessor(task, &lane, &own));
}

bool
lane_has_older(const WorkRow *holder)
{
	IndexWalk *walk = queue_walk_lane(&(StoreKey){holder->queue, holder->lane});
	const WorkRow *other;
	bool older;

	do
		other = queue_walk_next(walk);
	while (other != NULL && other->holds_lane);
	older = other != NULL && other->submitted_at < holder->submitted_at;
	queue_walk_end(walk);
	return older;
}

static bool
has_stopped(const WorkRow *task, TimestampTz now)
{
	return now >= task->stops_at;
}

int
lane_offer(const StoreKey *lane, TimestampTz now)
{
	IndexWalk *walk = queue_walk_lane(lane);
	const WorkRow *task;
	int priority = -1;

	do
		task = queue_walk_next(walk);
	while (task != NULL && has_stopped(task, now));
	if (task != NULL && key_work_state(task, now) == KEY_QUEUED && task->run_at <= now)
		priority = task->priority;
	queue_walk_end(walk);
	return priority;
}

typedef enum Waking
{
	WAKING_DONE,
	WAKING_BUSY, /* another transaction is changing the task */
	WAKING_GONE	 /* the task has left the lane */
} Waking;

static Waking
wake(const WorkRow *task)
{
	Entry entry;
	bool gone;

	if (task->stage != STAGE_PARKED && !has_stopped(task, GetCurrentTimestamp()))
		return WAKING_DONE;
	if (!store_lock(&task->id, WAIT_FOREVER, LOCK_OR_SKIP | LOCK_LATEST, &entry))
		return WAKING_BUSY;
	gone = work_settle(&entry);
	if (!gone && entry.work.stage == STAGE_PARKED)
	{
		work_save(&entry);
		gone = entry.work.stage == STAGE_FAILED;
	}
	store_unlock(&entry);
	return gone ? WAKING_GONE : WAKING_DONE;
}

/* Clears the stopped tasks from the front, and sets "moved" if there were any. */
static Waking
wake_first(const StoreKey *lane, bool *moved)
{
	MemoryContext per_task =
		AllocSetContextCreate(CurrentMemoryContext, "lane task", ALLOCSET_DEFAULT_SIZES);
	IndexWalk *walk = queue_walk_lane(lane);
	Waking waking = WAKING_GONE;
	const WorkRow *task;

	*moved = false;
	while (waking == WAKING_GONE && (task = queue_walk_next(walk)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_task);

		waking = wake(task);
		*moved |= waking == WAKING_GONE;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_task);
	}
	queue_walk_end(walk);
	MemoryContextDelete(per_task);
	return waking;
}

void
lane_advance(const StoreKey *lane)
{
	bool locked = try_lock(lane, ExclusiveLock);
	bool moved;
	bool woken = wake_first(lane, &moved) != WAKING_BUSY;

	if (!woken || !locked)
		queue_add_lane_check(lane, woken);
}

void
lane_unlock_task(Entry *entry)
{
	store_unlock(entry);
	if (entry->work.lane != NULL && !entry->work.holds_lane && !store_is_distributed())
		lane_advance(&(StoreKey){entry->work.queue, entry->work.lane});
}

void
lane_wake(const StoreKey *lane)
{
	bool moved;

	(void) wake_first(lane, &moved);
	if (moved)
		lane_advance(lane);
}

void
lane_check(const StoreKey *lane)
{
	LOCKTAG tag = locks_tag(SPACE_LANE_PARKING, lane);
	bool own;
	bool moved;

	if (locks_try(&tag, ExclusiveLock) == LOCKACQUIRE_NOT_AVAIL)
	{
		lane_wake(lane);
		return;
	}
	own = queue_clear_lane_checks(lane);
	locks_release(&tag, ExclusiveLock);

	/* Parkers cannot see this transaction's own changes yet, so those need guarding anew. */
	if (own || wake_first(lane, &moved) == WAKING_BUSY || moved)
		lane_advance(lane);
}
