/*
 * spi_sweep.c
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
#include "utils/guc.h"

#include "citus/citus.h"
#include "common/sql.h"
#include "store/internal.h"

/* Tasks and unfinished leases have a work row, which must go with the key. */
#define IS_DELETABLE \
	"(expires_at OPERATOR(pg_catalog.<=) $3 AND state OPERATOR(pg_catalog.<>) 'u' AND " \
	"COALESCE(origin OPERATOR(pg_catalog.<>) 't', true))"

static uint64
run(const char *query, int count, Oid *types, Datum *values)
{
	int level = citus_pin_formats();
	uint64 rows = sql_run(query, count, types, values);

	AtEOXact_GUC(true, level);
	return rows;
}

/* Expired keys with no work row go into sweep->groups, one for each shard.  Others are returned. */
List *
spi_find_expired(TableId table, BlockNumber first, BlockNumber end, StoreSweep *sweep)
{
	MemoryContext caller = CurrentMemoryContext;
	ItemPointerData bounds[2];
	Datum values[] = {PointerGetDatum(&bounds[0]), PointerGetDatum(&bounds[1]),
					  TimestampTzGetDatum(GetCurrentTimestamp())};
	const text *shard = NULL;
	List *singles = NIL;
	const char *first_end = store_is_updated() ? "LEAST(expires_at, spent_at)" : "expires_at";

	ItemPointerSet(&bounds[0], first, FirstOffsetNumber);
	ItemPointerSet(&bounds[1], end, FirstOffsetNumber);
	SPI_connect();
	(void)
		run(psprintf("SELECT scope, key, %s, "
					 "    tableoid::pg_catalog.regclass::pg_catalog.text COLLATE pg_catalog.\"C\" "
					 "FROM idempotency.%s "
					 "WHERE ctid OPERATOR(pg_catalog.>=) $1 AND ctid OPERATOR(pg_catalog.<) $2 "
					 "  AND %s OPERATOR(pg_catalog.<=) $3 ORDER BY 4",
					 table == TABLE_KEYS ? IS_DELETABLE " IS TRUE" : "false", tables_name(table),
					 first_end),
			lengthof(values), (Oid[]){TIDOID, TIDOID, TIMESTAMPTZOID}, values);

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		KeyId *id = key_id_copy(sql_value(i, 1), sql_value(i, 2));

		if (!DatumGetBool(sql_value(i, 3)))
		{
			singles = lappend(singles, id);
			continue;
		}
		if (shard == NULL || compare_as_bytes(shard, DatumGetTextPP(sql_value(i, 4))) != 0)
		{
			shard = DatumGetTextPP(sql_value(i, 4));
			sweep->groups = lappend(sweep->groups, NIL);
		}
		llast(sweep->groups) = lappend(llast(sweep->groups), id);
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

	citus_require_read_committed(NULL);
	citus_commit_atomically();
	SPI_connect();
	scopes = palloc(count * sizeof(Datum));
	keys = palloc(count * sizeof(Datum));
	for (int i = 0; i < count; i++)
	{
		const KeyId *id = list_nth(ids, i);

		scopes[i] = PointerGetDatum(id->scope);
		keys[i] = PointerGetDatum(id->key);
	}
	count = (int) run(
		"DELETE FROM idempotency.keys "
		"WHERE key OPERATOR(pg_catalog.=) ANY ($2) AND ctid OPERATOR(pg_catalog.=) ANY (ARRAY("
		"    SELECT k.ctid FROM idempotency.keys AS k, "
		"        ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2)) AS given (scope, key) "
		"    WHERE k.key OPERATOR(pg_catalog.=) ANY ($2) "
		"      AND k.key OPERATOR(pg_catalog.=) given.key "
		"      AND k.scope OPERATOR(pg_catalog.=) given.scope "
		"      AND " IS_DELETABLE "    FOR UPDATE OF k SKIP LOCKED))",
		3, (Oid[]){TEXTARRAYOID, TEXTARRAYOID, TIMESTAMPTZOID},
		(Datum[]){text_array(scopes, count), text_array(keys, count),
				  TimestampTzGetDatum(GetCurrentTimestamp())});
	SPI_finish();
	table_close(relation, NoLock);
	return count;
}
