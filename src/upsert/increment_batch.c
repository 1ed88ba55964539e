/*
 * increment_batch.c
 *	  Applying many increments, once for each key.
 *
 * All keys are claimed, in key order, before any row is touched.  increment
 * also takes its key first, so nobody waits for a key while holding a row.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "common/errors.h"
#include "upsert/increment.h"

#define EVENT_SHAPE "{\"key\": \"evt-1\", \"match\": {\"id\": 1}, \"deltas\": {\"total\": 5}}"

SQL_ENTRY_POINT(idempotency_increment_batch);

typedef struct Event
{
	int position;
	text *key;
	JsonbContainer *match;
	JsonbContainer *deltas;
	const pg_uuid_t *digest;
	ClaimAnswer answer;
	const struct Event *repeats; /* the earlier event that claimed its key */
	Tally *tally;
	const Stored *result;
} Event;

static bool
is_named(const JsonbValue *name, const char *word)
{
	return name->val.string.len == (int) strlen(word) &&
		   memcmp(name->val.string.val, word, name->val.string.len) == 0;
}

static void
require_not_null(const JsonbValue *value, const char *member, int position)
{
	if (value->type == jbvNull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s of event %d must not be null", member, position),
				errhint("Write each event as %s.", EVENT_SHAPE));
}

static text *
read_key(JsonbValue *value, int position)
{
	text *key;

	require_not_null(value, "key", position);
	if (value->type == jbvString)
		key = cstring_to_text_with_len(value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		key = cstring_to_text(numeric_normalize(value->val.numeric));
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key of event %d must be a JSON string or number, not a JSON %s", position,
					   JsonbTypeName(value)),
				errhint("Write each event as %s.", EVENT_SHAPE));

	if (VARSIZE_ANY_EXHDR(key) == 0 || VARSIZE_ANY_EXHDR(key) > MAX_KEY_BYTES)
		return key_checked_name(PointerGetDatum(key), psprintf("key of event %d", position),
								MAX_KEY_BYTES);
	return key;
}

static void
read_member(Event *event, const JsonbValue *name, JsonbValue *value)
{
	if (is_named(name, "key"))
		event->key = read_key(value, event->position);
	else if (is_named(name, "match"))
	{
		require_not_null(value, "match", event->position);
		event->match = json_require_members(value, (Place){"match of event", event->position});
	}
	else if (is_named(name, "deltas"))
	{
		require_not_null(value, "deltas", event->position);
		event->deltas = json_require_members(value, (Place){"deltas of event", event->position});
	}
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("event %d has the unknown member \"%.*s\"", event->position,
					   pg_mbcliplen(name->val.string.val, name->val.string.len, NAMEDATALEN),
					   name->val.string.val),
				errhint("Write each event as %s.", EVENT_SHAPE));
}

static Event *
read_event(const JsonbValue *json, int position, TableName table)
{
	Event *event = palloc0(sizeof(Event));
	JsonbIterator *iterator = JsonbIteratorInit(
		json_require(json, WJB_BEGIN_OBJECT, (Place){"event", position}, EVENT_SHAPE));
	JsonbValue name;
	JsonbValue value;

	CHECK_FOR_INTERRUPTS();
	event->position = position;
	JsonbIteratorNext(&iterator, &name, true);
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		JsonbIteratorNext(&iterator, &value, true);
		read_member(event, &name, &value);
	}
	if (event->key == NULL || event->match == NULL || event->deltas == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("event %d has no \"%s\"", position,
					   event->key == NULL ? "key" : (event->match == NULL ? "match" : "deltas")),
				errhint("Write each event as %s.", EVENT_SHAPE));
	event->digest = increment_digest(table, event->match, event->deltas);
	return event;
}

static List *
read_events(Jsonb *json, TableName table)
{
	List *events = NIL;
	JsonbIterator *iterator;
	JsonbValue value;

	JsonbToJsonbValue(json, &value);
	iterator = JsonbIteratorInit(
		json_require(&value, WJB_BEGIN_ARRAY, (Place){"events", 0}, "[" EVENT_SHAPE ", ...]"));
	JsonbIteratorNext(&iterator, &value, true);
	while (JsonbIteratorNext(&iterator, &value, true) == WJB_ELEM)
		events = lappend(events, read_event(&value, list_length(events) + 1, table));
	return events;
}

static int
compare_events(const ListCell *first, const ListCell *second)
{
	const Event *a = lfirst(first);
	const Event *b = lfirst(second);
	int order = compare_as_bytes(a->key, b->key);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : a->position - b->position;
}

static void
answer_repeat(const KeyCall *call, Event *event, const Event *first)
{
	if (memcmp(event->digest, first->digest, sizeof(pg_uuid_t)) == 0)
	{
		event->answer = CLAIM_REPLAYED;
		event->repeats = first;
	}
	else if (call->skip_mismatch)
		event->answer = CLAIM_MISMATCH;
	else
		ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
				errmsg("%s was used with a different request", key_id_name(&call->id)),
				errdetail("Events %d and %d of this batch share it.", first->position,
						  event->position),
				errhint("Give each event its own key, or pass on_mismatch => 'skip'."));
}

/* Returns the events that are to be applied, in key order. */
static List *
claim_keys(KeyCall *call, const List *events, TableName table)
{
	List *sorted = list_copy(events);
	List *granted = NIL;
	ListCell *cell;

	list_sort(sorted, compare_events);
	locks_expect_keys(list_length(events));
	foreach (cell, sorted)
	{
		Event *event = lfirst(cell);
		const Event *first = granted != NIL ? llast(granted) : NULL;
		Outcome replay;

		CHECK_FOR_INTERRUPTS();
		call->id.key = event->key;
		call->digest = event->digest;
		if (first != NULL && compare_as_bytes(first->key, event->key) == 0)
		{
			answer_repeat(call, event, first);
			continue;
		}
		call->request =
			call->keeps_request ? increment_request(table, event->match, event->deltas) : NULL;
		event->answer = claim_begin(call, &replay);
		if (event->answer == CLAIM_GRANTED)
			granted = lappend(granted, event);
		else if (event->answer == CLAIM_REPLAYED)
			event->result = (Stored *) stored_jsonb(replay.result);
	}
	return granted;
}

static void
apply_events(const Target *target, const List *events, bool create_missing)
{
	List *tallies = NIL;
	ListCell *cell;

	foreach (cell, events)
	{
		Event *event = lfirst(cell);

		if (event->answer != CLAIM_GRANTED)
			continue;
		event->tally = tally_read(target, event->match, event->deltas, event->position);
		tallies = lappend(tallies, event->tally);
	}
	tallies_apply(target, tallies, create_missing);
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
		Event *event = lfirst(cell);
		Outcome outcome;

		CHECK_FOR_INTERRUPTS();
		event->result = (Stored *) tally_result(target, event->tally);
		MemoryContextSwitchTo(scratch);
		outcome = increment_outcome(target, event->match, event->tally, event->result);
		claim_finish(&(KeyId){scope, event->key}, &outcome);
		MemoryContextSwitchTo(call);
		MemoryContextReset(scratch);
	}
}

static void
return_events(FunctionCallInfo fcinfo, const List *events)
{
	ListCell *cell;

	foreach (cell, events)
	{
		const Event *event = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		result_set_add(fcinfo, column_pointer(event->key),
					   column_value(BoolGetDatum(event->answer == CLAIM_GRANTED)),
					   column_pointer(event->repeats != NULL ? event->repeats->result
															 : event->result),
					   column_value(BoolGetDatum(event->answer == CLAIM_MISMATCH)));
	}
}

Datum
idempotency_increment_batch(PG_FUNCTION_ARGS)
{
	static const char *const on_mismatch[] = {"error", "skip", NULL};
	KeyCall call = {.id.scope = key_arg_scope(fcinfo), .origin = ORIGIN_INCREMENT};
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 1, "target"));
	Jsonb *json = DatumGetJsonbP(arg_required(fcinfo, 2, "events"));
	TableName table;
	List *events;
	List *granted;
	Target *target;

	call.wait = key_arg_wait(fcinfo, 3);
	key_arg_policy(fcinfo, 4, &call);
	call.skip_mismatch = arg_option(fcinfo, 6, "on_mismatch", on_mismatch) == 1;
	table = layout_recorded_name(relid);
	events = read_events(json, table);
	result_set_begin(fcinfo);

	granted = claim_keys(&call, events, table);
	if (granted == NIL)
	{
		return_events(fcinfo, events);
		return (Datum) 0;
	}

	target = target_open(relid, RowExclusiveLock);
	apply_events(target, events, arg_bool(fcinfo, 5, true));
	finish_keys(target, call.id.scope, granted);
	return_events(fcinfo, events);
	target_close(target);
	return (Datum) 0;
}
