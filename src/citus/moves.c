/*
 * moves.c
 *	  Noticing that a key's shard moved under this transaction.
 *
 * Citus waits for transactions that have written a shard before it moves the shard,
 * but not for those that have only read it or locked a row.  Such a transaction would
 * go on to write the old copy, which is then dropped, and its key would be lost.  So each
 * write checks that the shard is where it was when the transaction first used a key.
 * A move invalidates the key table, so the check seldom needs a query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "citus/citus.h"
#include "common/sql.h"
#include "common/transaction.h"

#define PLACEMENT "pg_catalog.concat(' ', shardid, ':', groupid, ' ')"

static text *placements; /* of every shard, as last read */
static bool placements_are_current;
static uint64 noted_in; /* the last transaction that relied on them */

void
citus_keys_table_changed(void)
{
	placements_are_current = false;
}

static void
read_placements(void)
{
	text *older = placements;
	MemoryContext caller;

	/* Set first, so that a move during the query is not overlooked. */
	placements = NULL;
	placements_are_current = true;
	if (older != NULL)
		pfree(older);

	SPI_connect();
	(void) sql_run("SELECT COALESCE(pg_catalog.string_agg(" PLACEMENT ", ''), '') "
				   "FROM pg_catalog.pg_dist_placement WHERE shardid OPERATOR(pg_catalog.=) ANY ("
				   "    SELECT shardid FROM pg_catalog.pg_dist_shard WHERE logicalrelid "
				   "    OPERATOR(pg_catalog.=) 'idempotency.keys'::pg_catalog.regclass)",
				   0, NULL, NULL);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	placements = DatumGetTextPCopy(sql_value(0, 1));
	MemoryContextSwitchTo(caller);
	SPI_finish();
}

void
citus_watch_moves(void)
{
	uint64 transaction = noted_in;

	if (!citus_keys_are_distributed() || !transaction_is_new(&transaction))
		return;
	if (placements == NULL || !placements_are_current)
		read_placements();
	noted_in = transaction;
}

void
citus_check_not_moved(const KeyId *id)
{
	Datum values[] = {PointerGetDatum(id->key), PointerGetDatum(placements)};

	if (!citus_keys_are_distributed() || placements_are_current)
		return;
	SPI_connect();
	if (sql_run("SELECT FROM pg_catalog.pg_dist_placement "
				"WHERE shardid OPERATOR(pg_catalog.=) "
				"    pg_catalog.get_shard_id_for_distribution_column('idempotency.keys', $1) "
				"AND pg_catalog.strpos($2, " PLACEMENT ") OPERATOR(pg_catalog.=) 0",
				2, (Oid[]){TEXTOID, TEXTOID}, values) > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the shard of %s moved during this transaction", key_id_name(id)),
				errhint("Retry the transaction."));
	SPI_finish();
}
