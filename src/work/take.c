/*
 * take.c
 *	  Leasing the most urgent tasks of a queue.
 *
 * A take never waits for another transaction.  A quota or a lane is checked
 * under a lock that is held only until the lease is written, because the check
 * also counts the leases of open transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/counters.h"
#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

#define URGENT_PRIORITY 90
#define PREEMPTIBLE_BELOW 60
#define NO_QUOTA (-1)

/* A take passes this many tasks behind busy lanes before it parks any, since they will soon run. */
#define BLOCKED_BEFORE_PARKING 16

typedef struct Take
{
	FunctionCallInfo fcinfo;
	text *queue;
	const Interval *duration;
	int max_tasks;
	int min_priority;
	int max_priority;
	int max_running;

	int taken;
	MemoryContext per_task;

	/* Of the current pass over the queue. */
	TimestampTz now;
	int blocked;
	bool lane_moved; /* the pass must start again, to see a task that it has woken */
	Tidy tidy;
} Take;

bool
take_would_preempt(const WorkRow *running, TimestampTz now)
{
	DueScan *scan;
	const WorkRow *task;
	Tidy tidy;

	if (running->queue == NULL || running->priority >= PREEMPTIBLE_BELOW || !walk_is_possible() ||
		!store_scope_is_open(running->queue, false))
		return false;
	scan = queue_due_begin(running->queue, now, URGENT_PRIORITY, MAX_PRIORITY);
	do
		task = queue_due_next(scan);
	while (task != NULL && (key_work_state(task, now) != KEY_QUEUED ||
							(task->lane != NULL && !queue_leads_lane(task))));
	queue_due_end(scan);
	if (task != NULL)
		return true;
	tidy_begin(&tidy, running->queue, now);
	return tidy_stalled_lanes(&tidy, now, URGENT_PRIORITY, MAX_PRIORITY) != NIL;
}

void
take_add_result(FunctionCallInfo fcinfo, const Entry *entry)
{
	const WorkRow *work = &entry->work;

	result_set_add(fcinfo, column_pointer(entry->id.scope), column_pointer(entry->id.key),
				   column_pointer(work->request),
				   column_unless(work->queue == NULL, Int32GetDatum(work->priority)),
				   column_value(Int64GetDatum(work->fence)), column_pointer(work->run_id),
				   column_value(Int32GetDatum(work->attempt)), column_pointer(work_steps(work)));
}

static void
hand_out(Take *take, Entry *entry)
{
	counters_add(COUNTER_TAKEOVERS, entry->work.lease_until != NEVER);
	work_grant(entry, take->duration);
	work_save(entry);
	take_add_result(take->fcinfo, entry);
	take->taken++;
}

static void
take_in_lane(Take *take, Entry *entry)
{
	const WorkRow *work = &entry->work;
	LOCKTAG tag = locks_tag(SPACE_LANE_TAKE, locks_hash(work->queue, work->lane));

	/*
	 * A task whose lease ran out still holds its lane, since its worker may yet finish.  If an
	 * older task has joined the lane meanwhile, this one is released so that the older goes first.
	 */
	if (work->holds_lane && lane_has_older(work))
	{
		work_release(entry, &(Release){.retry_in = &(Interval){0}});
		lane_advance(lane_of(work));
		take->lane_moved = true;
		return;
	}

	locks_take(&tag, ExclusiveLock);
	if (queue_leads_lane(work))
		hand_out(take, entry);
	locks_release(&tag, ExclusiveLock);
}

/* Hands a task out if it is still due under its key's lock.  False if SQL deleted its key. */
static bool
try_to_take(Take *take, const WorkRow *candidate)
{
	Entry entry;
	bool same_run;

	if (!store_lock(&candidate->id, WAIT_FOREVER, LOCK_OR_SKIP, &entry))
		return true;
	same_run = entry.exists && entry.row.run_id != NULL &&
			   memcmp(entry.row.run_id, candidate->run_id, UUID_LEN) == 0;
	if (same_run && key_state(&entry) == KEY_QUEUED && entry.work.run_at <= entry.now)
	{
		if (candidate->lane != NULL)
			take_in_lane(take, &entry);
		else
			hand_out(take, &entry);
	}
	store_unlock(&entry);
	return same_run;
}

static void
consider(Take *take, const WorkRow *candidate)
{
	MemoryContext caller = MemoryContextSwitchTo(take->per_task);
	bool untidy;

	if (key_work_state(candidate, take->now) != KEY_QUEUED)
		untidy = true;
	else if (candidate->lane != NULL && !queue_leads_lane(candidate))
		untidy = ++take->blocked > BLOCKED_BEFORE_PARKING;
	else
		untidy = !try_to_take(take, candidate);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(take->per_task);
	if (untidy)
		tidy_add(&take->tidy, candidate);
}

static void
search_queue(Take *take, int wanted)
{
	ListCell *cell;

	take->blocked = 0;
	tidy_begin(&take->tidy, take->queue, take->now);
	if (wanted <= 0)
		return;
	foreach (cell,
			 tidy_stalled_lanes(&take->tidy, take->now, take->min_priority, take->max_priority))
		lane_wake(*(Lane *) lfirst(cell));

	do
	{
		DueScan *scan =
			queue_due_begin(take->queue, take->now, take->min_priority, take->max_priority);
		const WorkRow *candidate;

		take->lane_moved = false;
		while (take->taken < wanted && !take->lane_moved &&
			   (candidate = queue_due_next(scan)) != NULL)
			consider(take, candidate);
		queue_due_end(scan);
	} while (take->lane_moved);
}

static void
run_pass(Take *take)
{
	LOCKTAG tag;
	int room;

	if (take->max_running == NO_QUOTA)
	{
		take->now = GetCurrentTimestamp();
		search_queue(take, take->max_tasks);
		return;
	}

	tag = locks_tag(SPACE_QUOTA, locks_hash(take->queue, take->queue));
	locks_take(&tag, ExclusiveLock);
	take->now = GetCurrentTimestamp();
	room = take->max_running - queue_count_running(take->queue, take->now);
	search_queue(take, Min(room, take->max_tasks));
	locks_release(&tag, ExclusiveLock);
}

static TimestampTz
arg_until(FunctionCallInfo fcinfo, int n)
{
	const Interval *timeout = arg_interval(fcinfo, n);

	if (timeout == NULL || span_length(timeout) == 0)
		return DT_NOBEGIN;
	span_require_not_negative(timeout, "timeout");
	return span_after(GetCurrentTimestamp(), timeout);
}

SQL_ENTRY_POINT(idempotency_take);

Datum
idempotency_take(PG_FUNCTION_ARGS)
{
	Take take = {.fcinfo = fcinfo};
	TimestampTz until = arg_until(fcinfo, 3);
	MemoryContext per_pass =
		AllocSetContextCreate(CurrentMemoryContext, "take pass", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	int round = 0;

	take.queue = key_arg_name(fcinfo, 0, "queue", MAX_SCOPE_BYTES);
	take.duration = arg_duration(fcinfo, 1, "duration");
	take.max_tasks = arg_int_between(fcinfo, 2, "max_tasks", 1, 1, PG_INT32_MAX);
	take.min_priority = arg_int_between(fcinfo, 4, "min_priority", 0, 0, MAX_PRIORITY);
	take.max_priority =
		arg_int_between(fcinfo, 5, "max_priority", MAX_PRIORITY, take.min_priority, MAX_PRIORITY);
	take.max_running = arg_int_between(fcinfo, 6, "max_running", NO_QUOTA, 0, PG_INT32_MAX);
	store_require_writable(NULL);
	store_require_scope(take.queue, true);
	walk_require_possible("take");
	result_set_begin(fcinfo);

	take.per_task =
		AllocSetContextCreate(CurrentMemoryContext, "take task", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(per_pass);
	for (run_pass(&take); take.taken == 0 && until != DT_NOBEGIN; run_pass(&take))
	{
		if (IsolationUsesXactSnapshot())
			ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
					errmsg("cannot wait for a task above READ COMMITTED"),
					errdetail("This transaction's snapshot would never show a new one."),
					errhint("Pass no timeout, or use a READ COMMITTED transaction."));
		if (!clock_nap(until, &round))
			break;
		MemoryContextReset(per_pass);
	}

	tidy_finish(&take.tidy, take.per_task);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(take.per_task);
	MemoryContextDelete(per_pass);
	return (Datum) 0;
}
