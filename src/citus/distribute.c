/*
 * distribute.c
 *	  Spreading the keys over a cluster.  The work is in distribute.pgsql.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "citus/citus.h"
#include "common/call.h"
#include "common/settings.h"

static const char block[] =
#include "citus/distribute.inc"
	;

/* Not through SPI, which would add the whole block to every error as its context. */
static void
run_block(bool distributing)
{
	DoStmt *statement = makeNode(DoStmt);
	char *source =
		psprintf("DECLARE distributing boolean = %s; %s", distributing ? "true" : "false", block);

	statement->args = list_make1(makeDefElem("as", (Node *) makeString(source), -1));
	compat_execute_do(statement);
}

void
citus_copy_view_grants(void)
{
	if (citus_manages(RangeVarGetRelid(makeRangeVar("idempotency", "keys", -1), NoLock, false)))
		run_block(false);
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
	if (!citus_is_coordinator())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys from a worker"),
				errhint("Call distribute on the coordinator."));
}

SQL_ENTRY_POINT(idempotency_distribute);

Datum
idempotency_distribute(PG_FUNCTION_ARGS)
{
	int level = NewGUCNestLevel();

	require_owner();
	PreventCommandIfReadOnly("distribute()");
	require_coordinator();

	/* Citus cannot lock a row that has copies.  Its notices ask for what the block does. */
	settings_override("citus.shard_replication_factor", "1");
	settings_override("client_min_messages", "warning");
	run_block(true);
	AtEOXact_GUC(true, level);
	PG_RETURN_VOID();
}
