/*
 * queue.h
 *	  Finding tasks by queue and by lane.  Plain tables only.
 *
 * Scans see the latest commits and this transaction's writes, whatever the
 * isolation level, and take no predicate locks.  A row that one returns is only
 * a lead, good until the scan's next step: lock its key, and look again.
 * A lane is named by a StoreKey that holds its queue and its own name.
 */
#ifndef IDEMPOTENCY_QUEUE_H
#define IDEMPOTENCY_QUEUE_H

#include "store/store.h"

#define INDEX_BY_PRIORITY "_work_by_priority"
#define INDEX_BY_TIME "_work_by_time"
#define INDEX_BY_LANE "_work_by_lane"
#define INDEX_BY_STOP "_work_by_stop"
#define INDEX_LANE_CHECKS "_lane_checks_pkey"

/* The unparked tasks that are due by "now": highest priority first, then oldest. */
typedef struct DueScan DueScan;

extern DueScan *queue_due_begin(const text *queue, TimestampTz now, int min_priority,
								int max_priority);
extern const WorkRow *queue_due_next(DueScan *scan);
extern void queue_due_end(DueScan *scan);

typedef struct IndexWalk IndexWalk;

/* A lane's unfinished tasks: the one that holds the lane, then oldest first. */
extern IndexWalk *queue_walk_lane(const StoreKey *lane);

/* The unparked tasks that have met a stop condition, but still stand in a lane. */
extern IndexWalk *queue_walk_stopped(const text *queue, TimestampTz now);

extern const WorkRow *queue_walk_next(IndexWalk *walk);
extern bool queue_walk_is_own(IndexWalk *walk); /* this transaction wrote the current row */
extern void queue_walk_end(IndexWalk *walk);

/* Whether a task is its lane's first, with no other taken by an open transaction. */
extern bool queue_leads_lane(const WorkRow *task);

/* Counts live leases, those of open transactions too. */
extern int queue_count_running(const text *queue, TimestampTz now);

/* Notes that ask a later take to look at a lane; see work/lane.c. */
extern void queue_add_lane_check(const StoreKey *lane, bool woken);

/* Skips those that another transaction is removing.  True if one was this transaction's own. */
extern bool queue_clear_lane_checks(const StoreKey *lane);

/* The lanes that have a note, other than a "woken" one of this transaction's. */
extern List *queue_checked_lanes(const text *queue);

/* A copy in the current memory context. */
extern StoreKey *queue_copy_names(const text *first, const text *second);

#endif
