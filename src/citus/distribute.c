/*
 * distribute.c
 *	  Spreading the keys over a cluster.  The work is in distribute.pgsql.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/guc.h"

#include "citus/citus.h"
#include "common/settings.h"
#include "compat.h"

static const char block[] =
#include "citus/distribute.inc"
	;

/* Not through SPI, which would add the whole block to every error as its context. */
static void
run_block(bool move_keys, bool share_policies, bool grant_tables)
{
	DoStmt *statement = makeNode(DoStmt);
	char *source = psprintf("DECLARE move_keys boolean = %d; share_policies boolean = %d; "
							"grant_tables boolean = %d; %s",
							move_keys, share_policies, grant_tables, block);
	int level = NewGUCNestLevel();

	/* Citus cannot lock a row that has copies.  Its notices ask for what the block does. */
	settings_override("citus.shard_replication_factor", "1");
	settings_override("client_min_messages", "warning");
	statement->args = list_make1(makeDefElem("as", (Node *) makeString(source), -1));
	compat_execute_do(statement);
	AtEOXact_GUC(true, level);
}

static bool
is_managed(char *table)
{
	return citus_manages(RangeVarGetRelid(makeRangeVar("idempotency", table, -1), NoLock, false));
}

void
citus_copy_view_grants(void)
{
	if (is_managed("keys"))
		run_block(false, false, false);
}

void
citus_share_policies(void)
{
	if (citus_keys_are_distributed() && !is_managed("_policies"))
		run_block(false, true, true);
}

void
citus_distribute(void)
{
	run_block(!citus_keys_are_distributed(), false, true);
}
