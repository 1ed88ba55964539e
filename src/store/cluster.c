/*
 * cluster.c
 *	  What SQL needs around it to keep its promises on a Citus cluster.
 *
 * Citus is reached through SQL only, so the library needs none of its headers
 * or symbols.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/timeout.h"

#include "common/settings.h"
#include "store/cluster.h"
#include "store/locks.h"
#include "store/tables.h"

/* Below this, a page being added to the table could be mistaken for a busy key. */
#define SHORTEST_TIMEOUT_MS 20

/* The deadline's timer counts the network too, so it leaves lock_timeout room to come first. */
#define DEADLINE_SLACK_MS 100
#define SHORTEST_DEADLINE_MS 1000

typedef struct Wait
{
	const StoreKey *id;
	TimestampTz until;
	void (*step)(void *);
	void *argument;
} Wait;

static bool atomic_commit;

static void
at_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		atomic_commit = false;
}

void
cluster_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}

void
cluster_require_read_committed(const StoreKey *id)
{
	if (tables_distributed() && IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use %s above READ COMMITTED when the keys are distributed",
					   id != NULL ? store_key_name(id) : "idempotency keys"),
				errdetail("The nodes of a cluster share no snapshot."),
				errhint("Run this transaction at READ COMMITTED."));
}

/* The caller is connected to SPI. */
static void
run_kept(SPIPlanPtr *plan, const char *text, int count, Oid *types, Datum *values)
{
	if (*plan == NULL)
		*plan = routed_prepare(text, count, types);
	if (SPI_execute_plan(*plan, values, NULL, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", text);
}

/*
 * Left to itself, Citus commits in one phase when the other write went to a
 * local table, or to a node that the transaction had already read.  It even
 * commits a statement at once if no query encloses it, as in the arguments of
 * EXECUTE.  But it always takes two phases after rows were copied to a table
 * from the calling node, and copying none reaches no other node.
 */
static void
ask_for_two_phases(void)
{
	static SPIPlanPtr plan;
	ResourceOwner caller = CurrentResourceOwner;
	ResourceOwner transaction = CurTransactionResourceOwner;
	ResourceOwner owner = ResourceOwnerCreate(caller, "idempotency two phases");

	/*
	 * The copy locks every shard against being moved.  Those locks are caught in
	 * an owner of their own, portals' included, so that they can go at once.
	 */
	CurrentResourceOwner = CurTransactionResourceOwner = owner;
	PG_TRY();
	{
		SPI_connect();
		run_kept(&plan,
				 "INSERT INTO idempotency.keys (key) "
				 "SELECT pg_catalog.unnest('{}'::pg_catalog.text[])",
				 0, NULL, NULL);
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
cluster_commit_atomically(void)
{
	if (atomic_commit || !tables_distributed())
		return;
	ask_for_two_phases();

	/* The other nodes commit once this one has, so a crash must not take that back. */
	ForceSyncCommit();
	atomic_commit = true;
}

/* Citus prints a parameter under this session's settings, and the other node reads it under its
 * own. */
int
cluster_pin_formats(void)
{
	int level = NewGUCNestLevel();

	settings_override_formats();
	if (!standard_conforming_strings)
		settings_override("standard_conforming_strings", "on");
	return level;
}

/* Returns what it was.  The aggregate gives one row whether or not the key has one. */
static Datum
swap_lock_timeout(const StoreKey *id, Datum timeout)
{
	static SPIPlanPtr plan;
	Datum values[] = {PointerGetDatum(id->scope), PointerGetDatum(id->key), timeout};
	Oid types[] = {TEXTOID, TEXTOID, TEXTOID};
	int level = cluster_pin_formats();
	bool isnull;
	Datum before;

	SPI_connect();
	run_kept(&plan,
			 "SELECT pg_catalog.current_setting('lock_timeout'), "
			 "pg_catalog.set_config('lock_timeout', $3, true), pg_catalog.count(*) "
			 "FROM idempotency.keys "
			 "WHERE scope OPERATOR(pg_catalog.=) $1 AND key OPERATOR(pg_catalog.=) $2",
			 lengthof(types), types, values);
	before =
		SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull),
						  false, -1);
	SPI_finish();
	AtEOXact_GUC(true, level);
	return before;
}

/* Citus does not pass lock_timeout on.  After an error, the rollback restores the node's own. */
static void
run_under_lock_timeout(const Wait *wait)
{
	Datum before;

	cluster_commit_atomically();
	if (LockTimeout == 0 || !tables_distributed())
	{
		wait->step(wait->argument);
		return;
	}
	before = swap_lock_timeout(wait->id, CStringGetTextDatum(psprintf("%d", LockTimeout)));
	wait->step(wait->argument);
	(void) swap_lock_timeout(wait->id, before);
}

static void
cancel_statement(void)
{
	InterruptPending = true;
	QueryCancelPending = true;
}

/* lock_timeout starts again whenever the key changes hands, so a timer cuts the statement short. */
static void
run_until_deadline(void *argument)
{
	static TimeoutId timer = MAX_TIMEOUTS;
	const Wait *wait = argument;
	MemoryContext caller = CurrentMemoryContext;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_statement);
	enable_timeout_at(timer, Max(TimestampTzPlusMilliseconds(wait->until, DEADLINE_SLACK_MS),
								 TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
															 SHORTEST_DEADLINE_MS)));
	PG_TRY();
	{
		run_under_lock_timeout(wait);
		disable_timeout(timer, true);
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		disable_timeout(timer, true);
		if (!get_timeout_indicator(timer, true))
			PG_RE_THROW();
		QueryCancelPending = false;
		MemoryContextSwitchTo(caller);
		if (geterrcode() != ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not lock %s in time", store_key_name(wait->id)));
	}
	PG_END_TRY();
}

void
cluster_wait(const StoreKey *id, TimestampTz wait, void (*step)(void *), void *argument)
{
	Wait bounded = {id, wait, step, argument};

	if (wait == WAIT_FOREVER)
		run_under_lock_timeout(&bounded);
	else
		locks_wait(id, wait, SHORTEST_TIMEOUT_MS, run_until_deadline, &bounded);
}

bool
cluster_is_coordinator(void)
{
	bool isnull;
	bool answer;

	SPI_connect();
	if (SPI_execute("SELECT groupid OPERATOR(pg_catalog.=) 0 FROM pg_catalog.pg_dist_local_group",
					false, 1) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "could not read this node's Citus group");
	answer = DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	SPI_finish();
	return answer;
}
