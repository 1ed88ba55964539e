/*
 * increment.c
 *	  increment, which claims its own key, and add and add_batch, which rely on another call's.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"

#include "common/errors.h"
#include "common/json_object.h"
#include "upsert/increment.h"

SQL_ENTRY_POINT(idempotency_increment);
SQL_ENTRY_POINT(idempotency_add);
SQL_ENTRY_POINT(idempotency_add_batch);

Outcome
increment_outcome(const Target *target, const Event *event, const Stored *state)
{
	JsonbParseState *builder = NULL;
	JsonbValue matched = {.type = jbvBinary};

	matched.val.binary.data = event->parts[PART_MATCH];

	pushJsonbValue(&builder, WJB_BEGIN_ARRAY, NULL);
	json_push_string(&builder, WJB_ELEM, target->layout->name.schema);
	json_push_string(&builder, WJB_ELEM, target->layout->name.table);
	pushJsonbValue(&builder, WJB_ELEM, &matched);
	tally_push_deltas(target, event, &builder);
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
apply(KeyId *id, Oid relid, Event *event, bool create_missing)
{
	ErrorContextCallback context = {error_context_stack, name_key, id};
	Target *target;
	Outcome outcome;

	error_context_stack = &context;
	target = target_open(relid, RowExclusiveLock);
	tallies_apply(target, list_make1(event), create_missing);
	outcome = increment_outcome(target, event, for_caller(tally_result(target, event)));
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
	Event *event = event_from_args(fcinfo, 3);
	TableName name;
	Outcome outcome;
	bool applied;

	call.wait = key_arg_wait(fcinfo, 5);
	key_arg_policy(fcinfo, 6, &call);
	name = layout_recorded_name(relid);
	call.digest = event_digest(event, name);
	call.request = call.keeps_request ? event_as_request(event, name) : NULL;

	applied = claim_begin(&call, &outcome) == CLAIM_GRANTED;
	if (applied)
	{
		outcome = apply(&call.id, relid, event, arg_bool(fcinfo, 7, true));
		claim_finish(&call.id, &outcome);
	}
	return result_row(fcinfo, column_value(BoolGetDatum(applied)), column_pointer(outcome.result));
}

static void
require_protection(const char *function, const char *otherwise)
{
	if (!held_protects_transaction())
		ereport(ERROR, errcode(ERRCODE_KEY_NOT_HELD),
				errmsg("%s needs an idempotency key in the same transaction", function),
				errdetail("This transaction has claimed no key, so a retry would add again. "
						  "A replayed key does not count."),
				errhint("Call it only after claim or once has answered true, or %s.", otherwise));
}

Datum
idempotency_add(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	Event *event = event_from_args(fcinfo, 1);
	Target *target;
	Stored *state;

	require_protection("add", "use increment");
	target = target_open(relid, RowExclusiveLock);
	tallies_apply(target, list_make1(event), arg_bool(fcinfo, 3, true));
	state = for_caller(tally_result(target, event));
	target_close(target);
	PG_RETURN_POINTER(state);
}

Datum
idempotency_add_batch(PG_FUNCTION_ARGS)
{
	static const EventForm form = {.argument = "changes",
								   .noun = "change",
								   .example =
									   "{\"match\": {\"id\": 1}, \"deltas\": {\"total\": 5}}"};
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	List *events = events_from_arg(fcinfo, 1, &form);
	Target *target;
	ListCell *cell;

	result_set_begin(fcinfo);

	/* A repeated batch of a stream leaves no changes, and its caller need not test for that. */
	if (events == NIL)
		return (Datum) 0;
	require_protection("add_batch", "advance has raised a position");
	target = target_open(relid, RowExclusiveLock);
	tallies_apply(target, events, arg_bool(fcinfo, 2, true));
	foreach (cell, events)
	{
		CHECK_FOR_INTERRUPTS();
		result_set_add(fcinfo, column_pointer(tally_result(target, lfirst(cell))));
	}
	target_close(target);
	return (Datum) 0;
}
