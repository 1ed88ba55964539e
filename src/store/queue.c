/*
 * queue.c
 *	  Finding tasks by queue and by lane.
 *
 * Waiting tasks lie in three runs of one index, each by priority and age: ready
 * when written, due later, and taken (due again if the lease runs out).
 * The last two are read only when a second index shows something due in them,
 * so neither a far schedule nor running work slows a take.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/heap.h"
#include "store/queue.h"

#define MAX_SCAN_KEYS 5

/*
 * An index scan that meets every version that vacuum would keep.  Filtering
 * them ourselves shows uncommitted rows and avoids predicate locks.
 */
struct IndexWalk
{
	Relation table;
	Relation index;
	SnapshotData unvacuumed;
	Snapshot latest;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	ScanKeyData keys[MAX_SCAN_KEYS];
	WorkRow row;
};

static const char due_stages[] = {STAGE_READY, STAGE_LATER, STAGE_TAKEN};

struct DueScan
{
	TimestampTz now;
	IndexWalk *runs[lengthof(due_stages)]; /* NULL when it has no more */
	int returned;						   /* the run to move on first, or -1 */
};

/* The caller fills in the keys, and calls walk_seek. */
static IndexWalk *
walk_begin(TableId table, const char *index, int key_count)
{
	IndexWalk *walk = palloc(sizeof(IndexWalk));

	walk->table = tables_open(table, AccessShareLock);
	walk->index = tables_open_index(table, walk->table, index);
	CommandCounterIncrement();
	walk->latest = RegisterSnapshot(GetLatestSnapshot());
	InitNonVacuumableSnapshot(walk->unvacuumed, GlobalVisTestFor(walk->table));
	walk->scan = compat_index_beginscan(walk->table, walk->index, &walk->unvacuumed, key_count);
	walk->slot = table_slot_create(walk->table, NULL);
	return walk;
}

static void
walk_seek(IndexWalk *walk)
{
	index_rescan(walk->scan, walk->keys, walk->scan->numberOfKeys, NULL, 0);
}

static bool
walk_next(IndexWalk *walk)
{
	CHECK_FOR_INTERRUPTS();
	return index_getnext_slot(walk->scan, ForwardScanDirection, walk->slot);
}

static bool
walk_is_visible(IndexWalk *walk)
{
	return table_tuple_satisfies_snapshot(walk->table, walk->slot, walk->latest);
}

static bool
walk_next_visible(IndexWalk *walk)
{
	while (walk_next(walk))
		if (walk_is_visible(walk))
			return true;
	return false;
}

static TransactionId
walk_inserter(IndexWalk *walk)
{
	return HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(walk->slot, false, NULL)->t_data);
}

bool
queue_walk_is_own(IndexWalk *walk)
{
	return TransactionIdIsCurrentTransactionId(walk_inserter(walk));
}

/* Written by another transaction that was open when the walk began. */
static bool
walk_is_in_flight(IndexWalk *walk)
{
	TransactionId inserter = walk_inserter(walk);

	return TransactionIdIsNormal(inserter) && !queue_walk_is_own(walk) &&
		   XidInMVCCSnapshot(inserter, walk->latest);
}

/* Only a version that is visible, or in flight, is sure to have its toasted names still. */
static const WorkRow *
walk_row(IndexWalk *walk)
{
	row_from_tuple(TABLE_WORK, ExecFetchSlotHeapTuple(walk->slot, false, NULL),
				   RelationGetDescr(walk->table), &walk->row);
	return &walk->row;
}

const WorkRow *
queue_walk_next(IndexWalk *walk)
{
	return walk_next_visible(walk) ? walk_row(walk) : NULL;
}

void
queue_walk_end(IndexWalk *walk)
{
	ExecDropSingleTupleTableSlot(walk->slot);
	index_endscan(walk->scan);
	UnregisterSnapshot(walk->latest);
	index_close(walk->index, AccessShareLock);
	table_close(walk->table, AccessShareLock);
	pfree(walk);
}

static void
key_stage(ScanKey keys, const text *queue, char stage)
{
	heap_key_text(&keys[0], 1, queue);
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_CHAREQ, CharGetDatum(stage));
}

static void
key_lane(ScanKey keys, const StoreKey *lane)
{
	heap_key_text(&keys[0], 1, lane->scope);
	heap_key_text(&keys[1], 2, lane->key);
}

static void
key_not_after(ScanKey key, AttrNumber column, TimestampTz time)
{
	ScanKeyInit(key, column, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
				TimestampTzGetDatum(time));
}

/* Moves a run to its next due task, or ends it. */
static void
due_advance(DueScan *scan, int run)
{
	IndexWalk *walk = scan->runs[run];

	while (walk_next_visible(walk))
	{
		if (walk_row(walk)->due_at <= scan->now)
			return;
		if (due_stages[run] == STAGE_READY)
			continue;

		/* The rest of this priority is due later still. */
		walk->keys[2].sk_argument = Int32GetDatum(walk->row.priority - 1);
		walk_seek(walk);
	}
	queue_walk_end(walk);
	scan->runs[run] = NULL;
}

DueScan *
queue_due_begin(const text *queue, TimestampTz now, int min_priority, int max_priority)
{
	DueScan *scan = palloc0(sizeof(DueScan));
	IndexWalk *timers = walk_begin(TABLE_WORK, INDEX_BY_TIME, 3);

	scan->now = now;
	scan->returned = -1;
	key_not_after(&timers->keys[2], 3, now);
	for (int run = 0; run < lengthof(due_stages); run++)
	{
		bool taken = due_stages[run] == STAGE_TAKEN;
		int key_count = taken ? 5 : 4;
		IndexWalk *walk;

		if (due_stages[run] != STAGE_READY)
		{
			key_stage(timers->keys, queue, due_stages[run]);
			walk_seek(timers);
			if (!walk_next_visible(timers))
				continue;
		}
		else if (min_priority == 0 && max_priority == MAX_PRIORITY)
		{
			/* A scan tests each key on a whole page of entries, so needless ones are dear. */
			key_count = 2;
		}

		walk = scan->runs[run] = walk_begin(TABLE_WORK, INDEX_BY_PRIORITY, key_count);
		key_stage(walk->keys, queue, due_stages[run]);
		ScanKeyInit(&walk->keys[2], 3, BTLessEqualStrategyNumber, F_INT4LE,
					Int32GetDatum(max_priority));
		ScanKeyInit(&walk->keys[3], 3, BTGreaterEqualStrategyNumber, F_INT4GE,
					Int32GetDatum(min_priority));

		/* Live leases lie among the lapsed ones, and the index leaves them out. */
		if (taken)
			key_not_after(&walk->keys[4], 6, now);
		walk_seek(walk);
		due_advance(scan, run);
	}
	queue_walk_end(timers);
	return scan;
}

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
	const WorkRow *best = NULL;

	if (scan->returned >= 0)
		due_advance(scan, scan->returned);
	scan->returned = -1;
	for (int run = 0; run < lengthof(due_stages); run++)
		if (scan->runs[run] != NULL && (best == NULL || goes_before(&scan->runs[run]->row, best)))
		{
			best = &scan->runs[run]->row;
			scan->returned = run;
		}
	return best;
}

void
queue_due_end(DueScan *scan)
{
	for (int run = 0; run < lengthof(due_stages); run++)
		if (scan->runs[run] != NULL)
			queue_walk_end(scan->runs[run]);
	pfree(scan);
}

IndexWalk *
queue_walk_lane(const StoreKey *lane)
{
	IndexWalk *walk = walk_begin(TABLE_WORK, INDEX_BY_LANE, 2);

	key_lane(walk->keys, lane);
	walk_seek(walk);
	return walk;
}

IndexWalk *
queue_walk_stopped(const text *queue, TimestampTz now)
{
	IndexWalk *walk = walk_begin(TABLE_WORK, INDEX_BY_STOP, 2);

	heap_key_text(&walk->keys[0], 1, queue);
	key_not_after(&walk->keys[1], 2, now);
	walk_seek(walk);
	return walk;
}

bool
queue_leads_lane(const WorkRow *task)
{
	IndexWalk *walk = queue_walk_lane(&(StoreKey){task->queue, task->lane});
	bool leads = false;

	while (walk_next(walk))
		if (walk_is_visible(walk) || (walk_is_in_flight(walk) && walk_row(walk)->holds_lane))
		{
			leads = store_key_equal(&walk_row(walk)->id, &task->id);
			break;
		}
	queue_walk_end(walk);
	return leads;
}

static int
compare_runs(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

int
queue_count_running(const text *queue, TimestampTz now)
{
	IndexWalk *walk = walk_begin(TABLE_WORK, INDEX_BY_TIME, 3);
	StringInfoData runs;
	size_t count;

	key_stage(walk->keys, queue, STAGE_TAKEN);
	ScanKeyInit(&walk->keys[2], 3, BTGreaterStrategyNumber, F_TIMESTAMPTZ_GT,
				TimestampTzGetDatum(now));
	walk_seek(walk);
	initStringInfo(&runs);
	while (walk_next(walk))
		if (walk_is_visible(walk) || walk_is_in_flight(walk))
			appendBinaryStringInfo(&runs, (const char *) walk_row(walk)->run_id, UUID_LEN);
	queue_walk_end(walk);

	/* A lease that is being renewed has two versions. */
	qsort(runs.data, runs.len / UUID_LEN, UUID_LEN, compare_runs);
	count = qunique(runs.data, runs.len / UUID_LEN, UUID_LEN, compare_runs);
	pfree(runs.data);
	return (int) count;
}

void
queue_add_lane_check(const StoreKey *lane, bool woken)
{
	Relation table = tables_open(TABLE_LANE_CHECKS, RowExclusiveLock);
	LaneCheckRow row = {*lane, store_random_uuid(), woken};
	ItemPointerData tid;

	ItemPointerSetInvalid(&tid);
	heap_write(table, TABLE_LANE_CHECKS, &row, &tid);
	table_close(table, NoLock);
}

bool
queue_clear_lane_checks(const StoreKey *lane)
{
	Relation table = tables_open(TABLE_LANE_CHECKS, RowExclusiveLock);
	IndexWalk *walk = walk_begin(TABLE_LANE_CHECKS, INDEX_LANE_CHECKS, 2);
	bool own = false;

	key_lane(walk->keys, lane);
	walk_seek(walk);
	while (walk_next_visible(walk))
	{
		ItemPointerData tid = walk->slot->tts_tid;

		own |= queue_walk_is_own(walk);
		if (!heap_is_changing(table, &tid))
			heap_remove(table, &tid);
	}
	queue_walk_end(walk);
	table_close(table, NoLock);
	return own;
}

List *
queue_checked_lanes(const text *queue)
{
	IndexWalk *walk = walk_begin(TABLE_LANE_CHECKS, INDEX_LANE_CHECKS, 1);
	List *lanes = NIL;

	heap_key_text(&walk->keys[0], 1, queue);
	walk_seek(walk);
	while (walk_next_visible(walk))
	{
		LaneCheckRow note;

		row_from_tuple(TABLE_LANE_CHECKS, ExecFetchSlotHeapTuple(walk->slot, false, NULL),
					   RelationGetDescr(walk->table), &note);
		if (!(note.woken && queue_walk_is_own(walk)) &&
			(lanes == NIL || !store_key_equal(llast(lanes), &note.lane)))
			lanes = lappend(lanes, queue_copy_names(note.lane.scope, note.lane.key));
	}
	queue_walk_end(walk);
	return lanes;
}

StoreKey *
queue_copy_names(const text *first, const text *second)
{
	return store_key_copy(PointerGetDatum(first), PointerGetDatum(second));
}
