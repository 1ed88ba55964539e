/*
 * distribute.c
 *	  Spreading the keys over a Citus cluster.
 *
 * Every node makes its own copy of an extension's tables, so Citus neither
 * replaces a worker's copy nor sends it the privileges.  The function's
 * declaration fixes search_path.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "admin/distribute.h"
#include "common/call.h"
#include "common/settings.h"
#include "store/cluster.h"

/* The owner's grants on the extension's relations that meet a condition, as one script. */
#define GRANTS_WHERE(condition) \
	"SELECT string_agg(format('GRANT %s ON %s TO %s%s', a.privilege_type, c.oid::regclass, " \
	"           CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, " \
	"           CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END), '; ') " \
	"FROM pg_extension AS e " \
	"JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid " \
	"JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid " \
	"CROSS JOIN aclexplode(c.relacl) AS a " \
	"WHERE e.extname = 'idempotency' AND d.deptype = 'e' " \
	"  AND a.grantor = c.relowner AND a.grantee <> c.relowner AND " condition

/* Returns the first value of the answer, or NULL.  "argument" is $1. */
static char *
ask(const char *query, const char *argument)
{
	Datum value = argument != NULL ? CStringGetTextDatum(argument) : 0;

	if (SPI_execute_with_args(query, argument != NULL, (Oid[]){TEXTOID}, &value, NULL, false, 0) <
		0)
		elog(ERROR, "could not run \"%s\"", query);
	if (SPI_tuptable == NULL || SPI_processed == 0)
		return NULL;
	return SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
}

static void
run(const char *script)
{
	if (script != NULL && SPI_execute(script, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", script);
}

/*
 * Runs PL/pgSQL on every worker, outside this transaction.  The timeout is for a
 * lock of our own, which no deadlock check would see.
 */
static const char *
first_failure_on_workers(const char *statements)
{
	const char *block = psprintf("BEGIN SET LOCAL lock_timeout = '10s'; "
								 "SET LOCAL search_path = pg_catalog, pg_temp; %s; END",
								 statements);

	return ask("SELECT format('Node %s:%s answered: %s', nodename, nodeport, result) "
			   "FROM run_command_on_workers($1) WHERE NOT success LIMIT 1",
			   psprintf("DO %s", quote_literal_cstr(block)));
}

static void
require_owner(void)
{
	Relation keys = table_openrv(makeRangeVar("idempotency", "keys", -1), AccessShareLock);
	Oid owner = keys->rd_rel->relowner;

	table_close(keys, AccessShareLock);
	if (!has_privs_of_role(GetUserId(), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of extension idempotency to distribute it"),
				errhint("Call distribute as role \"%s\" or as a superuser.",
						GetUserNameFromId(owner, false)));
}

static void
require_coordinator(void)
{
	if (!OidIsValid(get_extension_oid("citus", true)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys without Citus"),
				errdetail("Extension \"citus\" is not installed in this database."),
				errhint("Set up a Citus cluster first. A single server needs no such call."));
	if (!cluster_is_coordinator())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys from a worker"),
				errhint("Call distribute on the coordinator."));
}

/* No take would ever find them. */
static void
refuse_unfinished_tasks(void)
{
	const char *task = ask("SELECT format('key \"%s\" in scope \"%s\" is %s', key, scope, state) "
						   "FROM idempotency.pending WHERE queue IS NOT NULL LIMIT 1",
						   NULL);

	if (task != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys while tasks are unfinished"),
				errdetail("The task with %s.", task),
				errhint("Finish or cancel the tasks that idempotency.pending lists."));
}

/*
 * Keys that were recorded through a worker lie in its own copy of the table, and
 * would be forgotten.  Citus has locked out the writers by now, and this separate
 * connection still sees a plain table, or none if this transaction created it.
 */
static void
refuse_keys_on_workers(void)
{
	const char *problem = first_failure_on_workers(
		"IF to_regclass('idempotency.keys') IS NULL THEN RETURN; END IF; "
		"IF EXISTS (TABLE idempotency.keys) OR EXISTS (TABLE idempotency._work) "
		"THEN RAISE 'this node has keys of its own'; END IF");

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys unless the workers' tables are empty"),
				errdetail_internal("%s", problem),
				errhint("Move the rows of idempotency.keys and idempotency._work from that node to "
						"the coordinator, or delete them."));
}

static void
distribute_tables(void)
{
	/* Citus cannot lock a row that has copies, and its notices ask for what is done below. */
	settings_override("citus.shard_replication_factor", "1");
	settings_override("client_min_messages", "warning");

	/*
	 * Citus files even a new colocation group under the default collation, and
	 * users' tables would then fail to join it.  Breaking it up files it anew.
	 */
	run("SELECT create_distributed_table('idempotency.keys', 'key', colocate_with => 'none')");
	run("SELECT update_distributed_table_colocation('idempotency.keys', colocate_with => 'none')");
	run("SELECT create_distributed_table('idempotency._work', 'key', "
		"colocate_with => 'idempotency.keys')");
	refuse_keys_on_workers();

	/* This time it locks every node, so that no open transaction goes on reading directly. */
	run("LOCK TABLE idempotency.keys, idempotency._work IN ACCESS EXCLUSIVE MODE");
	run("SELECT truncate_local_data_after_distributing_table('idempotency.keys')");
	run("SELECT truncate_local_data_after_distributing_table('idempotency._work')");
	run("DELETE FROM idempotency._lane_checks");
}

/*
 * These commit on their own.  If the caller rolls back, they are of no use to a
 * role that lacks USAGE on the schema.
 */
void
distribute_view_grants(void)
{
	const char *grants = ask(GRANTS_WHERE("c.relkind = 'v'"), NULL);
	const char *problem;

	if (grants == NULL)
		return;

	problem = first_failure_on_workers(grants);
	if (problem != NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED),
				errmsg("could not grant access to the idempotency views on every worker"),
				errdetail_internal("%s", problem),
				errhint("Call idempotency.distribute after this transaction commits."));
}

SQL_ENTRY_POINT(idempotency_distribute);

Datum
idempotency_distribute(PG_FUNCTION_ARGS)
{
	int level = NewGUCNestLevel();

	require_owner();
	PreventCommandIfReadOnly("distribute()");
	require_coordinator();

	SPI_connect();
	if (!store_is_distributed())
	{
		/* Under an older snapshot, the copy would leave out the latest keys. */
		if (IsolationUsesXactSnapshot())
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot distribute idempotency keys above READ COMMITTED"),
					errhint("Run this transaction at READ COMMITTED."));
		run("LOCK TABLE idempotency.keys, idempotency._work, idempotency._lane_checks "
			"IN ACCESS EXCLUSIVE MODE");
	}

	/* Another caller may have done it while this one waited for the lock. */
	if (!store_is_distributed())
	{
		refuse_unfinished_tasks();
		distribute_tables();
	}
	distribute_view_grants();
	run(ask(GRANTS_WHERE("c.relname IN ('keys', '_work')"), NULL));
	SPI_finish();
	AtEOXact_GUC(true, level);
	PG_RETURN_VOID();
}
