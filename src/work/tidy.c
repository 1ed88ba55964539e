/*
 * tidy.c
 *	  The housekeeping that a take does on its way.
 *
 * A take meets tasks that it cannot hand out: stopped, expired, unknown, or behind a busy
 * lane.  Writing that down takes them out of the index, so that later takes need not pass them.
 *
 * A take that did all there is to do could outlast a statement_timeout, and be rolled back at
 * every attempt.  So each kind of housekeeping has a limit.  Only rows that were written count
 * towards it: otherwise those that an open transaction has locked could use it up in every call.
 * A take that stops at a limit notifies, so that workers who listen come back for the rest.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

/* How many lanes a take visits whose checks must stay until some open transaction ends. */
#define STUCK_LANES_LIMIT 200

bool
tidy_task(const WorkRow *task)
{
	Entry entry;
	char stage;
	bool gone;
	bool written;

	if (!store_lock_walked(task, 0, &entry))
		return false;

	/* The locked row is the newer one.  There is none if plain SQL deleted the task's key. */
	if (entry.has_work)
		task = &entry.work;
	stage = task->stage;
	gone = work_catch_up(&entry);
	if (key_state(&entry) == KEY_QUEUED && stage != STAGE_PARKED)
		(void) lane_park(&entry);
	written = gone || task->stage != stage;
	store_unlock(&entry);

	if (gone && task->lane != NULL)
		(void) lane_advance(lane_of(task), 0);
	return written;
}

/* Where this backend's last take gave up on a queue's checks.  Queues may share a place. */
static text **
last_checked_lane(const text *queue)
{
	static text *names[16];

	return &names[locks_hash(queue, queue) % lengthof(names)];
}

static int
do_checks(text *queue, MemoryContext scratch)
{
	text **last = last_checked_lane(queue);
	Lane lane = {queue, *last != NULL ? DatumGetTextPCopy(PointerGetDatum(*last)) : NULL};
	bool resumed = *last != NULL;
	int written = 0;
	int stuck = 0;

	if (resumed)
		pfree(*last);
	*last = NULL;
	while (written < TIDY_LIMIT && stuck < STUCK_LANES_LIMIT)
	{
		MemoryContext caller = CurrentMemoryContext;
		int rows;

		if (!lane_check_next(&lane))
		{
			if (!resumed)
				return written;
			resumed = false;
			lane.name = NULL;
			continue;
		}
		MemoryContextSwitchTo(scratch);
		rows = lane_do_checks(lane);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		written += rows;
		stuck += rows == 0;
	}

	/* The next take goes on from here, so that the same stuck lanes cannot hide the others. */
	*last = memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE(lane.name)), lane.name,
				   VARSIZE(lane.name));
	return written;
}

/*
 * A stopped task that is first in its lane holds up those behind it.  take might never meet
 * it, because of its priority or its run_at, so it is looked for by its stop time.
 */
static int
clear_stopped(text *queue, TimestampTz now, MemoryContext scratch)
{
	MemoryContext caller = CurrentMemoryContext;
	Walk *walk = queue_walk_stopped(queue, now);
	const WorkRow *task;
	List *lanes = NIL;
	List *scopes = NIL;
	int written;
	int share;

	while (list_length(lanes) < TIDY_LIMIT && (task = walk_next(walk)) != NULL)
	{
		bool tidied;

		MemoryContextSwitchTo(scratch);
		tidied = tidy_task(task);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		if (tidied)
		{
			lanes = lappend(lanes, DatumGetTextPCopy(PointerGetDatum(task->lane)));
			scopes = lappend(scopes, DatumGetTextPCopy(PointerGetDatum(task->id.scope)));
		}
	}
	walk_end(walk);

	/* More may have stopped behind those.  Each lane gets a share, so none delays the others. */
	written = list_length(lanes);
	share = (TIDY_LIMIT - written) / Max(written, 1);
	for (int i = 0; i < list_length(lanes); i++)
	{
		int removed = share > 0 ? lane_advance((Lane){queue, list_nth(lanes, i)}, share) : 0;

		if (removed == share)
			notify_workers(list_nth(scopes, i));
		written += removed;
	}
	return written;
}

int
tidy_lanes(text *queue, TimestampTz now, MemoryContext scratch)
{
	int written = do_checks(queue, scratch);

	return written + clear_stopped(queue, now, scratch);
}
