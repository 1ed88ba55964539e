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
 * ahead of it.  The other finishes A, and cannot wake B, which is not committed yet.  One rule
 * prevents it, with no lock and no waiting:
 *
 *		After parking a task, taking one out of its place in a lane, or removing a lane
 *		check, look at the lane's first row, even if it is uncommitted.  Unless that row is
 *		unparked, and no other transaction is changing it, leave a lane check.
 *
 * Each transaction writes before it looks, so the later of the two sees the other's write.  A
 * lane check is a row that asks every take to wake the lane, until one can remove it by this rule.
 * A look that has jumped over old index entries (store/gaps.c) may have missed a task, so it
 * leaves a check too.
 *
 * Version 0.1.0 does not look at uncommitted rows.  It holds the lock SPACE_LANE_CHECKS from
 * parking or waking until it commits.  Its sessions can run beside ours until the extension is
 * updated, so until then we leave a check after every change to a lane.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

/* How many stopped tasks a call on one task writes down.  It leaves the rest to take. */
#define STOPPED_PER_CALL 8

/* How many of one lane's checks a call reads.  A lane seldom has more than one. */
#define CHECKS_PER_CALL 32

/* What the rule's look at a lane's first row has found. */
typedef enum Front
{
	FRONT_AWAKE,		  /* or the lane is empty */
	FRONT_PROBABLY_AWAKE, /* but another transaction's task may have gone unseen */
	FRONT_UNSURE
} Front;

static Front
look_at_front(Lane lane)
{
	uint64 jumps = gaps_count_jumps();
	Walk *walk = queue_walk_lane(lane);
	bool uncommitted;
	const WorkRow *first = walk_next_or_uncommitted(walk, &uncommitted);
	Front front = gaps_count_jumps() != jumps ? FRONT_PROBABLY_AWAKE : FRONT_AWAKE;

	if (first != NULL && (uncommitted || first->stage == STAGE_PARKED || walk_is_changing(walk)))
		front = FRONT_UNSURE;
	walk_end(walk);
	return front;
}

static Walk *
walk_checks(Lane lane)
{
	ScanKeyData bounds[2];

	bound_text_equal(&bounds[0], 1, lane.queue);
	bound_text_equal(&bounds[1], 2, lane.name);
	return walk_begin(INDEX_LANE_CHECKS, bounds, lengthof(bounds));
}

/* A check that is there already will do, since whoever removes it must follow the rule too. */
static void
leave_check(Lane lane, bool woken)
{
	Walk *walk = walk_checks(lane);
	const LaneCheckRow *check;
	bool found = false;

	for (int i = 0; i < CHECKS_PER_CALL && !found && (check = walk_next_check(walk)) != NULL; i++)
		found = walk_is_own(walk) ? woken || !check->woken
								  : store_is_updated() && !walk_is_changing(walk);
	walk_end(walk);
	if (!found)
		lane_check_add(&lane, woken);
}

static void
follow_rule(Lane lane)
{
	Front front = look_at_front(lane);

	if (front != FRONT_AWAKE || !store_is_updated())
		leave_check(lane, front != FRONT_UNSURE);
}

bool
lane_park(Entry *entry)
{
	const WorkRow *task = &entry->work;
	Walk *walk;
	const WorkRow *first;
	bool uncommitted;
	bool behind;

	if (task->lane == NULL || task->lease_until != NEVER)
		return false;
	walk = queue_walk_lane(lane_of(task));
	first = walk_next_or_uncommitted(walk, &uncommitted);
	behind = first != NULL && !key_id_equal(&first->id, &task->id) &&
			 (first->holds_lane || first->submitted_at <= task->submitted_at);
	walk_end(walk);
	if (behind)
	{
		work_save_parked(entry);
		follow_rule(lane_of(task));
	}
	return behind;
}

typedef struct Waking
{
	int limit;
	bool notifies;
	int removed; /* stopped tasks that were written down */
	bool unparked;
} Waking;

/* Returns whether the task has left the lane, so that the next one is first. */
static bool
wake_task(const WorkRow *task, Waking *waking)
{
	Entry entry;
	bool gone;

	if (task->stage != STAGE_PARKED && GetCurrentTimestamp() < task->stops_at)
		return false;
	if (!store_lock_walked(task, LOCK_LATEST, &entry))
		return false;

	/* The key may have been forgotten, and used again in another lane, since the walk saw it. */
	if (entry.has_work && memcmp(entry.work.run_id, task->run_id, UUID_LEN) != 0)
	{
		store_unlock(&entry);
		return false;
	}

	/* Past the limit even a stopped task is unparked, so that take finds it by its stop time. */
	gone = waking->removed < waking->limit && work_catch_up(&entry);
	waking->removed += gone;
	if (!gone && entry.has_work && entry.work.stage == STAGE_PARKED)
	{
		work_unpark(&entry);
		if (waking->notifies)
			notify_workers(entry.id.scope);
		waking->unparked = true;
	}
	store_unlock(&entry);
	return gone;
}

static Waking
wake_first(Lane lane, Waking waking)
{
	MemoryContext per_task =
		AllocSetContextCreate(CurrentMemoryContext, "lane task", ALLOCSET_DEFAULT_SIZES);
	Walk *walk = queue_walk_lane(lane);
	const WorkRow *task;
	bool gone = true;

	while (gone && (task = queue_next_in_lane(walk)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_task);

		gone = wake_task(task, &waking);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_task);
	}
	walk_end(walk);
	MemoryContextDelete(per_task);
	return waking;
}

int
lane_advance(Lane lane, int limit)
{
	Waking waking = wake_first(lane, (Waking){.limit = limit});

	follow_rule(lane);
	return waking.removed;
}

/*
 * lane_advance after a call has freed the lane.  Workers hear of it even if the lane looks empty,
 * since a task may join it before this commits.
 */
static void
advance_and_notify(const WorkRow *task, int limit)
{
	(void) wake_first(lane_of(task), (Waking){.limit = limit, .notifies = true});
	follow_rule(lane_of(task));
	notify_workers(task->id.scope);
}

void
lane_unlock_task(Entry *entry)
{
	store_unlock(entry);
	if (entry->work.lane != NULL && !entry->work.holds_lane && walk_is_possible())
		advance_and_notify(&entry->work, STOPPED_PER_CALL);
}

/* The lock keeps two transactions from deleting one row, where the second would have to wait. */
static int
remove_checks(Lane lane, bool own_too)
{
	LOCKTAG tag = locks_tag(SPACE_LANE_CHECKS, locks_hash(lane.queue, lane.name));
	Walk *walk;
	int removed = 0;

	if (locks_try(&tag, ExclusiveLock) == LOCKACQUIRE_NOT_AVAIL)
		return 0;
	walk = walk_checks(lane);
	while (removed < CHECKS_PER_CALL && walk_next_check(walk) != NULL)
		if (walk_is_own(walk) ? own_too : !walk_is_changing(walk))
		{
			walk_remove_check(walk);
			removed++;
		}
	walk_end(walk);
	locks_release(&tag, ExclusiveLock);
	return removed;
}

int
lane_do_checks(Lane lane)
{
	Waking waking = wake_first(lane, (Waking){.limit = 1, .notifies = true});

	/* While the lane still needs a check, removing these would only mean leaving another. */
	int checks = look_at_front(lane) != FRONT_UNSURE ? remove_checks(lane, false) : 0;

	if (waking.removed > 0 || (checks > 0 && look_at_front(lane) != FRONT_AWAKE))
		follow_rule(lane);
	return waking.removed + waking.unparked + checks;
}

/* A lane's name may be a customer's, so no check may keep it once the lane's tasks are erased. */
static void
erase_if_empty(Lane lane)
{
	Walk *walk = queue_walk_lane(lane);
	bool empty = queue_next_in_lane(walk) == NULL;

	walk_end(walk);
	if (empty && store_is_updated() && remove_checks(lane, true) > 0)
	{
		gaps_forget();
		follow_rule(lane);
	}
}

void
lane_after_delete(const WorkRow *task)
{
	Lane lane = lane_of(task);

	if (task->lane == NULL || !walk_is_possible())
		return;

	/* No other task is removed here, so that purge and forget_scope count each one they find. */
	if (GetCurrentTimestamp() >= task->stops_at)
		(void) lane_advance(lane, 0);
	else if (task->stage != STAGE_FAILED)
		advance_and_notify(task, 0);
	erase_if_empty(lane);
}

void
lanes_erase_empty(void)
{
	List *lanes = walk_is_possible() ? lane_check_list() : NIL;
	ListCell *cell;

	foreach (cell, lanes)
		if (store_scope_is_open(((Lane *) lfirst(cell))->queue, true))
			erase_if_empty(*(Lane *) lfirst(cell));
}
