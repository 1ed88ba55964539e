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

/* After a task has left its lane, or stopped holding it: wakes the lane's first. */
extern void lane_advance(const StoreKey *lane);

/* store_unlock for a task that may have done so. */
extern void lane_unlock_task(Entry *entry);

/* Looks again at the lanes that lane_advance could not be sure of. */
extern void lane_run_checks(text *queue);

#endif
