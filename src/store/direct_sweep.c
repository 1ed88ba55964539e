/*
 * direct_sweep.c
 *	  Finding expired and spent keys in the pages of a plain table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "store/internal.h"

/* A table of 0.1.0 has no spent_at, and then "column" is negative. */
static bool
has_passed(HeapTuple row, TupleDesc shape, int column, TimestampTz now)
{
	bool isnull = true;
	Datum time = column > 0 ? heap_getattr(row, column, shape, &isnull) : 0;

	return !isnull && DatumGetTimestampTz(time) <= now;
}

/*
 * Reads one page.  A table scan for each step would get a new ring of buffers each time,
 * and together they would push everything else out of the cache.  The sweep has one ring.
 */
static List *
add_expired_rows(List *rows, Relation relation, BlockNumber block, Snapshot snapshot,
				 BufferAccessStrategy ring)
{
	TupleDesc shape = RelationGetDescr(relation);
	int expires_at = SPI_fnumber(shape, "expires_at");
	int spent_at = SPI_fnumber(shape, "spent_at");
	TimestampTz now = GetCurrentTimestamp();
	Buffer buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_NORMAL, ring);
	Page page = BufferGetPage(buffer);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (int offset = FirstOffsetNumber; offset <= (int) PageGetMaxOffsetNumber(page); offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleData row = {.t_tableOid = RelationGetRelid(relation)};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		row.t_len = ItemIdGetLength(item);
		ItemPointerSet(&row.t_self, block, offset);
		if ((has_passed(&row, shape, expires_at, now) || has_passed(&row, shape, spent_at, now)) &&
			HeapTupleSatisfiesVisibility(&row, snapshot, buffer))
			rows = lappend(rows, heap_copytuple(&row));
	}
	UnlockReleaseBuffer(buffer);
	return rows;
}

List *
direct_find_expired(TableId table, BlockNumber first, BlockNumber end, StoreSweep *sweep)
{
	Relation relation = tables_open(table, AccessShareLock);
	TupleDesc shape = RelationGetDescr(relation);
	int scope = SPI_fnumber(shape, "scope");
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	BlockNumber size = RelationGetNumberOfBlocks(relation);
	List *rows = NIL;
	List *keys = NIL;

	/* Vacuum may have shortened the table since the sweep began. */
	for (BlockNumber block = first; block < Min(size, end); block++)
		rows = add_expired_rows(rows, relation, block, snapshot, sweep->ring);
	for (int i = 0; i < list_length(rows); i++)
	{
		HeapTuple row = list_nth(rows, i);
		bool isnull;
		Datum key = heap_getattr(row, scope + 1, shape, &isnull);

		keys = lappend(keys, key_id_copy(heap_getattr(row, scope, shape, &isnull), key));
	}
	UnregisterSnapshot(snapshot);
	table_close(relation, AccessShareLock);
	return keys;
}
