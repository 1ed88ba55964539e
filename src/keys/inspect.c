/*
 * inspect.c
 *	  All that is known of a key, for people.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/numeric.h"

#include "common/json_object.h"
#include "keys/keys.h"

/* Each of these leaves its member out if there is no value. */
static void
add_json(JsonbParseState **report, const char *name, const void *value)
{
	if (value != NULL)
		json_push_member(report, name, stored_jsonb(value));
}

static void
add_string(JsonbParseState **report, const char *name, const char *value)
{
	if (value == NULL)
		return;
	json_push_string(report, WJB_KEY, name);
	json_push_string(report, WJB_VALUE, value);
}

static void
add_count(JsonbParseState **report, const char *name, int64 value)
{
	JsonbValue number = {.type = jbvNumeric, .val.numeric = int64_to_numeric(value)};

	if (value != 0)
		add_json(report, name, JsonbValueToJsonb(&number));
}

static void
add_time(JsonbParseState **report, const char *name, TimestampTz value)
{
	if (value != NEVER)
		add_string(report, name,
				   JsonEncodeDateTime(NULL, TimestampTzGetDatum(value), TIMESTAMPTZOID, NULL));
}

static void
add_uuid(JsonbParseState **report, const char *name, const pg_uuid_t *value)
{
	if (value != NULL)
		add_string(report, name,
				   DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(value))));
}

static void
add_work(JsonbParseState **report, const WorkRow *work)
{
	add_count(report, "attempt", work->attempt);
	add_string(report, "holder", work->holder != NULL ? text_to_cstring(work->holder) : NULL);
	add_json(report, "steps", work->steps);
	add_json(report, "last_error", work->last_error);
}

static void
add_entry(JsonbParseState **report, const Entry *entry, KeyState state)
{
	const KeyRow *row = &entry->row;
	bool is_open = row->state == ROW_UNFINISHED || row->state == ROW_ISSUED;

	add_uuid(report, "digest", row->digest);
	add_uuid(report, "run_id", row->run_id);
	add_json(report, "request", key_request(entry));
	add_time(report, "started_at", is_open ? row->written_at : row->started_at);
	add_time(report, "expires_at", key_expiry(entry, state));
	if (key_is_used(state))
		add_time(report, "finished_at", is_open ? entry->work.stops_at : row->written_at);
	if (key_is_finished(state))
		add_json(report, "result", key_outcome(entry).result);
	if (state == KEY_STREAM)
		add_json(report, "position", row->result);

	if (entry->has_work)
		add_work(report, &entry->work);
	else
	{
		add_count(report, "attempt", row->attempt);
		add_json(report, "steps", row->steps);
	}
}

SQL_ENTRY_POINT(idempotency_inspect);

Datum
idempotency_inspect(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	JsonbParseState *report = NULL;
	Entry entry;
	KeyState state;

	store_read(&id, &entry);
	state = key_state(&entry);

	/* The answer must not depend on whether purge has freed the outcome yet. */
	if (state == KEY_SPENT)
	{
		entry.row = key_spent_row(&entry);
		entry.has_work = false;
	}

	(void) pushJsonbValue(&report, WJB_BEGIN_OBJECT, NULL);
	add_string(&report, "state", text_to_cstring(key_state_name(state)));
	if (state != KEY_MISSING)
		add_entry(&report, &entry, state);
	add_count(&report, "held_by", held_find(&id) != NULL ? MyProcPid : store_holder(&id));
	PG_RETURN_JSONB_P(JsonbValueToJsonb(pushJsonbValue(&report, WJB_END_OBJECT, NULL)));
}
