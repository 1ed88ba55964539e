/*
 * walk.c
 *	  Reading tasks and lane checks in the order of an index.
 *
 * The index scan returns every version that vacuum would keep, and the walk picks among
 * them itself.  That lets it see uncommitted rows, and takes no predicate locks, which
 * under SERIALIZABLE would make all workers of a queue conflict.
 *
 * In a transaction that has changed many tasks, a walk also finds and jumps over the stretches of
 * dead entries that this has left.  gaps.c remembers them.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "store/gaps.h"
#include "store/internal.h"
#include "store/walk.h"

/* The dead entries that a walk has passed since its last live one. */
typedef struct Stretch
{
	int length; /* from the first that this transaction deleted */
	IndexPlace from;
	IndexPlace end;
	bool follows_live;
} Stretch;

struct Walk
{
	WalkIndex id;
	Relation table;
	Relation index;
	SnapshotData unvacuumed;
	Snapshot latest;
	ScanKeyData bounds[MAX_BOUNDS];
	int bound_count;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	WorkRow task;
	LaneCheckRow check;

	bool minds_gaps;
	Stretch stretch;
	IndexPlace target; /* of the last jump */
	int scans_to_go;   /* to read all that lies after the target */
};

bool
walk_is_possible(void)
{
	store_check_keys();
	return !citus_keys_are_distributed();
}

void
walk_require_possible(const char *function)
{
	store_check_keys();
	citus_refuse_tasks(function);
}

static void
start_scan(Walk *walk, ScanKey keys, int count)
{
	if (walk->scan == NULL || walk->scan->numberOfKeys != count)
	{
		if (walk->scan != NULL)
			index_endscan(walk->scan);
		walk->scan = compat_index_beginscan(walk->table, walk->index, &walk->unvacuumed, count);
	}
	index_rescan(walk->scan, keys, count, NULL, 0);
}

Walk *
walk_begin(WalkIndex index, ScanKey bounds, int count)
{
	Walk *walk = palloc(sizeof(Walk));

	Assert(count <= MAX_BOUNDS);
	walk->id = index;
	walk->table =
		tables_open(index == INDEX_LANE_CHECKS ? TABLE_LANE_CHECKS : TABLE_WORK, AccessShareLock);
	walk->index = tables_open_index(walk->table, index);
	CommandCounterIncrement();
	walk->latest = RegisterSnapshot(GetLatestSnapshot());
	InitNonVacuumableSnapshot(walk->unvacuumed, GlobalVisTestFor(walk->table));
	walk->bound_count = count;
	walk->scan = NULL;
	walk->slot = table_slot_create(walk->table, NULL);
	walk->minds_gaps = index != INDEX_LANE_CHECKS && gaps_are_likely();
	walk_restart(walk, bounds);
	return walk;
}

void
walk_restart(Walk *walk, ScanKey bounds)
{
	memcpy(walk->bounds, bounds, walk->bound_count * sizeof(ScanKeyData));
	walk->stretch.length = 0;
	walk->stretch.follows_live = false;
	walk->scans_to_go = 0;
	start_scan(walk, bounds, walk->bound_count);
}

static int
compare_bounds(const void *a, const void *b)
{
	return ((const ScanKeyData *) a)->sk_attno - ((const ScanKeyData *) b)->sk_attno;
}

/*
 * A B-tree cannot start at a row of mixed ascending and descending columns.  So what lies from
 * the target (a, b, c) on takes three scans: (= a, = b, from c), (= a, after b) and (after a).
 */
static void
scan_on_from_target(Walk *walk)
{
	const IndexPlace *target = &walk->target;
	int last = --walk->scans_to_go;
	ScanKeyData keys[MAX_BOUNDS + MAX_ORDER_COLUMNS];
	int count = walk->bound_count;

	memcpy(keys, walk->bounds, count * sizeof(ScanKeyData));
	for (int i = 0; i <= last; i++)
	{
		int column = target->first_column + i - 1;
		bool descending = (walk->index->rd_indoption[column] & INDOPTION_DESC) != 0;
		Oid type = walk->index->rd_opcintype[column];
		StrategyNumber strategy = i < last					 ? BTEqualStrategyNumber
								  : i == target->columns - 1 ? BTGreaterEqualStrategyNumber
								  : descending				 ? BTLessStrategyNumber
															 : BTGreaterStrategyNumber;
		Oid compare = get_opfamily_member(walk->index->rd_opfamily[column], type, type, strategy);

		ScanKeyInit(&keys[count++], column + 1, strategy, get_opcode(compare),
					descending ? Int32GetDatum(-target->order[i])
							   : Int64GetDatum(target->order[i]));
	}
	qsort(keys, count, sizeof(ScanKeyData), compare_bounds);
	start_scan(walk, keys, count);
}

static bool
next_entry(Walk *walk)
{
	CHECK_FOR_INTERRUPTS();
	while (!index_getnext_slot(walk->scan, ForwardScanDirection, walk->slot))
	{
		if (walk->scans_to_go == 0)
			return false;
		scan_on_from_target(walk);
	}
	return true;
}

static HeapTuple
current_tuple(Walk *walk)
{
	return ExecFetchSlotHeapTuple(walk->slot, false, NULL);
}

bool
walk_is_own(Walk *walk)
{
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(current_tuple(walk)->t_data));
}

/* Whether it was written by another transaction that was open when the walk began. */
static bool
is_uncommitted(Walk *walk)
{
	TransactionId inserter = HeapTupleHeaderGetXmin(current_tuple(walk)->t_data);

	return TransactionIdIsNormal(inserter) && !walk_is_own(walk) &&
		   XidInMVCCSnapshot(inserter, walk->latest);
}

static bool
is_visible(Walk *walk)
{
	return table_tuple_satisfies_snapshot(walk->table, walk->slot, walk->latest);
}

static bool
current_place(Walk *walk, IndexPlace *place)
{
	store_row_from_tuple(TABLE_WORK, current_tuple(walk), RelationGetDescr(walk->table), 0,
						 &walk->task);
	return place_of(walk->id, &walk->task, place);
}

static void
end_stretch(Walk *walk)
{
	if (walk->stretch.length >= SHORTEST_GAP)
		gaps_add(&walk->stretch.from, &walk->stretch.end);
	walk->stretch.length = 0;
}

/* A live entry can have the same place as dead ones on either side, and must stay out of a gap. */
static void
meet_live_entry(Walk *walk)
{
	Stretch *stretch = &walk->stretch;
	IndexPlace place;

	if (stretch->length >= SHORTEST_GAP && current_place(walk, &place) &&
		place.list == stretch->end.list && place_compare(&place, &stretch->end) < 0)
		stretch->end = place;
	end_stretch(walk);
	stretch->follows_live = true;
}

static void
meet_dead_entry(Walk *walk)
{
	HeapTupleHeader header = current_tuple(walk)->t_data;
	Stretch *stretch = &walk->stretch;
	IndexPlace place;

	/* A row that another transaction deleted is not read, since its toasted names may be gone. */
	if ((header->t_infomask & HEAP_XMAX_IS_MULTI) ||
		!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(header)) ||
		!current_place(walk, &place))
	{
		stretch->length += stretch->length > 0;
		return;
	}

	if (stretch->length > 0 && place.list != stretch->from.list)
		end_stretch(walk);
	if (stretch->length++ == 0)
		stretch->from = stretch->follows_live ? place_after(place) : place;
	stretch->end = place_after(place);

	if (gaps_find(&place, &walk->target))
	{
		stretch->length += SHORTEST_GAP;
		stretch->end = walk->target;
		walk->scans_to_go = walk->target.columns;
		scan_on_from_target(walk);
	}
}

/* Reads the next version that counts.  An older one's toasted names may be gone. */
static void *
read_next(Walk *walk, TableId table, void *row, bool *uncommitted)
{
	while (next_entry(walk))
	{
		bool visible = is_visible(walk);
		bool live = visible || is_uncommitted(walk);

		if (walk->minds_gaps && live)
			meet_live_entry(walk);
		else if (walk->minds_gaps)
			meet_dead_entry(walk);
		if (uncommitted != NULL ? live : visible)
		{
			if (uncommitted != NULL)
				*uncommitted = !visible;
			store_row_from_tuple(table, current_tuple(walk), RelationGetDescr(walk->table), 0, row);
			walk->task.address = walk->slot->tts_tid;
			return row;
		}
	}
	end_stretch(walk);
	return NULL;
}

bool
walk_may_have_next(Walk *walk)
{
	for (int passed = 0; next_entry(walk); passed++)
		if (passed == SHORTEST_GAP || is_visible(walk))
			return true;
	return false;
}

bool
walk_is_changing(Walk *walk)
{
	return row_version_is_changing(walk->table, &walk->slot->tts_tid);
}

const WorkRow *
walk_next(Walk *walk)
{
	return read_next(walk, TABLE_WORK, &walk->task, NULL);
}

const WorkRow *
walk_next_or_uncommitted(Walk *walk, bool *uncommitted)
{
	return read_next(walk, TABLE_WORK, &walk->task, uncommitted);
}

const LaneCheckRow *
walk_next_check(Walk *walk)
{
	return read_next(walk, TABLE_LANE_CHECKS, &walk->check, NULL);
}

void
walk_remove_check(Walk *walk)
{
	Relation table = tables_open(TABLE_LANE_CHECKS, RowExclusiveLock);
	ItemPointerData tid = walk->slot->tts_tid;

	direct_remove_row(table, &tid);
	table_close(table, NoLock);
}

void
walk_end(Walk *walk)
{
	ExecDropSingleTupleTableSlot(walk->slot);
	index_endscan(walk->scan);
	UnregisterSnapshot(walk->latest);
	index_close(walk->index, AccessShareLock);
	table_close(walk->table, AccessShareLock);
	pfree(walk);
}
