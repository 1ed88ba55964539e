/*
 * within.c
 *	  Finding every key within a scope.
 *
 * No index of ours begins with the scope, so this is SQL, which can use one that a user has added.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/sql.h"
#include "store/internal.h"

/* The column is in byte order, where '0' follows '/'.  So the range is all of "$1/...". */
#define KEYS_WITHIN \
	"SELECT scope, key FROM idempotency.keys WHERE scope OPERATOR(pg_catalog.=) $1 " \
	"OR scope OPERATOR(pg_catalog.>=) pg_catalog.textcat($1, '/') " \
	"AND scope OPERATOR(pg_catalog.<) pg_catalog.textcat($1, '0') ORDER BY scope, key"

static void
find_keys(const text *scope, Tuplestorestate *found)
{
	Relation keys = tables_open(TABLE_KEYS, AccessShareLock);
	SPIExecuteOptions options = {.params = makeParamList(1),
								 .dest = CreateDestReceiver(DestTuplestore)};
	SqlContext context;

	options.params->params[0] =
		(ParamExternData){PointerGetDatum(scope), false, PARAM_FLAG_CONST, TEXTOID};
	SetTuplestoreDestReceiverParams(options.dest, found, CurrentMemoryContext, true, NULL, NULL);
	context = spi_begin(keys);
	SPI_connect();
	(void) sql_checked_count(SPI_execute_extended(KEYS_WITHIN, &options));
	SPI_finish();
	spi_end(context);
	table_close(keys, NoLock);
}

void
store_visit_within(const text *scope, void (*visit)(const KeyId *, void *), void *argument)
{
	Tuplestorestate *found = tuplestore_begin_heap(false, false, work_mem);
	TupleDesc shape = CreateTemplateTupleDesc(2);
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "key within a scope", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot;

	store_require_scope(scope, false);
	find_keys(scope, found);

	TupleDescInitEntry(shape, 1, "scope", TEXTOID, -1, 0);
	TupleDescInitEntry(shape, 2, "key", TEXTOID, -1, 0);
	slot = MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(found, true, false, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		visit(key_id_copy(slot->tts_values[0], slot->tts_values[1]), argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(found);
	MemoryContextDelete(per_key);
}
