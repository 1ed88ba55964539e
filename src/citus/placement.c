/*
 * placement.c
 *	  Where things are in a cluster.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "common/catalog.h"
#include "common/sql.h"

static bool keys_distributed;

bool
citus_manages(Oid relid)
{
	Oid catalog = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);

	return OidIsValid(catalog) &&
		   catalog_find(catalog,
						get_relname_relid("pg_dist_partition_logical_relid_index",
										  PG_CATALOG_NAMESPACE),
						1, F_OIDEQ, ObjectIdGetDatum(relid), NULL) != NULL;
}

void
citus_set_keys_distributed(bool distributed)
{
	keys_distributed = distributed;
}

bool
citus_keys_are_distributed(void)
{
	return keys_distributed;
}

void
citus_refuse_tasks(const char *function)
{
	if (keys_distributed)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s is not supported when the keys are distributed", function),
				errhint("Keep tasks in a database whose keys are not distributed, or use lease."));
}

void
citus_refuse_confined_roles(void)
{
	if (keys_distributed)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("grant_scope is not supported when the keys are distributed"),
				errhint("Use one role for all tenants, and let the application choose the scope."));
}

bool
citus_is_coordinator(void)
{
	bool answer;

	SPI_connect();
	answer =
		sql_run("SELECT FROM pg_catalog.pg_dist_local_group WHERE groupid OPERATOR(pg_catalog.=) 0",
				0, NULL, NULL) > 0;
	SPI_finish();
	return answer;
}

BlockNumber
citus_count_pages(const char *table)
{
	Datum question = CStringGetTextDatum(
		psprintf("SELECT COALESCE(pg_catalog.max(pg_catalog.pg_relation_size("
				 "    pg_catalog.to_regclass(pg_catalog.concat('idempotency.%s_', shardid)))), 0) "
				 "FROM pg_catalog.pg_dist_shard WHERE logicalrelid OPERATOR(pg_catalog.=) "
				 "    'idempotency.%s'::pg_catalog.regclass",
				 table, table));
	int64 largest = 0;

	/* Unlike run_command_on_workers, this includes a coordinator that has shards. */
	SPI_connect();
	(void) sql_run(
		"SELECT success, result, node_name FROM pg_catalog.pg_dist_node, "
		"    pg_catalog.master_run_on_worker(ARRAY[nodename], ARRAY[nodeport], ARRAY[$1], false) "
		"WHERE isactive AND noderole OPERATOR(pg_catalog.=) 'primary'",
		1, (Oid[]){TEXTOID}, &question);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		const char *result = TextDatumGetCString(sql_value(i, 2));

		if (!DatumGetBool(sql_value(i, 1)))
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("could not measure the shards of idempotency.%s on node %s", table,
						   TextDatumGetCString(sql_value(i, 3))),
					errdetail_internal("%s", result), errhint("Purge again when that node is up."));
		largest = Max(largest, strtoll(result, NULL, 10));
	}
	SPI_finish();
	return (BlockNumber) (largest / BLCKSZ);
}
