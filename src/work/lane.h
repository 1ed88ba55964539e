/*
 * lane.h
 *	  Keeping the tasks behind a busy lane out of take's way.  lane.c says how.
 */
#ifndef IDEMPOTENCY_LANE_H
#define IDEMPOTENCY_LANE_H

#include "store/store.h"

/* lane.c.  A copy in the current memory context. */
extern Lane *lane_copy(Lane lane);

/* Whether a task waits behind another, and is sure to be woken if it is parked now. */
extern bool lane_may_park(const WorkRow *task);

/* Whether an older task has joined the lane since this one was taken. */
extern bool lane_has_older(const WorkRow *taken);

/* Wakes the lane's first task, after another has left the lane or stopped holding it. */
extern void lane_advance(Lane lane);

/* store_unlock for a task that may have left its lane, or stopped holding it. */
extern void lane_unlock_task(Entry *entry);

/* Leaves a lane check for a task that is about to be deleted, in place of advancing its lane. */
extern void lane_before_delete(const WorkRow *task);

/* The priority of the task that waking the lane would let run now, or -1.  Writes nothing. */
extern int lane_offer(Lane lane, TimestampTz now);

/* Wakes a lane that has a check, or whose first task has met a stop condition. */
extern void lane_wake(Lane lane);

/* The same, and removes the lane's checks if they are no longer needed. */
extern void lane_do_checks(Lane lane);

/* The Lanes of a queue that have a check which this transaction could act on. */
extern List *lanes_to_check(const text *queue);

/* tidy.c.  The housekeeping that one take has found. */
typedef struct Tidy
{
	List *tasks;		 /* to be taken out of the queue's index */
	List *checked_lanes; /* those with a lane check */
	List *stopped_lanes; /* those whose first task has met a stop condition */
} Tidy;

/* Finds the lanes that need attention.  Writes nothing. */
extern void tidy_begin(Tidy *tidy, const text *queue, TimestampTz now);

/* Remembers a task that take has met and could not hand out.  Writes nothing. */
extern void tidy_add(Tidy *tidy, const WorkRow *task);

/* The Lanes that must be woken before a task of these priorities can be found. */
extern List *tidy_stalled_lanes(const Tidy *tidy, TimestampTz now, int min_priority,
								int max_priority);

/* Does the housekeeping, and resets "scratch" as it goes. */
extern void tidy_finish(const Tidy *tidy, MemoryContext scratch);

#endif
