/*
 * increment_batch.c
 *	  Applying many increments, once for each key.
 *
 * All keys are claimed, in key order, before any row is touched.  increment
 * also takes its key first, so nobody waits for a key while holding a row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "common/errors.h"
#include "upsert/increment.h"

#define EVENT_SHAPE "{\"key\": \"evt-1\", \"match\": {\"id\": 1}, \"deltas\": {\"total\": 5}}"

SQL_ENTRY_POINT(idempotency_increment_batch);

/* An event, and what became of its key. */
typedef struct Claimant
{
	Event *event;
	const pg_uuid_t *digest;
	ClaimAnswer answer;
	const struct Claimant *repeats; /* the earlier one that claimed its key */
	const Stored *result;
} Claimant;

static void
read_key(Event *event, JsonbValue *value)
{
	if (value->type == jbvString)
		event->key = cstring_to_text_with_len(value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		event->key = cstring_to_text(numeric_normalize(value->val.numeric));
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key of %s must be a JSON string or number, not a JSON %s",
					   place_name(event->place), JsonbTypeName(value)),
				errhint("Write each event as %s.", EVENT_SHAPE));

	if (VARSIZE_ANY_EXHDR(event->key) == 0 || VARSIZE_ANY_EXHDR(event->key) > MAX_KEY_BYTES)
		(void) key_checked_name(PointerGetDatum(event->key),
								psprintf("key of %s", place_name(event->place)), MAX_KEY_BYTES);
}

static List *
read_claimants(FunctionCallInfo fcinfo, int n, TableName table)
{
	static const EventForm form = {"events", "event", EVENT_SHAPE, "key", read_key};
	List *claimants = NIL;
	ListCell *cell;

	foreach (cell, events_from_arg(fcinfo, n, &form))
	{
		Claimant *claimant = palloc0(sizeof(Claimant));

		claimant->event = lfirst(cell);
		claimant->digest = event_digest(claimant->event, table);
		claimants = lappend(claimants, claimant);
	}
	return claimants;
}

static int
compare_claimants(const ListCell *first, const ListCell *second)
{
	const Event *a = ((const Claimant *) lfirst(first))->event;
	const Event *b = ((const Claimant *) lfirst(second))->event;
	int order = compare_as_bytes(a->key, b->key);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : places_compare(a->place, b->place);
}

static void
answer_repeat(const KeyCall *call, Claimant *claimant, const Claimant *first)
{
	if (memcmp(claimant->digest, first->digest, sizeof(pg_uuid_t)) == 0)
	{
		claimant->answer = CLAIM_REPLAYED;
		claimant->repeats = first;
	}
	else if (call->skip_mismatch)
		claimant->answer = CLAIM_MISMATCH;
	else
		ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
				errmsg("%s was used with a different request", key_id_name(&call->id)),
				errdetail("Events %d and %d of this batch share it.",
						  (int) first->event->place.ordinal, (int) claimant->event->place.ordinal),
				errhint("Give each event its own key, or pass on_mismatch => 'skip'."));
}

/* Returns the Claimants that are to be applied, in key order. */
static List *
claim_keys(KeyCall *call, const List *claimants, TableName table)
{
	List *sorted = list_copy(claimants);
	List *granted = NIL;
	ListCell *cell;

	list_sort(sorted, compare_claimants);
	locks_expect_keys(list_length(claimants));
	foreach (cell, sorted)
	{
		Claimant *claimant = lfirst(cell);
		const Claimant *first = granted != NIL ? llast(granted) : NULL;
		Outcome replay;

		CHECK_FOR_INTERRUPTS();
		call->id.key = claimant->event->key;
		call->digest = claimant->digest;
		if (first != NULL && compare_as_bytes(first->event->key, claimant->event->key) == 0)
		{
			answer_repeat(call, claimant, first);
			continue;
		}
		call->request = call->keeps_request ? event_as_request(claimant->event, table) : NULL;
		claimant->answer = claim_begin(call, &replay);
		if (claimant->answer == CLAIM_GRANTED)
			granted = lappend(granted, claimant);
		else if (claimant->answer == CLAIM_REPLAYED)
			claimant->result = (Stored *) stored_jsonb(replay.result);
	}
	return granted;
}

static void
apply_claimants(const Target *target, const List *claimants, bool create_missing)
{
	List *events = NIL;
	ListCell *cell;

	foreach (cell, claimants)
	{
		const Claimant *claimant = lfirst(cell);

		if (claimant->answer == CLAIM_GRANTED)
			events = lappend(events, claimant->event);
	}
	tallies_apply(target, events, create_missing);
}

static void
finish_keys(const Target *target, text *scope, const List *granted)
{
	MemoryContext call = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(call, "idempotency event", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach (cell, granted)
	{
		Claimant *claimant = lfirst(cell);
		Outcome outcome;

		CHECK_FOR_INTERRUPTS();
		claimant->result = (Stored *) tally_result(target, claimant->event);
		MemoryContextSwitchTo(scratch);
		outcome = increment_outcome(target, claimant->event, claimant->result);
		claim_finish(&(KeyId){scope, claimant->event->key}, &outcome);
		MemoryContextSwitchTo(call);
		MemoryContextReset(scratch);
	}
}

static void
return_claimants(FunctionCallInfo fcinfo, const List *claimants)
{
	ListCell *cell;

	foreach (cell, claimants)
	{
		const Claimant *claimant = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		result_set_add(fcinfo, column_pointer(claimant->event->key),
					   column_value(BoolGetDatum(claimant->answer == CLAIM_GRANTED)),
					   column_pointer(claimant->repeats != NULL ? claimant->repeats->result
																: claimant->result),
					   column_value(BoolGetDatum(claimant->answer == CLAIM_MISMATCH)));
	}
}

Datum
idempotency_increment_batch(PG_FUNCTION_ARGS)
{
	static const char *const on_mismatch[] = {"error", "skip", NULL};
	KeyCall call = {.id.scope = key_arg_scope(fcinfo), .origin = ORIGIN_INCREMENT};
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 1, "target"));
	TableName table;
	List *claimants;
	List *granted;
	Target *target;

	call.wait = key_arg_wait(fcinfo, 3);
	key_arg_policy(fcinfo, 4, &call);
	call.skip_mismatch = arg_option(fcinfo, 6, "on_mismatch", on_mismatch) == 1;
	table = layout_recorded_name(relid);
	claimants = read_claimants(fcinfo, 2, table);
	result_set_begin(fcinfo);

	granted = claim_keys(&call, claimants, table);
	if (granted == NIL)
	{
		return_claimants(fcinfo, claimants);
		return (Datum) 0;
	}

	target = target_open(relid, RowExclusiveLock);
	apply_claimants(target, claimants, arg_bool(fcinfo, 5, true));
	finish_keys(target, call.id.scope, granted);
	return_claimants(fcinfo, claimants);
	target_close(target);
	return (Datum) 0;
}
