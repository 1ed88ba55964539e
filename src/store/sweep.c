/*
 * sweep.c
 *	  Walking the tables for expired keys.
 *
 * A walk costs nothing on the write path, where an index on expiry would.  A
 * distributed table is walked by pages too, in routed_sweep.c.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "store/tables.h"

#define PAGES_PER_RANGE 32

/*
 * A table scan would have a ring of buffers to itself, and so many short ones
 * would push everything else out of the cache.  The sweep keeps one throughout.
 */
static List *
add_expired_rows(List *rows, Relation relation, BlockNumber block, Snapshot snapshot,
				 BufferAccessStrategy ring)
{
	TupleDesc shape = RelationGetDescr(relation);
	int expires_at = SPI_fnumber(shape, "expires_at");
	TimestampTz now = GetCurrentTimestamp();
	Buffer buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_NORMAL, ring);
	Page page = BufferGetPage(buffer);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (int offset = FirstOffsetNumber; offset <= (int) PageGetMaxOffsetNumber(page); offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleData row = {.t_tableOid = RelationGetRelid(relation)};
		Datum expiry;
		bool isnull;

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		row.t_len = ItemIdGetLength(item);
		ItemPointerSet(&row.t_self, block, offset);
		expiry = heap_getattr(&row, expires_at, shape, &isnull);
		if (!isnull && DatumGetTimestampTz(expiry) <= now &&
			HeapTupleSatisfiesVisibility(&row, snapshot, buffer))
			rows = lappend(rows, heap_copytuple(&row));
	}
	UnlockReleaseBuffer(buffer);
	return rows;
}

static List *
sweep_range(TableId table, BlockNumber range, BufferAccessStrategy ring)
{
	Relation relation = tables_open(table, AccessShareLock);
	TupleDesc shape = RelationGetDescr(relation);
	int scope = SPI_fnumber(shape, "scope");
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	BlockNumber first = range * PAGES_PER_RANGE;
	BlockNumber size = RelationGetNumberOfBlocks(relation);
	List *rows = NIL;
	List *keys = NIL;

	/* Vacuum may have shortened the table since the sweep began. */
	for (BlockNumber block = first; block < size && block - first < PAGES_PER_RANGE; block++)
		rows = add_expired_rows(rows, relation, block, snapshot, ring);
	for (int i = 0; i < list_length(rows); i++)
	{
		HeapTuple row = list_nth(rows, i);
		bool isnull;
		Datum key = heap_getattr(row, scope + 1, shape, &isnull);

		keys = lappend(keys, store_key_copy(heap_getattr(row, scope, shape, &isnull), key));
	}
	UnregisterSnapshot(snapshot);
	table_close(relation, AccessShareLock);
	return keys;
}

static BlockNumber
count_ranges(TableId table)
{
	Relation relation = tables_open(table, AccessShareLock);
	BlockNumber pages =
		store_is_distributed() ? routed_count_pages(table) : RelationGetNumberOfBlocks(relation);

	table_close(relation, AccessShareLock);
	return pages / PAGES_PER_RANGE + 1;
}

void
store_sweep_begin(StoreSweep *sweep, bool anywhere)
{
	*sweep = (StoreSweep){.key_ranges = count_ranges(TABLE_KEYS),
						  .ring = GetAccessStrategy(BAS_BULKREAD)};
	sweep->ranges = sweep->key_ranges + count_ranges(TABLE_WORK);
	if (anywhere)
		sweep->first_range = murmurhash32((uint32) GetCurrentTimestamp()) % sweep->ranges;
	sweep->next_range = sweep->first_range;
}

/* The ranges of both tables are numbered in one circle. */
List *
store_sweep_step(StoreSweep *sweep)
{
	Relation keys = tables_open(TABLE_KEYS, AccessShareLock);
	TableId table = sweep->next_range < sweep->key_ranges ? TABLE_KEYS : TABLE_WORK;
	BlockNumber range = sweep->next_range - (table == TABLE_KEYS ? 0 : sweep->key_ranges);
	List *found;

	sweep->next_range = (sweep->next_range + 1) % sweep->ranges;
	sweep->done = sweep->next_range == sweep->first_range;
	sweep->groups = NIL;
	if (store_form() == &direct_form)
		found = sweep_range(table, range, sweep->ring);
	else
		found = routed_find_expired(table, range * PAGES_PER_RANGE, (range + 1) * PAGES_PER_RANGE,
									&sweep->groups);
	table_close(keys, AccessShareLock);
	return found;
}
