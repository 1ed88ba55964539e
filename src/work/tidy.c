/*
 * tidy.c
 *	  The housekeeping that a take finds on its way.
 *
 * A take meets tasks that it cannot hand out: stopped, expired, unknown, or behind a busy
 * lane.  Writing that down takes them out of the index, so that later takes need not pass them.
 * But nobody else can touch a row that a take has written until it commits, and a take with a
 * timeout may sleep.  So it only collects them while it searches, and writes when it returns.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

/* Tidying more could outlast a statement_timeout, and be rolled back at every attempt. */
#define MAX_UNTIDY_TASKS 10000

typedef struct UntidyTask
{
	KeyId *id;
	Lane *lane;
} UntidyTask;

void
tidy_add(Tidy *tidy, const WorkRow *task)
{
	UntidyTask *untidy;

	if (list_length(tidy->tasks) >= MAX_UNTIDY_TASKS)
		return;
	untidy = palloc(sizeof(UntidyTask));
	untidy->id = key_id_copy(PointerGetDatum(task->id.scope), PointerGetDatum(task->id.key));
	untidy->lane = task->lane != NULL ? lane_copy(lane_of(task)) : NULL;
	tidy->tasks = lappend(tidy->tasks, untidy);
}

/*
 * A stopped task that is first in its lane holds up those behind it.  take might never meet
 * it, because of its priority or its run_at, so it is looked for by its stop time.
 */
void
tidy_begin(Tidy *tidy, const text *queue, TimestampTz now)
{
	Walk *walk = queue_walk_stopped(queue, now);
	const WorkRow *task;

	*tidy = (Tidy){.checked_lanes = lanes_to_check(queue)};
	while ((task = walk_next(walk)) != NULL)
	{
		tidy_add(tidy, task);
		if (queue_leads_lane(task))
			tidy->stopped_lanes = lappend(tidy->stopped_lanes, lane_copy(lane_of(task)));
	}
	walk_end(walk);
}

List *
tidy_stalled_lanes(const Tidy *tidy, TimestampTz now, int min_priority, int max_priority)
{
	List *stalled = NIL;
	ListCell *cell;

	foreach (cell, list_concat_copy(tidy->checked_lanes, tidy->stopped_lanes))
	{
		int priority = lane_offer(*(Lane *) lfirst(cell), now);

		if (priority >= min_priority && priority <= max_priority)
			stalled = lappend(stalled, lfirst(cell));
	}
	return stalled;
}

static void
tidy_task(const UntidyTask *task)
{
	Entry entry;
	bool finished;
	bool gone;

	if (!store_lock(task->id, WAIT_FOREVER, LOCK_OR_SKIP, &entry))
		return;

	/* If someone has finished it since the search, they have advanced its lane too. */
	finished = entry.exists && entry.row.origin == ORIGIN_TASK && entry.row.state != ROW_UNFINISHED;
	gone = !finished && work_catch_up(&entry);
	if (key_state(&entry) == KEY_QUEUED && entry.work.stage != STAGE_PARKED &&
		lane_may_park(&entry.work))
		work_save_parked(&entry);

	if (gone && entry.has_work)
		lane_unlock_task(&entry);
	else
	{
		store_unlock(&entry);
		if (gone && task->lane != NULL)
			lane_advance(*task->lane);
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
		lane_do_checks(*(Lane *) lfirst(cell));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}
