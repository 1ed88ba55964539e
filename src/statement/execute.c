/*
 * execute.c
 *	  Claim, work and complete in one call.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/json_object.h"
#include "exec/exec.h"
#include "keys/keys.h"
#include "statement/row_collector.h"
#include "statement/row_count.h"

enum
{
	ARG_STATEMENT = 2,
	ARG_PARAMS,
	ARG_REQUEST,
	ARG_WAIT,
	ARG_TTL,
	ARG_EXPECT_ROWS
};

static pg_uuid_t *
digest_call(const text *statement, Jsonb *params, Jsonb *request)
{
	if (request != NULL)
		return digest_request(request);
	digest_begin();
	digest_add_text(VARDATA_ANY(statement), VARSIZE_ANY_EXHDR(statement));
	digest_add_json(&params->root);
	return digest_end();
}

static Jsonb *
describe_call(const text *statement, Jsonb *params)
{
	JsonbParseState *builder = NULL;

	(void) pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	json_push_string(&builder, WJB_KEY, "statement");
	json_push_string(&builder, WJB_VALUE, text_to_cstring(statement));
	json_push_member(&builder, "params", params);
	return JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL));
}

static Jsonb *
run_work(const KeyId *id, const text *statement, Jsonb *params, int64 expected)
{
	DestReceiver *rows = row_collector_begin(id);
	int64 count = (int64) exec_run(statement, params, rows);

	/* SHOW, EXPLAIN, FETCH and CALL return rows without counting them. */
	count = Max(count, row_collector_count(rows));
	row_count_check(id, count, expected);
	return row_collector_end(rows, count);
}

SQL_ENTRY_POINT(idempotency_execute);

Datum
idempotency_execute(PG_FUNCTION_ARGS)
{
	KeyCall call = {.id = key_arg_id(fcinfo), .origin = ORIGIN_EXECUTE};
	const text *statement = DatumGetTextPP(arg_required(fcinfo, ARG_STATEMENT, "statement"));
	Jsonb *params = exec_arg_params(fcinfo, ARG_PARAMS);
	int64 expected = row_count_arg(fcinfo, ARG_EXPECT_ROWS);
	Outcome outcome = {0};
	bool executed;

	call.wait = key_arg_wait(fcinfo, ARG_WAIT);
	key_arg_policy(fcinfo, ARG_TTL, &call);
	call.request = arg_jsonb(fcinfo, ARG_REQUEST);
	call.digest = digest_call(statement, params, call.request);
	if (call.request == NULL && call.keeps_request)
		call.request = describe_call(statement, params);

	executed = claim_begin(&call, &outcome) == CLAIM_GRANTED;
	if (executed)
	{
		outcome = (Outcome){.result = (Stored *) run_work(&call.id, statement, params, expected)};
		claim_finish(&call.id, &outcome);
	}
	return result_row(fcinfo, column_value(BoolGetDatum(executed)), column_pointer(outcome.result));
}
