/*
 * work.h
 *	  The state machine that leases and tasks share.
 *
 * Every call takes a locked entry.  docs/design.md draws the states.
 */
#ifndef IDEMPOTENCY_WORK_H
#define IDEMPOTENCY_WORK_H

#include "keys/state.h"

#define TASKS_ARE_LOCAL_HINT \
	"Keep tasks in a database whose keys are not distributed, or use lease."

typedef struct Release
{
	const Interval *retry_in; /* NULL: at once for a lease, after a backoff for a task */
	Jsonb *error;
	bool doubtful;
	bool refund; /* give the attempt back, and skip the backoff */
} Release;

/* machine.c.  work_start and work_grant leave the saving to the caller. */
extern void work_start(Entry *entry, const KeyCall *call, bool at_most_once);
extern void work_grant(Entry *entry, const Interval *duration);
extern TimestampTz work_lease_end(TimestampTz now, const Interval *duration);
extern void work_release(Entry *entry, const Release *release);
extern void work_finish(Entry *entry, const Outcome *outcome);
extern void work_stop(Entry *entry, const char *reason);
extern void work_save(Entry *entry);
extern void work_save_parked(Entry *entry);

/* Writes down what time has done to a task.  True if it has left its queue and lane. */
extern bool work_settle(Entry *entry);

/* Steps as callers get them: an object, even when there are none. */
extern const void *work_steps(const WorkRow *work);

/* fence.c */
typedef enum FenceStatus
{
	FENCE_HOLDS,
	FENCE_RELEASED,
	FENCE_COMPLETED,
	FENCE_FAILED
} FenceStatus;

/* Locks the key.  Raises ID003 unless the fence holds it, or has the status "tolerated". */
extern FenceStatus fence_lock(const StoreKey *id, int64 fence, FenceStatus tolerated, Entry *entry);

/* A value that tells this transaction from every other. */
extern void fence_init(void);
extern int64 fence_transaction_mark(void);

/* finish.c.  Checks the result against "require", then finishes and unlocks. */
extern void finish_fenced(Entry *entry, const Outcome *outcome);

/* lease.c.  Arguments that lease and submit share. */
extern bool lease_arg_at_most_once(FunctionCallInfo fcinfo, int n);
extern const Stored *lease_arg_required(FunctionCallInfo fcinfo, int n, const StoreKey *id);

/* take.c */
extern bool take_preempts(const WorkRow *holder, TimestampTz now);

#endif
