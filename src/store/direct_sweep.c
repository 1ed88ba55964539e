/*
 * direct_sweep.c
 *	  Finding expired keys in the pages of a plain table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "store/internal.h"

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
