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
run_block(bool move_keys, bool grant_tables)
{
	DoStmt *statement = makeNode(DoStmt);
	char *source = psprintf("DECLARE move_keys boolean = %d; grant_tables boolean = %d; %s",
							move_keys, grant_tables, block);

	statement->args = list_make1(makeDefElem("as", (Node *) makeString(source), -1));
	compat_execute_do(statement);
}

void
citus_copy_view_grants(void)
{
	if (citus_manages(RangeVarGetRelid(makeRangeVar("idempotency", "keys", -1), NoLock, false)))
		run_block(false, false);
}

void
citus_distribute(void)
{
	int level = NewGUCNestLevel();

	/* Citus cannot lock a row that has copies.  Its notices ask for what the block does. */
	settings_override("citus.shard_replication_factor", "1");
	settings_override("client_min_messages", "warning");
	run_block(!citus_keys_are_distributed(), true);
	AtEOXact_GUC(true, level);
}
