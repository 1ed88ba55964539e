/*
 * queue.c
 *	  Which task is next, in a queue and in a lane.
 *
 * The tasks that take can hand out lie in one index, as three lists that are each in order
 * of priority, first due time and submission: those that were due when written, those that
 * are due later, and those that were taken, which are due again if their lease runs out.
 * A scan merges the three.  It reads the last two only if a second index, by time, shows
 * something due in them, so neither a far schedule nor running work slows a take.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/fmgroids.h"

#include "keys/keys.h"
#include "work/queue.h"

/* A parked task behind more uncommitted ones waits for them, or every take would read them all. */
#define MAX_UNCOMMITTED_AHEAD 100

static const char due_stages[] = {STAGE_READY, STAGE_LATER, STAGE_TAKEN};

typedef struct StageList
{
	Walk *walk;			 /* NULL if the list had nothing due */
	const WorkRow *task; /* its next due task, or NULL */
	ScanKeyData bounds[MAX_BOUNDS];
} StageList;

struct DueScan
{
	TimestampTz now;
	StageList lists[lengthof(due_stages)];
	StageList *returned; /* the list whose task was returned last, which must move on first */
};

static void
bound_stage(ScanKey bounds, const text *queue, char stage)
{
	bound_text_equal(&bounds[0], 1, queue);
	ScanKeyInit(&bounds[1], 2, BTEqualStrategyNumber, F_CHAREQ, CharGetDatum(stage));
}

static void
bound_not_after(ScanKey bound, AttrNumber column, TimestampTz time)
{
	ScanKeyInit(bound, column, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(time));
}

/* Moves a list to its next due task. */
static void
advance(StageList *list, TimestampTz now)
{
	while ((list->task = walk_next(list->walk)) != NULL && list->task->due_at > now)
		if (list->task->stage != STAGE_READY)
		{
			/* The rest of this priority is due later still, so skip to the next priority. */
			list->bounds[2].sk_argument = Int32GetDatum(list->task->priority - 1);
			walk_restart(list->walk, list->bounds);
		}
}

static void
begin_stage(StageList *list, const text *queue, char stage, TimestampTz now, int min_priority,
			int max_priority)
{
	int count = 4;

	bound_stage(list->bounds, queue, stage);
	ScanKeyInit(&list->bounds[2], 3, BTLessEqualStrategyNumber, F_INT4LE,
				Int32GetDatum(max_priority));
	ScanKeyInit(&list->bounds[3], 3, BTGreaterEqualStrategyNumber, F_INT4GE,
				Int32GetDatum(min_priority));

	/* Live leases lie among those that ran out, and the index can pass over them by itself. */
	if (stage == STAGE_TAKEN)
		bound_not_after(&list->bounds[count++], 6, now);

	/* A scan tests each bound on a whole page of entries, so needless ones are dear. */
	if (stage == STAGE_READY && min_priority == 0 && max_priority == MAX_PRIORITY)
		count = 2;
	list->walk = walk_begin(INDEX_BY_PRIORITY, list->bounds, count);
	advance(list, now);
}

DueScan *
queue_due_begin(const text *queue, TimestampTz now, int min_priority, int max_priority)
{
	DueScan *scan = palloc0(sizeof(DueScan));
	Walk *by_time = NULL;

	scan->now = now;
	for (size_t i = 0; i < lengthof(due_stages); i++)
	{
		if (due_stages[i] != STAGE_READY)
		{
			ScanKeyData bounds[3];

			bound_stage(bounds, queue, due_stages[i]);
			bound_not_after(&bounds[2], 3, now);
			if (by_time == NULL)
				by_time = walk_begin(INDEX_BY_TIME, bounds, lengthof(bounds));
			else
				walk_restart(by_time, bounds);
			if (!walk_may_have_next(by_time))
				continue;
		}
		begin_stage(&scan->lists[i], queue, due_stages[i], now, min_priority, max_priority);
	}
	walk_end(by_time);
	return scan;
}

/* The order of a queue.  The index _work_by_priority must agree with it. */
static bool
goes_before(const WorkRow *a, const WorkRow *b)
{
	if (a->priority != b->priority)
		return a->priority > b->priority;
	if (a->first_due != b->first_due)
		return a->first_due < b->first_due;
	return a->submitted_at < b->submitted_at;
}

const WorkRow *
queue_due_next(DueScan *scan)
{
	StageList *best = NULL;

	if (scan->returned != NULL)
		advance(scan->returned, scan->now);
	for (StageList *list = scan->lists; list < scan->lists + lengthof(due_stages); list++)
		if (list->task != NULL && (best == NULL || goes_before(list->task, best->task)))
			best = list;
	scan->returned = best;
	return best != NULL ? best->task : NULL;
}

void
queue_due_end(DueScan *scan)
{
	for (size_t i = 0; i < lengthof(due_stages); i++)
		if (scan->lists[i].walk != NULL)
			walk_end(scan->lists[i].walk);
	pfree(scan);
}

Walk *
queue_walk_lane(Lane lane)
{
	ScanKeyData bounds[2];

	bound_text_equal(&bounds[0], 1, lane.queue);
	bound_text_equal(&bounds[1], 2, lane.name);
	return walk_begin(INDEX_BY_LANE, bounds, lengthof(bounds));
}

const WorkRow *
queue_next_in_lane(Walk *walk)
{
	for (int passed = 0; passed <= MAX_UNCOMMITTED_AHEAD; passed++)
	{
		bool uncommitted;
		const WorkRow *task = walk_next_or_uncommitted(walk, &uncommitted);

		if (task == NULL || !uncommitted)
			return task;
	}
	return NULL;
}

Walk *
queue_walk_stopped(const text *queue, TimestampTz now)
{
	ScanKeyData bounds[2];

	bound_text_equal(&bounds[0], 1, queue);
	bound_not_after(&bounds[1], 2, now);
	return walk_begin(INDEX_BY_STOP, bounds, lengthof(bounds));
}

bool
queue_leads_lane(const WorkRow *task)
{
	Walk *walk = queue_walk_lane(lane_of(task));
	const WorkRow *first;
	bool uncommitted;
	bool leads;

	/* An uncommitted submit is not in the lane yet, but an uncommitted take already holds it. */
	do
		first = walk_next_or_uncommitted(walk, &uncommitted);
	while (first != NULL && uncommitted && !first->holds_lane);
	leads = first != NULL && key_id_equal(&first->id, &task->id);
	walk_end(walk);
	return leads;
}

bool
queue_may_run(const WorkRow *task, TimestampTz now)
{
	return key_work_state(task, now) == KEY_QUEUED &&
		   (task->lane == NULL || queue_leads_lane(task));
}

bool
queue_lane_has_older(const WorkRow *taken)
{
	Walk *walk = queue_walk_lane(lane_of(taken));
	const WorkRow *other;
	bool older;

	do
		other = walk_next(walk);
	while (other != NULL && other->holds_lane);
	older = other != NULL && other->submitted_at < taken->submitted_at;
	walk_end(walk);
	return older;
}

bool
queue_lane_has_other_worker(const WorkRow *task, TimestampTz now)
{
	Walk *walk = queue_walk_lane(lane_of(task));
	const WorkRow *other;
	bool uncommitted;
	bool found = false;

	while (!found && (other = walk_next_or_uncommitted(walk, &uncommitted)) != NULL &&
		   other->holds_lane)
	{
		KeyState state = key_work_state(other, now);

		found =
			!key_id_equal(&other->id, &task->id) &&
			(state == KEY_RUNNING || state == KEY_QUEUED || uncommitted || walk_is_changing(walk));
	}
	walk_end(walk);
	return found;
}

static int
compare_run_ids(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

int
queue_count_running(const text *queue, TimestampTz now)
{
	ScanKeyData bounds[3];
	Walk *walk;
	const WorkRow *task;
	bool uncommitted;
	StringInfoData ids;
	size_t count;

	bound_stage(bounds, queue, STAGE_TAKEN);
	ScanKeyInit(&bounds[2], 3, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT, TimestampTzGetDatum(now));
	walk = walk_begin(INDEX_BY_TIME, bounds, lengthof(bounds));
	initStringInfo(&ids);
	while ((task = walk_next_or_uncommitted(walk, &uncommitted)) != NULL)
		appendBinaryStringInfo(&ids, (const char *) task->run_id, UUID_LEN);
	walk_end(walk);

	/* A lease that is being renewed has two versions, which count once. */
	qsort(ids.data, ids.len / UUID_LEN, UUID_LEN, compare_run_ids);
	count = qunique(ids.data, ids.len / UUID_LEN, UUID_LEN, compare_run_ids);
	pfree(ids.data);
	return (int) count;
}
