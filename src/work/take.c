/*
 * take.c
 *	  Leasing the most urgent tasks of a queue.
 *
 * A take never waits for another transaction to end, only for another's call on the same
 * key, queue or lane.  A quota or a lane is checked under a lock that is held only until the
 * lease is written, because the check also counts the leases of open transactions.
 *
 * Its work is bounded, so it can return nothing although a task waits behind a great
 * many stopped ones.  It has then removed some of those, and a later take gets further.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/counters.h"
#include "work/lane.h"
#include "work/queue.h"
#include "work/work.h"

#define NO_QUOTA (-1)

/* How many more tasks that cannot run a search reads, once it has tidied all that it may. */
#define PASS_LIMIT 10000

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
	bool has_tidied;
	MemoryContext per_task;

	/* Of the current search of the queue. */
	TimestampTz now;
	int tidied;
	int passed;
	bool lane_moved; /* the search must start again, to see a task that it has woken */
} Take;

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
	if (work->holds_lane && queue_lane_has_older(work))
	{
		work_release(entry, &(Release){.retry_in = &(Interval){0}});
		(void) lane_advance(lane_of(work), 0);
		take->tidied++;
		take->lane_moved = take->tidied < TIDY_LIMIT;
		take->passed += !take->lane_moved;
		return;
	}

	locks_take(&tag, ExclusiveLock);
	if (queue_leads_lane(work))
		hand_out(take, entry);
	locks_release(&tag, ExclusiveLock);
}

/* Hands a task out if it still fits under its key's lock.  False if SQL deleted its key. */
static bool
try_to_take(Take *take, const WorkRow *candidate)
{
	Entry entry;
	bool same_run;

	if (!store_lock_walked(candidate, 0, &entry))
		return true;
	same_run = entry.exists && entry.row.run_id != NULL &&
			   memcmp(entry.row.run_id, candidate->run_id, UUID_LEN) == 0;
	if (same_run && key_state(&entry) == KEY_QUEUED && entry.work.run_at <= entry.now &&
		entry.work.priority >= take->min_priority && entry.work.priority <= take->max_priority)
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

	if (!queue_may_run(candidate, take->now) || !try_to_take(take, candidate))
	{
		if (take->tidied < TIDY_LIMIT)
			take->tidied += tidy_task(candidate);
		else if (take->passed++ == 0)
			notify_workers(candidate->id.scope);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(take->per_task);
}

static void
search_queue(Take *take, int wanted)
{
	take->has_tidied |= tidy_lanes(take->queue, take->now, take->per_task) > 0;
	do
	{
		DueScan *scan =
			queue_due_begin(take->queue, take->now, take->min_priority, take->max_priority);
		const WorkRow *candidate;

		take->lane_moved = false;
		while (take->taken < wanted && take->passed < PASS_LIMIT && !take->lane_moved &&
			   (candidate = queue_due_next(scan)) != NULL)
			consider(take, candidate);
		queue_due_end(scan);
	} while (take->lane_moved);
	take->has_tidied |= take->tidied > 0;
}

static void
search_within_quota(Take *take)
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
	if (room > 0)
		search_queue(take, Min(room, take->max_tasks));
	locks_release(&tag, ExclusiveLock);
}

static void
search(Take *take)
{
	uint64 jumps = gaps_count_jumps();

	search_within_quota(take);

	/* Before it says that there is no task, it reads any old entries that it has jumped over. */
	if (take->taken == 0 && !take->has_tidied && gaps_count_jumps() != jumps)
	{
		gaps_forget_jumped(jumps);
		search_within_quota(take);
	}
}

/*
 * Returns false if the time is up.  A row that a take has written is closed to others until it
 * commits, so it searches only when that seems worthwhile, and never sleeps after writing.
 */
static bool
wait_for_task(Take *take, TimestampTz until)
{
	int round = 0;

	for (;;)
	{
		if (outlook_of(take->queue, GetCurrentTimestamp(), take->min_priority, take->max_priority,
					   TIDY_LIMIT) != OUTLOOK_NOTHING)
			search(take);
		if (take->taken > 0 || take->has_tidied)
			return true;
		if (IsolationUsesXactSnapshot())
			ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
					errmsg("cannot wait for a task above READ COMMITTED"),
					errdetail("This transaction's snapshot would never show a new one."),
					errhint("Pass no timeout, or use a READ COMMITTED transaction."));
		if (!clock_nap(until, &round))
			return false;
		MemoryContextReset(CurrentMemoryContext);
	}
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
	if (until == DT_NOBEGIN || !wait_for_task(&take, until))
		search(&take);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(take.per_task);
	MemoryContextDelete(per_pass);
	return (Datum) 0;
}
