/*
 * locks.h
 *	  Locks on names, and waits with a bound.
 *
 * A lock is on a 64-bit hash of two texts, so it only orders callers: identity
 * never rests on it.  It belongs to the current subtransaction.
 */
#ifndef IDEMPOTENCY_LOCKS_H
#define IDEMPOTENCY_LOCKS_H

#include "storage/lock.h"

#include "store/store.h"

/* The last field of an advisory lock's tag, where users' own locks have 1 or 2. */
typedef enum LockSpace
{
	SPACE_KEY = 0x4900,
	SPACE_QUOTA,
	SPACE_LANE_TAKE,
	SPACE_LANE_PARKING,
	SPACE_BATCH_PERMIT
} LockSpace;

extern uint64 locks_hash(const StoreKey *names);
extern LOCKTAG locks_tag(LockSpace space, const StoreKey *names);

extern LockAcquireResult locks_try(const LOCKTAG *tag, LOCKMODE mode);
extern void locks_take(const LOCKTAG *tag, LOCKMODE mode);
extern void locks_release(const LOCKTAG *tag, LOCKMODE mode);
extern void locks_release_from(const LOCKTAG *tag, LOCKMODE mode, ResourceOwner owner);

/*
 * Runs a step that may block for a key, and raises ID002 if "wait" runs out
 * first.  The step may block for "grace_ms" in any case.
 */
extern void locks_wait(const StoreKey *id, TimestampTz wait, int grace_ms, void (*step)(void *),
					   void *argument);

#endif
