/*
 * sweep.c
 *	  Walking the tables for expired keys.
 *
 * A walk costs nothing on the write path, where an index on expiry would.  A
 * plain table is walked by pages, and a distributed one in key order.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "store/tables.h"

#define PAGES_PER_STEP 32
#define KEYS_PER_STEP 1000

static List *
add_key(List *keys, Datum scope, Datum key)
{
	StoreKey *id = palloc(sizeof(StoreKey));

	id->scope = DatumGetTextPCopy(scope);
	id->key = DatumGetTextPCopy(key);
	return lappend(keys, id);
}

static List *
sweep_pages(Relation relation, StoreSweep *sweep, bool *finished)
{
	TupleDesc shape = RelationGetDescr(relation);
	int expires_at = SPI_fnumber(shape, "expires_at");
	int scope = SPI_fnumber(shape, "scope");
	TimestampTz now = GetCurrentTimestamp();
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	ItemPointerData first;
	ItemPointerData last;
	TableScanDesc scan;
	List *keys = NIL;

	ItemPointerSet(&first, sweep->next_block, FirstOffsetNumber);
	ItemPointerSet(&last, sweep->next_block + PAGES_PER_STEP - 1, MaxOffsetNumber);
	scan = table_beginscan_tidrange(relation, snapshot, &first, &last);
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		bool isnull;
		Datum expiry = slot_getattr(slot, expires_at, &isnull);

		if (!isnull && DatumGetTimestampTz(expiry) <= now)
			keys = add_key(keys, slot_getattr(slot, scope, &isnull),
						   slot_getattr(slot, scope + 1, &isnull));
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);

	sweep->next_block += PAGES_PER_STEP;
	*finished = sweep->next_block >= RelationGetNumberOfBlocks(relation);
	return keys;
}

static void
remember(StringInfo position, const text *value)
{
	resetStringInfo(position);
	appendBinaryStringInfo(position, VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
}

static List *
sweep_in_key_order(StoreSweep *sweep, bool *finished)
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

	*finished = list_length(keys) < KEYS_PER_STEP;
	if (keys != NIL)
	{
		remember(sweep->last_scope, ((StoreKey *) llast(keys))->scope);
		remember(sweep->last_key, ((StoreKey *) llast(keys))->key);
	}
	return keys;
}

void
store_sweep_begin(StoreSweep *sweep)
{
	*sweep = (StoreSweep){.table = TABLE_KEYS,
						  .last_scope = makeStringInfo(),
						  .last_key = makeStringInfo()};
}

List *
store_sweep_step(StoreSweep *sweep)
{
	Relation keys = tables_open(TABLE_KEYS, AccessShareLock);
	Relation relation = tables_open(sweep->table, AccessShareLock);
	bool finished;
	List *found = store_form() == &direct_form ? sweep_pages(relation, sweep, &finished)
											   : sweep_in_key_order(sweep, &finished);

	table_close(relation, AccessShareLock);
	table_close(keys, AccessShareLock);
	if (finished)
	{
		sweep->done = sweep->table == TABLE_WORK;
		sweep->table = TABLE_WORK;
		sweep->next_block = 0;
		resetStringInfo(sweep->last_scope);
		resetStringInfo(sweep->last_key);
	}
	return found;
}
