/*
 * increment_stream.c
 *	  Applying the events of a stream that lie above its position.
 *
 * The stream is advanced before any row is touched, as a key is claimed first.  An error
 * in an event rolls the new position back with everything else.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/counters.h"
#include "common/errors.h"
#include "keys/stream.h"
#include "upsert/tally.h"

#define EVENT_SHAPE "{\"position\": 1, \"match\": {\"id\": 1}, \"deltas\": {\"total\": 5}}"

SQL_ENTRY_POINT(idempotency_increment_stream);

static void
read_position(Event *event, JsonbValue *value)
{
	event->place.in_stream = position_from_json(value, event->place.ordinal);
}

static Numeric
position_of(const Event *event)
{
	return event->place.in_stream;
}

static int
compare_events(const ListCell *first, const ListCell *second)
{
	const Event *a = lfirst(first);
	const Event *b = lfirst(second);
	int order = position_compare(position_of(a), position_of(b));

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : places_compare(a->place, b->place);
}

static void
report_shared_position(const Event *first, const Event *second)
{
	counters_add(COUNTER_MISMATCHES, 1);
	ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
			errmsg("two different events have position %s", numeric_normalize(position_of(first))),
			errdetail("They are events %lld and %lld of this batch.",
					  (long long) first->place.ordinal, (long long) second->place.ordinal),
			errhint("Give each event a position of its own."));
}

/* Sorts the events, and returns the first for each position.  Any others must equal that one. */
static List *
one_for_each_position(List *events, TableName table)
{
	List *distinct = NIL;
	const pg_uuid_t *last_digest = NULL;
	ListCell *cell;

	list_sort(events, compare_events);
	foreach (cell, events)
	{
		Event *event = lfirst(cell);
		const Event *last = distinct != NIL ? llast(distinct) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (last == NULL || position_compare(position_of(last), position_of(event)) != 0)
		{
			distinct = lappend(distinct, event);
			last_digest = NULL;
			continue;
		}
		if (last_digest == NULL)
			last_digest = event_digest(last, table);
		if (memcmp(last_digest, event_digest(event, table), UUID_LEN) != 0)
			report_shared_position(last, event);
	}
	return distinct;
}

/* Those of a sorted list that lie above a position. */
static List *
events_above(List *events, Numeric position)
{
	int old = 0;

	while (old < list_length(events) &&
		   position_compare(position_of(list_nth(events, old)), position) <= 0)
		old++;
	return list_copy_tail(events, old);
}

Datum
idempotency_increment_stream(PG_FUNCTION_ARGS)
{
	static const EventForm form = {"events", "event", EVENT_SHAPE, "position", read_position};
	StreamCall call = stream_arg_call(fcinfo, 4);
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 2, "target"));
	List *given = events_from_arg(fcinfo, 3, &form);
	List *events = one_for_each_position(given, layout_recorded_name(relid));
	Numeric before = stream_advance(&call, events != NIL ? position_of(llast(events)) : NULL);

	events = events_above(events, before);
	if (events != NIL)
	{
		Target *target = target_open(relid, RowExclusiveLock);

		tallies_apply(target, events, arg_bool(fcinfo, 6, true));
		target_close(target);
	}
	return result_row(fcinfo, column_value(Int64GetDatum(list_length(events))),
					  column_value(Int64GetDatum(list_length(given) - list_length(events))));
}
