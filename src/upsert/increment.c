/*
 * increment.c
 *	  Adding to one row: increment, and add under a key that is already claimed.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "common/errors.h"
#include "common/json_object.h"
#include "upsert/increment.h"

SQL_ENTRY_POINT(idempotency_increment);
SQL_ENTRY_POINT(idempotency_add);

/* Of the JSON as given, so that a replay needs nothing of the table but its name. */
pg_uuid_t *
increment_digest(TableName name, JsonbContainer *match, JsonbContainer *deltas)
{
	digest_begin();
	digest_add_text(name.schema, (int) strlen(name.schema));
	digest_add_text(name.table, (int) strlen(name.table));
	digest_add_json(match);
	digest_add_json(deltas);
	return digest_end();
}

Jsonb *
increment_request(TableName name, JsonbContainer *match, JsonbContainer *deltas)
{
	JsonbParseState *builder = NULL;

	pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	json_push_string(&builder, WJB_KEY, "target");
	json_push_string(&builder, WJB_VALUE, quote_qualified_identifier(name.schema, name.table));
	json_push_string(&builder, WJB_KEY, "match");
	pushJsonbValue(&builder, WJB_VALUE, &(JsonbValue){.type = jbvBinary, .val.binary.data = match});
	json_push_string(&builder, WJB_KEY, "deltas");
	pushJsonbValue(&builder, WJB_VALUE,
				   &(JsonbValue){.type = jbvBinary, .val.binary.data = deltas});
	return JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL));
}

Outcome
increment_outcome(const Target *target, JsonbContainer *match, const Tally *tally,
				  const Stored *state)
{
	JsonbParseState *builder = NULL;
	JsonbValue matched = {.type = jbvBinary};

	matched.val.binary.data = match;

	pushJsonbValue(&builder, WJB_BEGIN_ARRAY, NULL);
	json_push_string(&builder, WJB_ELEM, target->layout->name.schema);
	json_push_string(&builder, WJB_ELEM, target->layout->name.table);
	pushJsonbValue(&builder, WJB_ELEM, &matched);
	tally_push_deltas(target, tally, &builder);
	return (Outcome){.result = state,
					 .detail = (Stored *) JsonbValueToJsonb(
						 pushJsonbValue(&builder, WJB_END_ARRAY, NULL))};
}

/* A copy that outlives target_close. */
static Stored *
for_caller(const void *value)
{
	return (Stored *) DatumGetPointer(SPI_datumTransfer(PointerGetDatum(value), false, -1));
}

static void
name_key(void *id)
{
	errcontext("while incrementing for %s", key_id_name(id));
}

static Outcome
apply(KeyId *id, Oid relid, JsonbContainer *match, JsonbContainer *deltas, bool create_missing)
{
	ErrorContextCallback context = {error_context_stack, name_key, id};
	Target *target;
	Tally *tally;
	Outcome outcome;

	error_context_stack = &context;
	target = target_open(relid, RowExclusiveLock);
	tally = tally_read(target, match, deltas, 0);
	tallies_apply(target, list_make1(tally), create_missing);
	outcome = increment_outcome(target, match, tally, for_caller(tally_result(target, tally)));
	outcome.detail = for_caller(outcome.detail);
	target_close(target);
	error_context_stack = context.previous;
	return outcome;
}

Datum
idempotency_increment(PG_FUNCTION_ARGS)
{
	KeyCall call = {.id = key_arg_id(fcinfo), .origin = ORIGIN_INCREMENT};
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 2, "target"));
	JsonbContainer *match = json_arg_object(fcinfo, 3, "match");
	JsonbContainer *deltas = json_arg_object(fcinfo, 4, "deltas");
	TableName name;
	Outcome outcome;
	bool applied;

	call.wait = key_arg_wait(fcinfo, 5);
	key_arg_policy(fcinfo, 6, &call);
	name = layout_recorded_name(relid);
	call.digest = increment_digest(name, match, deltas);
	call.request = call.keeps_request ? increment_request(name, match, deltas) : NULL;

	applied = claim_begin(&call, &outcome) == CLAIM_GRANTED;
	if (applied)
	{
		outcome = apply(&call.id, relid, match, deltas, arg_bool(fcinfo, 7, true));
		claim_finish(&call.id, &outcome);
	}
	return result_row(fcinfo, column_value(BoolGetDatum(applied)), column_pointer(outcome.result));
}

Datum
idempotency_add(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	JsonbContainer *match = json_arg_object(fcinfo, 1, "match");
	JsonbContainer *deltas = json_arg_object(fcinfo, 2, "deltas");
	Target *target;
	Tally *tally;
	Stored *state;

	if (!held_protects_transaction())
		ereport(ERROR, errcode(ERRCODE_KEY_NOT_HELD),
				errmsg("add needs an idempotency key in the same transaction"),
				errdetail("This transaction has claimed no key, so a retry would add again. "
						  "A replayed key does not count."),
				errhint("Call it only after claim or once has answered true, or use increment."));

	target = target_open(relid, RowExclusiveLock);
	tally = tally_read(target, match, deltas, 0);
	tallies_apply(target, list_make1(tally), arg_bool(fcinfo, 3, true));
	state = for_caller(tally_result(target, tally));
	target_close(target);
	PG_RETURN_POINTER(state);
}
