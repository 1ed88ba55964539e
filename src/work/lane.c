/*
 * lane.c
 *	  Keeping the tasks behind a busy lane out of take's way.
 *
 * The tasks of a lane run one at a time, so all but the first can only be in take's way.
 * They are parked: left out of the index that take reads, until they are first and are
 * woken.  Parking only saves time, since take checks a lane's order for itself.  But if a
 * lane's first task stayed parked, it would never run.
 *
 * That could happen between two open transactions.  One parks task B, because it sees task A
 * ahead of it.  The other finishes A, and wakes nobody, because it cannot see B parked yet.
 * So each first tries for the lane's parking lock, shared to park and exclusive to wake,
 * and keeps it until it ends.  Neither waits.  Without the lock, the first one leaves B
 * unparked, and the second one stores a lane check.
 *
 * A lane check makes every take look whether the lane's first task is parked.  It is removed
 * once the lock is free, because every transaction that could have parked a task unseen has
 * ended by then.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

Lane *
lane_copy(Lane lane)
{
	Lane *copy = palloc(sizeof(Lane));

	copy->queue = DatumGetTextPCopy(PointerGetDatum(lane.queue));
	copy->name = DatumGetTextPCopy(PointerGetDatum(lane.name));
	return copy;
}

static LOCKTAG
parking_lock(Lane lane)
{
	return locks_tag(SPACE_LANE_PARKING, locks_hash(lane.queue, lane.name));
}

/* Tries for the parking lock, to keep until the transaction ends. */
static bool
try_lock(Lane lane, LOCKMODE mode)
{
	LOCKTAG tag = parking_lock(lane);
	LockAcquireResult result = locks_try(&tag, mode);

	if (result == LOCKACQUIRE_OK && !locks_spend(SPACE_LANE_PARKING))
	{
		locks_release(&tag, mode);
		return false;
	}
	return result != LOCKACQUIRE_NOT_AVAIL;
}

/*
 * Whether another task is ahead in the lane.  "own" says that this transaction wrote that
 * one's row, so no other can finish it before this one commits, and parking needs no lock.
 */
static bool
has_predecessor(const WorkRow *task, Lane lane, bool *own)
{
	Walk *walk = queue_walk_lane(lane);
	const WorkRow *first = walk_next(walk);
	bool found = first != NULL && !key_id_equal(&first->id, &task->id) &&
				 (first->holds_lane || first->submitted_at < task->submitted_at);

	*own = found && walk_is_own(walk);
	walk_end(walk);
	return found;
}

bool
lane_may_park(const WorkRow *task)
{
	Lane lane = lane_of(task);
	bool own;

	if (task->lane == NULL || task->lease_until != NEVER || !has_predecessor(task, lane, &own))
		return false;

	/*
	 * The look above spares an idle lane the lock.  The task ahead may have finished
	 * since, so look again.
	 */
	return own || (try_lock(lane, ShareLock) && has_predecessor(task, lane, &own));
}

bool
lane_has_older(const WorkRow *taken)
{
	Walk *walk = queue_walk_lane(lane_of(taken));
	const WorkRow *other;
	bool older;

	do
		other = walk_next(walk);
	while (other != NULL && other->holds_lane);
	older = other != NULL && other->submitted_at < taken->submitted_at;
	walk_end(walk);
	return older;
}

static bool
has_stopped(const WorkRow *task, TimestampTz now)
{
	return now >= task->stops_at;
}

int
lane_offer(Lane lane, TimestampTz now)
{
	Walk *walk = queue_walk_lane(lane);
	const WorkRow *task;
	int priority = -1;

	do
		task = walk_next(walk);
	while (task != NULL && has_stopped(task, now));
	if (task != NULL && key_work_state(task, now) == KEY_QUEUED && task->run_at <= now)
		priority = task->priority;
	walk_end(walk);
	return priority;
}

typedef enum Waking
{
	WAKING_DONE,
	WAKING_BUSY, /* another transaction is changing the task */
	WAKING_GONE	 /* the task has left the lane */
} Waking;

/* Unparks a task that has come first in its lane, or writes down that it has stopped. */
static Waking
wake(const WorkRow *task)
{
	Entry entry;
	bool gone;

	if (task->stage != STAGE_PARKED && !has_stopped(task, GetCurrentTimestamp()))
		return WAKING_DONE;
	if (!store_lock(&task->id, WAIT_FOREVER, LOCK_OR_SKIP | LOCK_LATEST, &entry))
		return WAKING_BUSY;
	gone = work_catch_up(&entry);
	if (!gone && entry.work.stage == STAGE_PARKED)
	{
		work_save(&entry);
		gone = entry.work.stage == STAGE_FAILED;
	}
	store_unlock(&entry);
	return gone ? WAKING_GONE : WAKING_DONE;
}

/* Wakes the first task that has not stopped.  "moved" says that stopped ones were removed. */
static Waking
wake_first(Lane lane, bool *moved)
{
	MemoryContext per_task =
		AllocSetContextCreate(CurrentMemoryContext, "lane task", ALLOCSET_DEFAULT_SIZES);
	Walk *walk = queue_walk_lane(lane);
	Waking waking = WAKING_GONE;
	const WorkRow *task;

	*moved = false;
	while (waking == WAKING_GONE && (task = walk_next(walk)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_task);

		waking = wake(task);
		*moved |= waking == WAKING_GONE;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_task);
	}
	walk_end(walk);
	MemoryContextDelete(per_task);
	return waking;
}

void
lane_advance(Lane lane)
{
	bool locked = try_lock(lane, ExclusiveLock);
	bool moved;
	bool woken = wake_first(lane, &moved) != WAKING_BUSY;

	/* A busy task may stay parked, and without the lock, one may be getting parked unseen. */
	if (!woken || !locked)
		walk_add_check(&lane, woken);
}

void
lane_unlock_task(Entry *entry)
{
	store_unlock(entry);
	if (entry->work.lane != NULL && !entry->work.holds_lane && walk_is_possible())
		lane_advance(lane_of(&entry->work));
}

void
lane_before_delete(const WorkRow *task)
{
	Lane lane = lane_of(task);

	if (task->lane != NULL && task->stage != STAGE_FAILED && walk_is_possible())
		walk_add_check(&lane, false);
}

void
lane_wake(Lane lane)
{
	bool moved;

	(void) wake_first(lane, &moved);
	if (moved)
		lane_advance(lane);
}

/* Returns whether this transaction had stored one of them. */
static bool
remove_checks(Lane lane)
{
	ScanKeyData bounds[2];
	Walk *walk;
	bool own = false;

	bound_text_equal(&bounds[0], 1, lane.queue);
	bound_text_equal(&bounds[1], 2, lane.name);
	walk = walk_begin(INDEX_LANE_CHECKS, bounds, lengthof(bounds));
	while (walk_next_check(walk) != NULL)
	{
		own |= walk_is_own(walk);
		walk_remove_check(walk);
	}
	walk_end(walk);
	return own;
}

void
lane_do_checks(Lane lane)
{
	LOCKTAG tag = parking_lock(lane);
	bool own;
	bool moved;

	if (locks_try(&tag, ExclusiveLock) == LOCKACQUIRE_NOT_AVAIL)
	{
		lane_wake(lane);
		return;
	}
	own = remove_checks(lane);
	locks_release(&tag, ExclusiveLock);

	/*
	 * If this transaction has itself taken a task out of the lane, others still see it there
	 * and may park behind it.  lane_advance then keeps the lock, or stores a new check.
	 */
	if (own || wake_first(lane, &moved) == WAKING_BUSY || moved)
		lane_advance(lane);
}

List *
lanes_to_check(const text *queue)
{
	ScanKeyData bound;
	Walk *walk;
	const LaneCheckRow *check;
	List *lanes = NIL;

	bound_text_equal(&bound, 1, queue);
	walk = walk_begin(INDEX_LANE_CHECKS, &bound, 1);

	/* A check that this transaction stored after waking the lane is meant for later ones. */
	while ((check = walk_next_check(walk)) != NULL)
		if (!(check->woken && walk_is_own(walk)) &&
			(lanes == NIL ||
			 compare_as_bytes(((Lane *) llast(lanes))->name, check->lane.name) != 0))
			lanes = lappend(lanes, lane_copy(check->lane));
	walk_end(walk);
	return lanes;
}
