/*
 * outlook.c
 *	  Whether a take would find a task, answered without writing.
 *
 * renew asks this to learn of an urgent task.  A take that may have to wait asks it first too,
 * since any row that it wrote would be closed to everyone else while it slept.
 */
#include "postgres.h"

#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

#define URGENT_PRIORITY 90
#define PREEMPTIBLE_BELOW 60

/* renew gives up each of the three searches after this many tasks that cannot run. */
#define RENEW_LIMIT 100

typedef struct Look
{
	text *queue;
	TimestampTz now;
	int min_priority;
	int max_priority;
	int steps_left; /* of the current search */
} Look;

static bool
finds_due_task(Look *look)
{
	DueScan *scan = queue_due_begin(look->queue, look->now, look->min_priority, look->max_priority);
	const WorkRow *task;
	bool found = false;

	while (!found && look->steps_left-- > 0 && (task = queue_due_next(scan)) != NULL)
		found = queue_may_run(task, look->now);
	queue_due_end(scan);
	return found;
}

/* Whether the lane's first task that has not stopped could run, once the lane was woken. */
static bool
lane_has_task(Look *look, Lane lane)
{
	Walk *walk = queue_walk_lane(lane);
	const WorkRow *task;
	bool found;

	do
		task = queue_next_in_lane(walk);
	while (task != NULL && look->now >= task->stops_at && look->steps_left-- > 0);
	found = task != NULL && key_work_state(task, look->now) == KEY_QUEUED &&
			task->run_at <= look->now && task->priority >= look->min_priority &&
			task->priority <= look->max_priority;
	walk_end(walk);
	return found;
}

static bool
finds_task_in_checked_lane(Look *look)
{
	Lane lane = {look->queue, NULL};
	bool found = false;

	while (!found && look->steps_left-- > 0 && lane_check_next(&lane))
		found = lane_has_task(look, lane);
	return found;
}

static bool
finds_task_behind_stopped(Look *look)
{
	Walk *walk = queue_walk_stopped(look->queue, look->now);
	const WorkRow *stopped;
	bool found = false;

	while (!found && look->steps_left-- > 0 && (stopped = walk_next(walk)) != NULL)
		found = lane_has_task(look, lane_of(stopped));
	walk_end(walk);
	return found;
}

Outlook
outlook_of(text *queue, TimestampTz now, int min_priority, int max_priority, int limit)
{
	static bool (*const searches[])(Look *) = {finds_due_task, finds_task_in_checked_lane,
											   finds_task_behind_stopped};
	Outlook outlook = OUTLOOK_NOTHING;

	for (size_t i = 0; i < lengthof(searches); i++)
	{
		Look look = {queue, now, min_priority, max_priority, limit};

		if (searches[i](&look))
			return OUTLOOK_TASK;
		if (look.steps_left < 0)
			outlook = OUTLOOK_UNTIDY;
	}
	return outlook;
}

bool
outlook_preempts(const WorkRow *running, TimestampTz now)
{
	return running->queue != NULL && running->priority < PREEMPTIBLE_BELOW && walk_is_possible() &&
		   store_scope_is_open(running->queue, false) &&
		   outlook_of(running->queue, now, URGENT_PRIORITY, MAX_PRIORITY, RENEW_LIMIT) ==
			   OUTLOOK_TASK;
}
