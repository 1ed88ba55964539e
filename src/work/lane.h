/*
 * lane.h
 *	  Keeping the tasks behind a busy lane out of take's way.
 */
#ifndef IDEMPOTENCY_LANE_H
#define IDEMPOTENCY_LANE_H

#include "store/store.h"

extern void lane_init(void);

/* Whether a task waits behind another, and is sure to be woken if it is parked now. */
extern bool lane_may_park(const WorkRow *task);

/* Whether an older task has joined the lane since this one was taken. */
extern bool lane_has_older(const WorkRow *holder);

/* After a task has left its lane, or stopped holding it: wakes the lane's first. */
extern void lane_advance(const StoreKey *lane);

/* store_unlock for a task that may have done so. */
extern void lane_unlock_task(Entry *entry);

/* The priority of the task that waking the lane would let run now, or -1.  Writes nothing. */
extern int lane_offer(const StoreKey *lane, TimestampTz now);

/* Wakes a lane that has a note, or whose first task has met a stop condition. */
extern void lane_wake(const StoreKey *lane);

/* The same, and removes the lane's notes if it can. */
extern void lane_check(const StoreKey *lane);

#endif
