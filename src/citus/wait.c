/*
 * wait.c
 *	  Bounding a wait for a key that lies on another node.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "citus/citus.h"
#include "common/sql.h"

/* Below this, a page being added to the table could be mistaken for a busy key. */
#define SHORTEST_TIMEOUT_MS 20

/* The deadline's timer counts the network too, so it leaves lock_timeout room to come first. */
#define DEADLINE_SLACK_MS 100
#define SHORTEST_DEADLINE_MS 1000

typedef struct Wait
{
	const KeyId *id;
	TimestampTz until;
	void (*step)(void *);
	void *argument;
} Wait;

/*
 * Sets lock_timeout on the node that has the key, and returns its old value.  Naming the
 * key sends the query there, and count(*) makes it give a row even if the key has none.
 */
static Datum
swap_lock_timeout(const KeyId *id, Datum timeout)
{
	static SPIPlanPtr plan;
	Datum values[] = {PointerGetDatum(id->scope), PointerGetDatum(id->key), timeout};
	Oid types[] = {TEXTOID, TEXTOID, TEXTOID};
	int level = citus_pin_formats();
	Datum before;

	SPI_connect();
	if (plan == NULL)
		plan = sql_keep("SELECT pg_catalog.current_setting('lock_timeout'), "
						"pg_catalog.set_config('lock_timeout', $3, true), pg_catalog.count(*) "
						"FROM idempotency.keys "
						"WHERE scope OPERATOR(pg_catalog.=) $1 AND key OPERATOR(pg_catalog.=) $2",
						lengthof(types), types);
	(void) sql_run_plan(plan, values, NULL);
	before = SPI_datumTransfer(sql_value(0, 1), false, -1);
	SPI_finish();
	AtEOXact_GUC(true, level);
	return before;
}

/* Citus does not send lock_timeout to other nodes.  A rollback restores their own. */
static void
run_under_lock_timeout(const Wait *wait)
{
	Datum before;

	citus_commit_atomically();
	if (LockTimeout == 0 || !citus_keys_are_distributed())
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
				errmsg("could not lock %s in time", key_id_name(wait->id)));
	}
	PG_END_TRY();
}

void
citus_wait(KeyWait wait, void (*step)(void *), void *argument)
{
	Wait bounded = {wait.id, wait.until, step, argument};

	if (wait.until == WAIT_FOREVER)
		run_under_lock_timeout(&bounded);
	else
		locks_wait(wait, SHORTEST_TIMEOUT_MS, run_until_deadline, &bounded);
}
