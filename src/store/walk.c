/*
 * walk.c
 *	  Reading tasks and lane checks in the order of an index.
 *
 * The index scan returns every version that vacuum would keep, and the walk picks among
 * them itself.  That lets it see uncommitted rows, and takes no predicate locks, which
 * under SERIALIZABLE would make all workers of a queue conflict.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "store/internal.h"
#include "store/walk.h"

struct Walk
{
	Relation table;
	Relation index;
	SnapshotData unvacuumed;
	Snapshot latest;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	WorkRow task;
	LaneCheckRow check;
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

Walk *
walk_begin(WalkIndex index, ScanKey bounds, int count)
{
	Walk *walk = palloc(sizeof(Walk));

	walk->table =
		tables_open(index == INDEX_LANE_CHECKS ? TABLE_LANE_CHECKS : TABLE_WORK, AccessShareLock);
	walk->index = tables_open_index(walk->table, index);
	CommandCounterIncrement();
	walk->latest = RegisterSnapshot(GetLatestSnapshot());
	InitNonVacuumableSnapshot(walk->unvacuumed, GlobalVisTestFor(walk->table));
	walk->scan = compat_index_beginscan(walk->table, walk->index, &walk->unvacuumed, count);
	walk->slot = table_slot_create(walk->table, NULL);
	walk_restart(walk, bounds);
	return walk;
}

void
walk_restart(Walk *walk, ScanKey bounds)
{
	index_rescan(walk->scan, bounds, walk->scan->numberOfKeys, NULL, 0);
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

/* Reads the next version that counts.  An older one's toasted names may be gone. */
static void *
read_next(Walk *walk, TableId table, void *row, bool *uncommitted)
{
	for (;;)
	{
		bool visible;

		CHECK_FOR_INTERRUPTS();
		if (!index_getnext_slot(walk->scan, ForwardScanDirection, walk->slot))
			return NULL;
		visible = table_tuple_satisfies_snapshot(walk->table, walk->slot, walk->latest);
		if (uncommitted != NULL)
			*uncommitted = !visible && is_uncommitted(walk);
		if (visible || (uncommitted != NULL && *uncommitted))
			break;
	}
	store_row_from_tuple(table, current_tuple(walk), RelationGetDescr(walk->table), 0, row);
	return row;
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

	if (!row_version_is_changing(table, &tid))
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

void
walk_add_check(const Lane *lane, bool woken)
{
	Relation table = tables_open(TABLE_LANE_CHECKS, RowExclusiveLock);
	LaneCheckRow row = {*lane, store_random_uuid(), woken};
	ItemPointerData tid;

	ItemPointerSetInvalid(&tid);
	direct_write_row(table, TABLE_LANE_CHECKS, &row, &tid);
	table_close(table, NoLock);
}
