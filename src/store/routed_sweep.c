/*
 * routed_sweep.c
 *	  Finding and deleting expired keys through SQL.
 *
 * One statement reads the same pages of every shard.  Citus can skip locked rows
 * only in a statement for a single shard, so keys are deleted shard by shard.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "store/cluster.h"
#include "store/tables.h"

/* Tasks and unfinished leases have a work row, which must go with the key. */
#define HAS_NO_WORK \
	"(state OPERATOR(pg_catalog.<>) 'u' AND COALESCE(origin OPERATOR(pg_catalog.<>) 't', true))"

static void
run(const char *query, int count, Oid *types, Datum *values)
{
	int level = cluster_pin_formats();

	if (SPI_execute_with_args(query, count, types, values, NULL, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", query);
	AtEOXact_GUC(true, level);
}

static Datum
answer(uint64 row, int column)
{
	bool isnull;

	return SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, &isnull);
}

BlockNumber
routed_count_pages(TableId table)
{
	Datum question = CStringGetTextDatum(
		psprintf("SELECT COALESCE(pg_catalog.max(pg_catalog.pg_relation_size("
				 "    pg_catalog.to_regclass(pg_catalog.concat('idempotency.%s_', shardid)))), 0) "
				 "FROM pg_catalog.pg_dist_shard WHERE logicalrelid OPERATOR(pg_catalog.=) "
				 "    'idempotency.%s'::pg_catalog.regclass",
				 tables_name(table), tables_name(table)));
	int64 largest = 0;

	/* Unlike run_command_on_workers, this includes a coordinator that has shards. */
	SPI_connect();
	run("SELECT success, result, node_name FROM pg_catalog.pg_dist_node, "
		"    pg_catalog.master_run_on_worker(ARRAY[nodename], ARRAY[nodeport], ARRAY[$1], false) "
		"WHERE isactive AND noderole OPERATOR(pg_catalog.=) 'primary'",
		1, (Oid[]){TEXTOID}, &question);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		const char *result = TextDatumGetCString(answer(i, 2));

		if (!DatumGetBool(answer(i, 1)))
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("could not measure the shards of idempotency.%s on node %s",
						   tables_name(table), TextDatumGetCString(answer(i, 3))),
					errdetail_internal("%s", result), errhint("Purge again when that node is up."));
		largest = Max(largest, strtoll(result, NULL, 10));
	}
	SPI_finish();
	return (BlockNumber) (largest / BLCKSZ);
}

List *
routed_find_expired(TableId table, BlockNumber first, BlockNumber end, List **groups)
{
	MemoryContext caller = CurrentMemoryContext;
	ItemPointerData bounds[2];
	Datum values[] = {PointerGetDatum(&bounds[0]), PointerGetDatum(&bounds[1]),
					  TimestampTzGetDatum(GetCurrentTimestamp())};
	const text *shard = NULL;
	List *singles = NIL;

	ItemPointerSet(&bounds[0], first, FirstOffsetNumber);
	ItemPointerSet(&bounds[1], end, FirstOffsetNumber);
	SPI_connect();
	run(psprintf("SELECT scope, key, %s, "
				 "    tableoid::pg_catalog.regclass::pg_catalog.text COLLATE pg_catalog.\"C\" "
				 "FROM idempotency.%s "
				 "WHERE ctid OPERATOR(pg_catalog.>=) $1 AND ctid OPERATOR(pg_catalog.<) $2 "
				 "  AND expires_at OPERATOR(pg_catalog.<=) $3 ORDER BY 4",
				 table == TABLE_KEYS ? HAS_NO_WORK : "false", tables_name(table)),
		lengthof(values), (Oid[]){TIDOID, TIDOID, TIMESTAMPTZOID}, values);

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		StoreKey *id = store_key_copy(answer(i, 1), answer(i, 2));

		if (!DatumGetBool(answer(i, 3)))
		{
			singles = lappend(singles, id);
			continue;
		}
		if (shard == NULL || store_text_compare(shard, DatumGetTextPP(answer(i, 4))) != 0)
		{
			shard = DatumGetTextPP(answer(i, 4));
			*groups = lappend(*groups, NIL);
		}
		llast(*groups) = lappend(llast(*groups), id);
	}
	SPI_finish();
	return singles;
}

static Datum
text_array(Datum *elements, int count)
{
	return PointerGetDatum(construct_array(elements, count, TEXTOID, -1, false, TYPALIGN_INT));
}

/* "key = ANY" is what tells Citus the shard, once for each mention of the table. */
int
store_delete_expired(const List *ids)
{
	Relation relation = tables_open(TABLE_KEYS, RowExclusiveLock);
	int count = list_length(ids);
	Datum *scopes;
	Datum *keys;

	cluster_require_read_committed(NULL);
	cluster_commit_atomically();
	SPI_connect();
	scopes = palloc(count * sizeof(Datum));
	keys = palloc(count * sizeof(Datum));
	for (int i = 0; i < count; i++)
	{
		const StoreKey *id = list_nth(ids, i);

		scopes[i] = PointerGetDatum(id->scope);
		keys[i] = PointerGetDatum(id->key);
	}
	run("DELETE FROM idempotency.keys "
		"WHERE key OPERATOR(pg_catalog.=) ANY ($2) AND ctid OPERATOR(pg_catalog.=) ANY (ARRAY("
		"    SELECT k.ctid FROM idempotency.keys AS k, "
		"        ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2)) AS given (scope, key) "
		"    WHERE k.key OPERATOR(pg_catalog.=) ANY ($2) "
		"      AND k.key OPERATOR(pg_catalog.=) given.key "
		"      AND k.scope OPERATOR(pg_catalog.=) given.scope "
		"      AND expires_at OPERATOR(pg_catalog.<=) $3 AND " HAS_NO_WORK
		"    FOR UPDATE OF k SKIP LOCKED))",
		3, (Oid[]){TEXTARRAYOID, TEXTARRAYOID, TIMESTAMPTZOID},
		(Datum[]){text_array(scopes, count), text_array(keys, count),
				  TimestampTzGetDatum(GetCurrentTimestamp())});
	count = (int) SPI_processed;
	SPI_finish();
	table_close(relation, NoLock);
	return count;
}
