/*
 * moves.c
 *	  Noticing that a key's shard moved under this transaction.
 *
 * Only a write keeps Citus from moving a shard.  A row lock is left behind by a
 * move, and a worker that has read a shard sends its writes to the old copy, which
 * is then dropped.  So each write checks that the shard is where it was when the
 * transaction first used the keys.  A move invalidates the table, so this
 * seldom takes a query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "store/cluster.h"
#include "store/tables.h"

#define PLACEMENT "pg_catalog.concat(' ', shardid, ':', groupid, ' ')"

static text *placements;
static uint64 placements_generation;
static bool noted;
static MemoryContextCallback at_end;

static void
transaction_ended(void *unused)
{
	noted = false;
}

static bool
placements_are_current(void)
{
	return placements_generation != 0 && placements_generation == tables_generation(TABLE_KEYS);
}

static void
read_placements(void)
{
	uint64 generation = tables_generation(TABLE_KEYS);
	text *older = placements;
	MemoryContext caller;
	bool isnull;

	SPI_connect();
	if (SPI_execute("SELECT COALESCE(pg_catalog.string_agg(" PLACEMENT ", ''), '') "
					"FROM pg_catalog.pg_dist_placement WHERE shardid OPERATOR(pg_catalog.=) ANY ("
					"    SELECT shardid FROM pg_catalog.pg_dist_shard WHERE logicalrelid "
					"    OPERATOR(pg_catalog.=) 'idempotency.keys'::pg_catalog.regclass)",
					false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the shards of idempotency.keys");
	caller = MemoryContextSwitchTo(TopMemoryContext);
	placements =
		DatumGetTextPCopy(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	placements_generation = generation;
	MemoryContextSwitchTo(caller);
	SPI_finish();
	if (older != NULL)
		pfree(older);
}

void
moves_note_placements(void)
{
	if (noted || !tables_distributed())
		return;
	if (!placements_are_current())
		read_placements();
	at_end.func = transaction_ended;
	MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	noted = true;
}

void
moves_check_written(const StoreKey *id)
{
	Datum values[] = {PointerGetDatum(id->key), PointerGetDatum(placements)};
	bool moved;

	if (!noted || placements_are_current())
		return;
	SPI_connect();
	if (SPI_execute_with_args(
			"SELECT FROM pg_catalog.pg_dist_placement "
			"WHERE shardid OPERATOR(pg_catalog.=) "
			"    pg_catalog.get_shard_id_for_distribution_column('idempotency.keys', $1) "
			"AND pg_catalog.strpos($2, " PLACEMENT ") OPERATOR(pg_catalog.=) 0",
			2, (Oid[]){TEXTOID, TEXTOID}, values, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the shard of %s", store_key_name(id));
	moved = SPI_processed > 0;
	SPI_finish();
	if (moved)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the shard of %s moved during this transaction", store_key_name(id)),
				errhint("Retry the transaction."));
}
