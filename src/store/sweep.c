/*
 * sweep.c
 *	  Walking the tables for expired keys.
 *
 * A walk costs nothing on the write path, where an index on expiry would.  A
 * plain table is walked by pages, and a distributed one in key order.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "store/tables.h"

#define PAGES_PER_RANGE 32
#define KEYS_PER_STEP 1000

static List *
add_key(List *keys, Datum scope, Datum key)
{
	StoreKey *id = palloc(sizeof(StoreKey));

	id->scope = DatumGetTextPCopy(scope);
	id->key = DatumGetTextPCopy(key);
	return lappend(keys, id);
}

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

		keys = add_key(keys, heap_getattr(row, scope, shape, &isnull), key);
	}
	UnregisterSnapshot(snapshot);
	table_close(relation, AccessShareLock);
	return keys;
}

/* The ranges of both tables are numbered in one circle. */
static List *
step_by_pages(StoreSweep *sweep)
{
	BlockNumber range = sweep->next_range;

	sweep->next_range = (range + 1) % sweep->ranges;
	sweep->done = sweep->next_range == sweep->first_range;
	if (range < sweep->key_ranges)
		return sweep_range(TABLE_KEYS, range, sweep->ring);
	return sweep_range(TABLE_WORK, range - sweep->key_ranges, sweep->ring);
}

static void
remember(StringInfo position, const text *value)
{
	resetStringInfo(position);
	appendBinaryStringInfo(position, VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
}

static List *
step_in_key_order(StoreSweep *sweep)
{
	Oid types[] = {TEXTOID, TEXTOID, TIMESTAMPTZOID};
	Datum values[] = {CStringGetTextDatum(sweep->last_scope->data),
					  CStringGetTextDatum(sweep->last_key->data),
					  TimestampTzGetDatum(GetCurrentTimestamp())};
	char *query = psprintf("SELECT scope, key FROM idempotency.%s "
						   "WHERE (key, scope) OPERATOR(pg_catalog.>) ($2, $1) "
						   "AND expires_at OPERATOR(pg_catalog.<=) $3 ORDER BY key, scope LIMIT %d",
						   tables_name(sweep->table), KEYS_PER_STEP);
	MemoryContext caller = CurrentMemoryContext;
	List *keys = NIL;

	SPI_connect();
	if (SPI_execute_with_args(query, lengthof(types), types, values, NULL, false, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not look for expired keys");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;

		keys =
			add_key(keys, SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull),
					SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 2, &isnull));
	}
	SPI_finish();

	if (list_length(keys) == KEYS_PER_STEP)
	{
		remember(sweep->last_scope, ((StoreKey *) llast(keys))->scope);
		remember(sweep->last_key, ((StoreKey *) llast(keys))->key);
		return keys;
	}
	sweep->done = sweep->table == TABLE_WORK;
	sweep->table = TABLE_WORK;
	resetStringInfo(sweep->last_scope);
	resetStringInfo(sweep->last_key);
	return keys;
}

static BlockNumber
count_ranges(TableId table)
{
	Relation relation = tables_open(table, AccessShareLock);
	BlockNumber ranges = RelationGetNumberOfBlocks(relation) / PAGES_PER_RANGE + 1;

	table_close(relation, AccessShareLock);
	return ranges;
}

void
store_sweep_begin(StoreSweep *sweep, bool anywhere)
{
	*sweep = (StoreSweep){.key_ranges = count_ranges(TABLE_KEYS),
						  .ring = GetAccessStrategy(BAS_BULKREAD),
						  .table = TABLE_KEYS,
						  .last_scope = makeStringInfo(),
						  .last_key = makeStringInfo()};
	sweep->quick_steps = store_form() == &direct_form;
	sweep->ranges = sweep->key_ranges + count_ranges(TABLE_WORK);
	if (anywhere)
		sweep->first_range = murmurhash32((uint32) GetCurrentTimestamp()) % sweep->ranges;
	sweep->next_range = sweep->first_range;
}

List *
store_sweep_step(StoreSweep *sweep)
{
	return sweep->quick_steps ? step_by_pages(sweep) : step_in_key_order(sweep);
}
