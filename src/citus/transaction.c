/*
 * transaction.c
 *	  Making a transaction that spans nodes keep the promises of one server.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "parser/parser.h"
#include "utils/guc.h"

#include "citus/citus.h"
#include "common/settings.h"
#include "common/sql.h"
#include "common/transaction.h"

void
citus_require_read_committed(const KeyId *id)
{
	if (citus_keys_are_distributed() && IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use %s above READ COMMITTED when the keys are distributed",
					   key_id_name(id)),
				errdetail("The nodes of a cluster share no snapshot."),
				errhint("Run this transaction at READ COMMITTED."));
}

/*
 * Citus often commits in one phase: when the work is in a local table, or on a node
 * that the transaction has already read, or in a statement that no query encloses.
 * A crash could then keep the work and lose its key.  It always takes two phases
 * after an INSERT ... SELECT that copies rows from this node, so this copies none.
 */
static void
ask_for_two_phases(void)
{
	static SPIPlanPtr plan;
	ResourceOwner caller = CurrentResourceOwner;
	ResourceOwner transaction = CurTransactionResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(caller, "idempotency two phases");

	/*
	 * The copy locks every shard against being moved, which would hold up a rebalance.
	 * Those locks are collected in a resource owner of their own, to be released at once.
	 */
	CurrentResourceOwner = CurTransactionResourceOwner = owner;
	PG_TRY();
	{
		SPI_connect();
		if (plan == NULL)
			plan = sql_keep("INSERT INTO idempotency.keys (key) "
							"SELECT pg_catalog.unnest('{}'::pg_catalog.text[])",
							0, NULL);
		(void) sql_run_plan(plan, NULL, NULL);
		SPI_finish();
	}
	PG_FINALLY();
	{
		CurrentResourceOwner = caller;
		CurTransactionResourceOwner = transaction;
	}
	PG_END_TRY();
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_BEFORE_LOCKS, true, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(owner, RESOURCE_RELEASE_AFTER_LOCKS, true, false);
	ResourceOwnerDelete(owner);
}

void
citus_commit_atomically(void)
{
	static uint64 done_in;
	uint64 transaction = done_in;

	if (!transaction_is_new(&transaction) || !citus_keys_are_distributed())
		return;
	ask_for_two_phases();

	/* The other nodes commit once this one has, so a crash must not take that back. */
	ForceSyncCommit();
	done_in = transaction;
}

/* Citus prints a parameter under this session's settings, and the node reads it under its own. */
int
citus_pin_formats(void)
{
	int level = NewGUCNestLevel();

	settings_override_formats();
	if (!standard_conforming_strings)
		settings_override("standard_conforming_strings", "on");
	return level;
}
