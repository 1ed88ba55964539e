/*
 * tidy.c
 *	  The housekeeping that a take finds on its way.
 *
 * A row that a take has written is closed to everyone else until it commits.
 * So a take that may sleep writes nothing but what leads it to a task, and
 * leaves the rest for when it returns.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/queue.h"
#include "work/lane.h"
#include "work/tidy.h"
#include "work/work.h"

/* More could outlast every statement_timeout, and then none would ever be committed. */
#define MAX_UNTIDY_TASKS 10000

typedef struct UntidyTask
{
	StoreKey *id;
	StoreKey *lane;
} UntidyTask;

void
tidy_add(Tidy *tidy, const WorkRow *task)
{
	UntidyTask *untidy;

	if (list_length(tidy->tasks) >= MAX_UNTIDY_TASKS)
		return;
	untidy = palloc(sizeof(UntidyTask));
	untidy->id = queue_copy_names(task->id.scope, task->id.key);
	untidy->lane = task->lane != NULL ? queue_copy_names(task->queue, task->lane) : NULL;
	tidy->tasks = lappend(tidy->tasks, untidy);
}

/* A stopped task may have a low priority or a late run_at, and yet hold up an urgent one. */
void
tidy_begin(Tidy *tidy, const text *queue, TimestampTz now)
{
	IndexWalk *walk = queue_walk_stopped(queue, now);
	const WorkRow *task;

	*tidy = (Tidy){.checked_lanes = queue_checked_lanes(queue)};
	while ((task = queue_walk_next(walk)) != NULL)
	{
		tidy_add(tidy, task);
		if (queue_leads_lane(task))
			tidy->stopped_lanes = lappend(tidy->stopped_lanes, queue_copy_names(queue, task->lane));
	}
	queue_walk_end(walk);
}

List *
tidy_stalled_lanes(const Tidy *tidy, TimestampTz now, int min_priority, int max_priority)
{
	List *stalled = NIL;
	ListCell *cell;

	foreach (cell, list_concat_copy(tidy->checked_lanes, tidy->stopped_lanes))
	{
		int priority = lane_offer(lfirst(cell), now);

		if (priority >= min_priority && priority <= max_priority)
			stalled = lappend(stalled, lfirst(cell));
	}
	return stalled;
}

static void
tidy_task(const UntidyTask *task)
{
	Entry entry;
	bool settled;
	bool gone;

	if (!store_lock(task->id, WAIT_FOREVER, LOCK_OR_SKIP, &entry))
		return;

	/* Unless its key was deleted by hand, whoever finished it has seen to its lane. */
	settled = entry.exists && entry.row.origin == ORIGIN_TASK && entry.row.state != ROW_UNFINISHED;
	gone = !settled && work_settle(&entry);
	if (key_state(&entry) == KEY_QUEUED && entry.work.stage != STAGE_PARKED &&
		lane_may_park(&entry.work))
		work_save_parked(&entry);

	if (gone && entry.has_work)
		lane_unlock_task(&entry);
	else
	{
		store_unlock(&entry);
		if (gone && task->lane != NULL)
			lane_advance(task->lane);
	}
}

void
tidy_finish(const Tidy *tidy, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach (cell, tidy->tasks)
	{
		CHECK_FOR_INTERRUPTS();
		tidy_task(lfirst(cell));
		MemoryContextReset(scratch);
	}
	foreach (cell, tidy->checked_lanes)
	{
		CHECK_FOR_INTERRUPTS();
		lane_check(lfirst(cell));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}
