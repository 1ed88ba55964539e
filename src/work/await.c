/*
 * await.c
 *	  Waiting for a key to finish.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/errors.h"
#include "keys/keys.h"

static bool
is_run(const Entry *entry, const pg_uuid_t *run_id)
{
	return run_id == NULL ||
		   (entry->row.run_id != NULL && memcmp(run_id, entry->row.run_id, UUID_LEN) == 0);
}

static void
raise_timeout(const Entry *entry, KeyState state, const pg_uuid_t *run_id)
{
	ereport(ERROR, errcode(ERRCODE_AWAIT_TIMED_OUT),
			errmsg("timed out waiting for %s", key_id_name(&entry->id)),
			state == KEY_MISSING	 ? errdetail("There is no such key.")
			: !is_run(entry, run_id) ? errdetail("The key belongs to another run.")
									 : errdetail("It is still unfinished: its state is %s.",
												 text_to_cstring(key_state_name(state))),
			errhint("Wait again, or repeat the request under the same key."));
}

SQL_ENTRY_POINT(idempotency_await);

Datum
idempotency_await(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	const Interval *timeout = DatumGetIntervalP(arg_required(fcinfo, 2, "timeout"));
	const pg_uuid_t *run_id = arg_given(fcinfo, 3) ? PG_GETARG_UUID_P(3) : NULL;
	MemoryContext per_look =
		AllocSetContextCreate(CurrentMemoryContext, "await look", ALLOCSET_DEFAULT_SIZES);
	TimestampTz until;
	Entry entry;
	Outcome outcome;
	int round = 0;

	span_require_not_negative(timeout, "timeout");
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot await %s above READ COMMITTED", key_id_name(&id)),
				errdetail("This transaction's snapshot would never show it finish."),
				errhint("Call await in a READ COMMITTED transaction."));

	until = span_after(GetCurrentTimestamp(), timeout);
	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_look);
		KeyState state;

		store_read(&id, &entry);
		MemoryContextSwitchTo(caller);
		key_refuse_stream(&entry);
		state = key_state(&entry);
		if (key_is_finished(state) && is_run(&entry, run_id))
			break;
		/* A redacted key no longer says whose run it was. */
		if (state == KEY_SPENT && (is_run(&entry, run_id) || entry.row.state == ROW_REDACTED))
			key_raise_spent(&entry);
		if (state == KEY_UNKNOWN && is_run(&entry, run_id))
			key_raise_unfinished(&entry, state);
		if (!clock_nap(until, &round))
			raise_timeout(&entry, state, run_id);
		MemoryContextReset(per_look);
	}

	outcome = key_outcome(&entry);
	return result_row(fcinfo, column_pointer(outcome.result), column_pointer(outcome.body),
					  column_value(BoolGetDatum(outcome.failed)));
}
