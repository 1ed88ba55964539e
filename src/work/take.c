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
#include "store/locks.h"
#include "store/queue.h"
#include "work/lane.h"
#include "work/work.h"

#define URGENT_PRIORITY 90
#define PREEMPTIBLE_BELOW 60
#define NO_QUOTA (-1)

/* Tasks this near the front will soon run, and are not worth parking. */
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
	bool lane_moved;
	List *untidy;
} Take;

bool
take_preempts(const WorkRow *holder, TimestampTz now)
{
	DueScan *scan;
	const WorkRow *task;

	if (holder->queue == NULL || holder->priority >= PREEMPTIBLE_BELOW || store_is_distributed())
		return false;
	scan = queue_due_begin(holder->queue, now, URGENT_PRIORITY, 100);
	do
		task = queue_due_next(scan);
	while (task != NULL && (key_work_state(task, now) != KEY_QUEUED ||
							(task->lane != NULL && !queue_leads_lane(task))));
	queue_due_end(scan);
	return task != NULL;
}

static void
hand_out(Take *take, Entry *entry)
{
	const WorkRow *work = &entry->work;

	counters_add(COUNTER_TAKEOVERS, work->lease_until != NEVER);
	work_grant(entry, take->duration);
	work_save(entry);
	result_set_add(take->fcinfo, (NullableDatum[]){
									 column_pointer(entry->id.scope),
									 column_pointer(entry->id.key),
									 column_pointer(work->request),
									 column_value(Int32GetDatum(work->priority)),
									 column_value(Int64GetDatum(work->fence)),
									 column_pointer(work->run_id),
									 column_value(Int32GetDatum(work->attempt)),
									 column_pointer(work_steps(work)),
								 });
	take->taken++;
}

static void
try_to_take(Take *take, const WorkRow *lead)
{
	Entry entry;
	const WorkRow *work = &entry.work;

	if (!store_lock(&lead->id, WAIT_FOREVER, LOCK_OR_SKIP, &entry))
		return;
	if (!entry.has_work)
		(void) work_settle(&entry);
	else if (memcmp(work->run_id, lead->run_id, UUID_LEN) == 0 && key_state(&entry) == KEY_QUEUED &&
			 work->run_at <= entry.now)
	{
		if (work->lane == NULL)
			hand_out(take, &entry);
		else
		{
			LOCKTAG tag = locks_tag(SPACE_LANE_TAKE, &(StoreKey){work->queue, work->lane});

			locks_take(&tag, ExclusiveLock);
			if (queue_leads_lane(work))
				hand_out(take, &entry);
			locks_release(&tag, ExclusiveLock);
		}
	}
	store_unlock(&entry);
}

/* Gets a task that cannot run out of the index.  True if that let its lane move on. */
static bool
tidy(const StoreKey *id)
{
	Entry entry;
	bool in_lane;

	if (!store_lock(id, WAIT_FOREVER, LOCK_OR_SKIP, &entry))
		return false;
	in_lane = entry.has_work && entry.work.lane != NULL && entry.work.stage != STAGE_FAILED;
	if (!work_settle(&entry))
	{
		if (key_state(&entry) == KEY_QUEUED && lane_may_park(&entry.work))
			work_save_parked(&entry);
	}
	else if (in_lane)
	{
		lane_unlock_task(&entry);
		return true;
	}
	store_unlock(&entry);
	return false;
}

/* A write now would keep the task looking unsettled for as long as this take sleeps. */
static void
tidy_later(Take *take, const StoreKey *id)
{
	StoreKey *copy = palloc(sizeof(StoreKey));

	copy->scope = DatumGetTextPCopy(PointerGetDatum(id->scope));
	copy->key = DatumGetTextPCopy(PointerGetDatum(id->key));
	take->untidy = lappend(take->untidy, copy);
}

/* False when the pass must start again, to see a task that it has woken. */
static bool
consider(Take *take, const WorkRow *lead)
{
	KeyState state = key_work_state(lead, take->now);
	MemoryContext caller;
	bool untidy = false;

	if (state == KEY_QUEUED && take->lane_moved)
		return false;

	caller = MemoryContextSwitchTo(take->per_task);
	if (state == KEY_QUEUED && (lead->lane == NULL || queue_leads_lane(lead)))
		try_to_take(take, lead);
	else if (state == KEY_QUEUED)
		untidy = ++take->blocked > BLOCKED_BEFORE_PARKING;
	else if (lead->lane != NULL && state != KEY_UNKNOWN)
		take->lane_moved |= tidy(&lead->id);
	else
		untidy = true;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(take->per_task);

	if (untidy)
		tidy_later(take, &lead->id);
	return true;
}

static void
walk_queue(Take *take, int wanted)
{
	do
	{
		DueScan *scan =
			queue_due_begin(take->queue, take->now, take->min_priority, take->max_priority);
		const WorkRow *lead;

		take->blocked = 0;
		take->lane_moved = false;
		take->untidy = NIL;
		while (take->taken < wanted && (lead = queue_due_next(scan)) != NULL)
			if (!consider(take, lead))
				break;
		queue_due_end(scan);
	} while (take->lane_moved);
}

static void
run_pass(Take *take)
{
	LOCKTAG tag;
	int room;

	take->untidy = NIL;
	lane_run_checks(take->queue);
	if (take->max_running == NO_QUOTA)
	{
		take->now = GetCurrentTimestamp();
		walk_queue(take, take->max_tasks);
		return;
	}

	tag = locks_tag(SPACE_QUOTA, &(StoreKey){take->queue, take->queue});
	locks_take(&tag, ExclusiveLock);
	take->now = GetCurrentTimestamp();
	room = take->max_running - queue_count_running(take->queue, take->now);
	walk_queue(take, Min(room, take->max_tasks));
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

PG_FUNCTION_INFO_V1(idempotency_take);

Datum
idempotency_take(PG_FUNCTION_ARGS)
{
	Take take = {.fcinfo = fcinfo};
	TimestampTz until = arg_until(fcinfo, 3);
	MemoryContext per_pass =
		AllocSetContextCreate(CurrentMemoryContext, "take pass", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ListCell *cell;
	int round = 0;

	take.queue = key_arg_name(fcinfo, 0, "queue", MAX_SCOPE_BYTES);
	take.duration = arg_duration(fcinfo, 1, "duration");
	take.max_tasks = arg_int_between(fcinfo, 2, "max_tasks", 1, 1, PG_INT32_MAX);
	take.min_priority = arg_int_between(fcinfo, 4, "min_priority", 0, 0, 100);
	take.max_priority = arg_int_between(fcinfo, 5, "max_priority", 100, take.min_priority, 100);
	take.max_running = arg_int_between(fcinfo, 6, "max_running", NO_QUOTA, 0, PG_INT32_MAX);
	store_require_writable(NULL);
	store_require_local("take", TASKS_ARE_LOCAL_HINT);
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

	MemoryContextSwitchTo(take.per_task);
	foreach (cell, take.untidy)
	{
		CHECK_FOR_INTERRUPTS();
		(void) tidy(lfirst(cell));
		MemoryContextReset(take.per_task);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(take.per_task);
	MemoryContextDelete(per_pass);
	return (Datum) 0;
}
