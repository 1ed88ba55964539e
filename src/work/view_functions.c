/*
 * view_functions.c
 *	  What the views ask of C, so that they agree with lookup.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "keys/keys.h"

static TimestampTz
arg_time(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) ? PG_GETARG_TIMESTAMPTZ(n) : NEVER;
}

SQL_ENTRY_POINT(idempotency_work_state);

Datum
idempotency_work_state(PG_FUNCTION_ARGS)
{
	bool failed = arg_given(fcinfo, 1) && PG_GETARG_CHAR(1) == STAGE_FAILED;
	Entry entry = {.now = arg_time(fcinfo, 0),
				   .exists = true,
				   .row = {.state = failed ? ROW_FAILED : ROW_UNFINISHED,
						   .expires_at = failed ? arg_time(fcinfo, 5) : NEVER,
						   .spent_at = NEVER},
				   .has_work = true,
				   .work = {.queue = arg_given(fcinfo, 2) ? PG_GETARG_TEXT_PP(2) : NULL,
							.lease_until = arg_time(fcinfo, 3),
							.stops_at = arg_time(fcinfo, 4),
							.expires_at = arg_time(fcinfo, 5),
							.spent_at = NEVER,
							.unknown_at = NEVER,
							.doubtful = arg_bool(fcinfo, 6, false)},
				   .changing = arg_bool(fcinfo, 7, false)};
	KeyState state = key_state(&entry);

	PG_RETURN_TEXT_P(state == KEY_MISSING ? cstring_to_text("expired") : key_state_name(state));
}

SQL_ENTRY_POINT(idempotency_stop_result);

Datum
idempotency_stop_result(PG_FUNCTION_ARGS)
{
	WorkRow work = {.stops_at = arg_time(fcinfo, 0),
					.deadline_at = arg_time(fcinfo, 1),
					.last_error = (Stored *) arg_jsonb(fcinfo, 2)};

	PG_RETURN_JSONB_P(key_stop_result(&work, NULL));
}
