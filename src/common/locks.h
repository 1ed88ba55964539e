/*
 * locks.h
 *	  Locks on names, how many a transaction may keep, and waits with a bound.
 *
 * A lock is on a 64-bit hash, so two names can share one.  That only makes a caller
 * wait: whether two keys are the same is always decided by their rows.  A lock belongs
 * to the current subtransaction, so a rollback releases it.
 */
#ifndef IDEMPOTENCY_LOCKS_H
#define IDEMPOTENCY_LOCKS_H

#include "storage/lock.h"
#include "utils/resowner.h"

#include "common/clock.h"
#include "common/key_id.h"

/* Any other wait is the time at which to give up and raise ID002. */
#define WAIT_FOREVER NEVER

/*
 * Every kind of advisory lock that the extension takes.  This is the last field of the
 * lock's tag, where users' own locks have 1 or 2.  Sessions with the libraries of two
 * versions can run side by side, so the numbers never change.
 */
typedef enum LockSpace
{
	SPACE_KEY = 0x4900,	   /* to write a key, or to keep it for a claim */
	SPACE_QUOTA,		   /* to count a queue's running tasks and add to them */
	SPACE_LANE_TAKE,	   /* to check that a lane is free and take its first task */
	SPACE_LANE_CHECKS,	   /* to remove a lane's checks */
	SPACE_BATCH_PERMIT,	   /* to keep more locks than the budget allows */
	SPACE_VALUES = 0x4910, /* the rows of a user's table that match some values */
	SPACE_ALL_VALUES,	   /* in place of all those locks on one table */
	SPACE_DELETIONS,	   /* for sync to delete from a user's table */
	SPACE_END
} LockSpace;

/* The hash of two names, such as a scope and a key. */
extern uint64 locks_hash(const text *first, const text *second);

/* The lock on a hash, in this database. */
extern LOCKTAG locks_tag(LockSpace space, uint64 hash);

/* Takes a lock if that needs no wait. */
extern LockAcquireResult locks_try(const LOCKTAG *tag, LOCKMODE mode);

/* Takes a lock, however long that needs. */
extern void locks_take(const LOCKTAG *tag, LOCKMODE mode);

/* Releases a lock that the current subtransaction has. */
extern void locks_release(const LOCKTAG *tag, LOCKMODE mode);

/* Releases a lock that the subtransaction with this resource owner has. */
extern void locks_release_from(const LOCKTAG *tag, LOCKMODE mode, ResourceOwner owner);

/* Counts one more lock as kept beyond the current call.  False if the budget has no room. */
extern bool locks_spend(LockSpace space);

/* Gives the budget back a lock that was counted, and has been released. */
extern void locks_refund(LockSpace space);

/* Tries for a permit to exceed the budget, if this many more keys would not fit in it. */
extern void locks_expect_keys(int count);

/* The process id of another session that has an exclusive lock, or 0. */
extern int locks_holder(const LOCKTAG *tag);

typedef struct KeyWait
{
	const KeyId *id;
	TimestampTz until;
	int holder; /* the process that had the key when the wait began, or 0 */
} KeyWait;

/*
 * Runs a step that may block for a key, and raises ID002 if the wait runs out
 * first.  The step may block for "grace_ms" in any case.
 */
extern void locks_wait(KeyWait wait, int grace_ms, void (*step)(void *), void *argument);

#endif
