/*
 * work.h
 *	  Leases and tasks.  A task is a lease that waits in a queue for a worker.
 *
 * The transitions take a locked entry.  docs/design.md draws the states.
 */
#ifndef IDEMPOTENCY_WORK_H
#define IDEMPOTENCY_WORK_H

#include "keys/keys.h"

/* How a lease is given up. */
typedef struct Release
{
	const Interval *retry_in; /* NULL: at once for a lease, after a backoff for a task */
	Jsonb *error;
	bool doubtful; /* the work may have happened, so the key becomes "unknown" */
	bool not_done; /* the caller says outright that it has not */
	bool refund;   /* give the attempt back, and skip the backoff */
} Release;

/* transitions.c.  Writes a new lease's or task's key row, and prepares its row for work_save. */
extern void work_start(Entry *entry, const KeyCall *call, bool at_most_once);

/* Gives the work row the lifetime that the key is to have once it is over. */
extern void work_set_lifetime(WorkRow *work, const Lifetime *lifetime);

/* Starts the time after which the policy retry_for allows no more attempts. */
extern void work_start_retry_clock(Entry *entry);

/* Begins an attempt, under a new fence.  The caller saves it. */
extern void work_grant(Entry *entry, const Interval *duration);

/* When a lease of this duration ends. */
extern TimestampTz work_lease_end(TimestampTz now, const Interval *duration);

/* Ends an attempt without an outcome. */
extern void work_release(Entry *entry, const Release *release);

/* Stores the outcome, under the current fence. */
extern void work_finish(Entry *entry, const Outcome *outcome);

/* Makes a task fail.  A NULL reason means the stop condition that it met. */
extern void work_stop(Entry *entry, const char *reason);

/* Writes the work row, with the times that follow from it.  Stops a task whose time is up. */
extern void work_save(Entry *entry);

/* Writes it as a parked task, which take does not look at. */
extern void work_save_parked(Entry *entry);

/* Shows a parked task to take again, and changes nothing else, even if its time is up. */
extern void work_unpark(Entry *entry);

/* Writes down what time has done to a task.  True if it has left its lane, which must advance. */
extern bool work_catch_up(Entry *entry);

/* Steps as callers get them: an object, even when there are none. */
extern const void *work_steps(const WorkRow *work);

/* fence.c.  What became of the attempt that a fence was given for. */
typedef enum FenceStatus
{
	FENCE_HOLDS,
	FENCE_RELEASED,
	FENCE_COMPLETED,
	FENCE_FAILED,
	FENCE_SPENT
} FenceStatus;

/* Locks the key.  Raises ID003 unless the fence holds it, or has the status "tolerated". */
extern FenceStatus fence_lock(const KeyId *id, int64 fence, FenceStatus tolerated, Entry *entry);

/* A value that tells this transaction from every other. */
extern int64 fence_transaction_mark(void);

/* finish.c.  Checks the result against "require", then finishes and unlocks. */
extern void finish_fenced(Entry *entry, const Outcome *outcome);

/* lease.c.  The "on_lapse" argument of lease and submit: whether it is 'stop'. */
extern bool lease_arg_at_most_once(FunctionCallInfo fcinfo, int n);

/* Their "require" argument, or NULL. */
extern const Stored *lease_arg_required(FunctionCallInfo fcinfo, int n, const KeyId *id);

/* take.c.  Adds a key that has just been granted to the result of take or take_key. */
extern void take_add_result(FunctionCallInfo fcinfo, const Entry *entry);

/* submit.c.  A "run_at" argument, which must be finite, or NEVER if there is none. */
extern TimestampTz submit_arg_run_at(FunctionCallInfo fcinfo, int n);

/* stop_when.c.  What ends a task that no worker finishes. */
typedef struct Limits
{
	int32 max_attempts;
	const Interval *deadline;
	Jsonb *goal; /* what report looks for, or NULL */
} Limits;

/* Checks a "stop_when" argument, given as the goal, and moves any limits out of it. */
extern void stop_when_read(Limits *limits, const KeyId *id);

/* Whether a report ends its task. */
extern bool stop_when_is_met(const WorkRow *task, Jsonb *result);

/* notify.c.  Under the policy "notify", announces at commit that a key is queued or finished. */
extern void notify_of_change(const Entry *entry);

/* Likewise, that a take may now find a task which it could not before. */
extern void notify_workers(const text *scope);

/* For the transaction hook. */
extern void notify_undo_since(SubTransactionId aborted);
extern void notify_before_commit(void);

/* outlook.c.  What a take would find in a queue, as far as a short look can tell. */
typedef enum Outlook
{
	OUTLOOK_NOTHING,
	OUTLOOK_UNTIDY, /* too much stands in the way to tell */
	OUTLOOK_TASK
} Outlook;

/* Looks at a range of priorities, past about "limit" tasks that cannot run.  Writes nothing. */
extern Outlook outlook_of(text *queue, TimestampTz now, int min_priority, int max_priority,
						  int limit);

/* Whether an urgent task waits that this running one should make way for. */
extern bool outlook_preempts(const WorkRow *running, TimestampTz now);

#endif
