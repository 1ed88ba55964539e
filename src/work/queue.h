/*
 * queue.h
 *	  Which task is next, in a queue and in a lane.
 */
#ifndef IDEMPOTENCY_QUEUE_H
#define IDEMPOTENCY_QUEUE_H

#include "store/walk.h"

/* The lane of a task that has one.  It points into the task. */
static inline Lane
lane_of(const WorkRow *task)
{
	return (Lane){task->queue, task->lane};
}

/* The tasks that are due and not parked: highest priority first, then oldest. */
typedef struct DueScan DueScan;

/* Starts on those that are due by "now", in a range of priorities. */
extern DueScan *queue_due_begin(const text *queue, TimestampTz now, int min_priority,
								int max_priority);

/* The next one, or NULL.  Like any row of a walk, it may be out of date. */
extern const WorkRow *queue_due_next(DueScan *scan);

/* Frees a scan. */
extern void queue_due_end(DueScan *scan);

/* Walks a lane's unfinished tasks: the one that holds the lane, then oldest first. */
extern Walk *queue_walk_lane(Lane lane);

/* walk_next for a lane.  It gives up with NULL where an open transaction has submitted many. */
extern const WorkRow *queue_next_in_lane(Walk *walk);

/* Walks the tasks that have met a stop condition, but still stand unparked in a lane. */
extern Walk *queue_walk_stopped(const text *queue, TimestampTz now);

/* Whether a task is its lane's first, with no other taken by an open transaction. */
extern bool queue_leads_lane(const WorkRow *task);

/* Whether a due task is still queued, and is in no lane or leads its own. */
extern bool queue_may_run(const WorkRow *task, TimestampTz now);

/* Whether an older task has joined the lane since this one was taken. */
extern bool queue_lane_has_older(const WorkRow *taken);

/* Whether a worker may be on another task of the lane.  One that is unknown doesn't count. */
extern bool queue_lane_has_other_worker(const WorkRow *task, TimestampTz now);

/* Counts a queue's live leases, those of open transactions too. */
extern int queue_count_running(const text *queue, TimestampTz now);

#endif
