/*
 * stream.c
 *	  Raising a stream's position.
 *
 * A stream is a row of the key table that never expires, with its position as the result.
 * A transaction that raises the position writes that row, and then applies the events above
 * the old position.  A second caller waits for the uncommitted row as it would for a key's,
 * and then reads the position that the first one committed, or the old one if it rolled back.
 * So the position and the events' effects always commit together.
 *
 * A caller that is not ahead of the position writes nothing.  Its commit still waits until
 * the position that it read is durable, as after the replay of a key.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/counters.h"
#include "common/errors.h"
#include "keys/stream.h"

#define NO_POSITION (-1)

SQL_ENTRY_POINT(idempotency_advance);

StreamCall
stream_arg_call(FunctionCallInfo fcinfo, int after_n)
{
	StreamCall call = {0};

	call.id.scope = key_arg_scope(fcinfo);
	call.id.key = key_arg_name(fcinfo, 1, "stream", MAX_KEY_BYTES);
	if (arg_given(fcinfo, after_n))
		call.after = position_from_arg(PG_GETARG_DATUM(after_n), "after", NO_POSITION);
	call.wait = key_arg_wait(fcinfo, after_n + 1);
	return call;
}

static Numeric
stream_position(const Entry *entry)
{
	Jsonb *stored = stored_jsonb(entry->row.result);
	JsonbValue value;

	if (stored == NULL || !JsonbExtractScalar(&stored->root, &value) || value.type != jbvNumeric)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("%s is a stream, but has no position", key_id_name(&entry->id)),
				errhint("Reset it with idempotency.forget, and advance it to where it was."));
	return DatumGetNumericCopy(NumericGetDatum(value.val.numeric));
}

static void
report_other_use(const KeyId *id)
{
	counters_add(COUNTER_MISMATCHES, 1);
	ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH), errmsg("%s is not a stream", key_id_name(id)),
			errdetail("That name is in use as a key."),
			errhint("Give streams a scope of their own."));
}

static void
report_gap(const StreamCall *call, Numeric position, bool is_new)
{
	const char *after = numeric_normalize(call->after);

	/* A standby may only be behind its primary, so it must not speak of a gap. */
	store_require_writable(&call->id);
	ereport(ERROR, errcode(ERRCODE_STREAM_GAP),
			errmsg("stream \"%s\" in scope \"%s\" has a gap", text_to_cstring(call->id.key),
				   text_to_cstring(call->id.scope)),
			is_new ? errdetail("This batch follows position %s, but the stream is new.", after)
				   : errdetail("This batch follows position %s, but the stream is at %s.", after,
							   numeric_normalize(position)),
			is_new ? errhint("To start it there, call idempotency.advance without \"after\".")
				   : errhint("Read the feed again from the stream's position."));
}

static void
write_position(Entry *entry, Numeric position)
{
	JsonbValue number = {.type = jbvNumeric, .val.numeric = position};

	entry->row = store_new_row(ROW_STREAM, ORIGIN_CLAIM, entry->now);
	entry->row.result = (Stored *) JsonbValueToJsonb(&number);
	store_write_row(entry);
}

Numeric
stream_advance(const StreamCall *call, Numeric upto)
{
	Entry entry;
	KeyState state;
	Numeric before;
	bool raises;

	if (held_find(&call->id) != NULL)
		report_other_use(&call->id);
	state = key_lock(&call->id, call->wait, 0, &entry);
	if (state != KEY_STREAM && state != KEY_MISSING)
		report_other_use(&call->id);

	before = state == KEY_STREAM ? stream_position(&entry) : int64_to_numeric(NO_POSITION);
	if (call->after != NULL && position_compare(before, call->after) < 0)
		report_gap(call, before, state == KEY_MISSING);

	raises = upto != NULL && position_compare(upto, before) > 0;
	if (raises)
	{
		write_position(&entry, upto);
		held_note_finished();
	}
	store_unlock(&entry);
	counters_add(raises ? COUNTER_CLAIMS : COUNTER_REPLAYS, 1);
	return before;
}

Datum
idempotency_advance(PG_FUNCTION_ARGS)
{
	StreamCall call = stream_arg_call(fcinfo, 3);
	Numeric upto = position_from_arg(arg_required(fcinfo, 2, "upto"), "upto", 0);

	PG_RETURN_NUMERIC(stream_advance(&call, upto));
}
