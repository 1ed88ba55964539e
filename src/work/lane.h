/*
 * lane.h
 *	  Keeping the tasks behind a busy lane out of take's way.  lane.c says how.
 */
#ifndef IDEMPOTENCY_LANE_H
#define IDEMPOTENCY_LANE_H

#include "store/store.h"

/* lane.c.  Saves a locked, queued task as parked if another is ahead of it.  False if none is. */
extern bool lane_park(Entry *entry);

/*
 * Wakes the lane's first task, after another has left the lane or stopped holding it.  On the
 * way it writes down up to "limit" stopped tasks, and returns how many.
 */
extern int lane_advance(Lane lane, int limit);

/* store_unlock for a task that may have left its lane, or stopped holding it. */
extern void lane_unlock_task(Entry *entry);

/* Advances the lane of a task that has just been deleted. */
extern void lane_after_delete(const WorkRow *task);

/* Removes the checks of every empty lane that the caller may use. */
extern void lanes_erase_empty(void);

/* Wakes a lane that has checks, and removes those it no longer needs.  Returns the rows written. */
extern int lane_do_checks(Lane lane);

/* tidy.c.  Each of a take's three kinds of housekeeping ends after about this many rows. */
#define TIDY_LIMIT 1000

/* Takes a task that cannot be handed out off the queue's index.  False if it wrote nothing. */
extern bool tidy_task(const WorkRow *task);

/* Gets lanes going that have a check or a stopped first task.  Returns the rows written. */
extern int tidy_lanes(text *queue, TimestampTz now, MemoryContext scratch);

#endif
