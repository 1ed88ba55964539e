/*
 * event.c
 *	  Reading events from a caller's JSON.
 *
 * Nothing here looks at the target's columns, so that a repeat is recognized
 * whatever has become of them.  tally.c reads the values of the events that are applied.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/json_object.h"
#include "keys/keys.h"
#include "upsert/event.h"

static const char *const part_names[PART_COUNT] = {"match", "deltas", "min", "max"};

/* An event's members, before any check.  Those that it lacks have the type ABSENT. */
typedef struct Members
{
	JsonbValue label;
	JsonbValue parts[PART_COUNT];
	JsonbValue unknown_name;
} Members;

/* An iterator gives any nested array as jbvBinary, so no member has this type. */
#define ABSENT jbvArray

const char *
event_part_name(EventPart part)
{
	return part_names[part];
}

Place
event_part_place(const Event *event, EventPart part)
{
	Place place = event->place;

	place.noun = event->part_nouns[part];
	return place;
}

static bool
is_named(const JsonbValue *name, const char *word)
{
	return word != NULL && strncmp(word, name->val.string.val, name->val.string.len) == 0 &&
		   word[name->val.string.len] == '\0';
}

/* NULL for a name that events don't have. */
static JsonbValue *
member_named(Members *members, const JsonbValue *name, const EventForm *form)
{
	for (int part = 0; part < PART_COUNT; part++)
		if (is_named(name, part_names[part]))
			return &members->parts[part];
	return is_named(name, form->label) ? &members->label : NULL;
}

static void
collect_members(JsonbContainer *object, const EventForm *form, Members *members)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbValue name;
	JsonbValue ignored;

	members->label.type = members->unknown_name.type = ABSENT;
	for (int part = 0; part < PART_COUNT; part++)
		members->parts[part].type = ABSENT;

	JsonbIteratorNext(&iterator, &name, true);
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		JsonbValue *member = member_named(members, &name, form);

		if (member == NULL && members->unknown_name.type == ABSENT)
			members->unknown_name = name;
		JsonbIteratorNext(&iterator, member != NULL ? member : &ignored, true);
	}
}

static void
require_member(const Event *event, const EventForm *form, const char *name, const JsonbValue *value)
{
	if (value->type == ABSENT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s has no \"%s\"", place_name(event->place), name),
				errhint("Write each %s as %s.", form->noun, form->example));
	if (value->type == jbvNull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s of %s must not be null", name, place_name(event->place)),
				errhint("Write each %s as %s.", form->noun, form->example));
}

static void
read_part(Event *event, const EventForm *form, const Members *members, EventPart part)
{
	require_member(event, form, part_names[part], &members->parts[part]);
	event->parts[part] = json_require_members(&members->parts[part], event_part_place(event, part));
}

/* A client that always sends all three operations sends those it has no use for as null or {}. */
static bool
is_unused(const JsonbValue *operation)
{
	return operation->type == ABSENT || operation->type == jbvNull ||
		   (operation->type == jbvBinary && JsonContainerIsObject(operation->val.binary.data) &&
			JsonContainerSize(operation->val.binary.data) == 0);
}

static void
read_operations(Event *event, const EventForm *form, const Members *members)
{
	EventPart blamed = PART_DELTAS;
	bool any = false;

	for (EventPart part = PART_DELTAS; part < PART_COUNT; part++)
	{
		if (!is_unused(&members->parts[part]))
		{
			read_part(event, form, members, part);
			any = true;
		}
		if (members->parts[blamed].type == ABSENT && members->parts[part].type != ABSENT)
			blamed = part;
	}

	/* This raises an error, which says whether the member is missing, null or empty. */
	if (!any)
		read_part(event, form, members, blamed);
}

static void
read_event(Event *event, const JsonbValue *json, const EventForm *form)
{
	Members members;
	const JsonbValue *unknown = &members.unknown_name;

	collect_members(json_require(json, WJB_BEGIN_OBJECT, event->place, form->example), form,
					&members);

	/* The label comes first, so that any other error can name the event's position. */
	if (members.label.type != ABSENT && members.label.type != jbvNull)
		form->read_label(event, &members.label);
	if (unknown->type != ABSENT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s has the unknown member \"%.*s\"", place_name(event->place),
					   pg_mbcliplen(unknown->val.string.val, unknown->val.string.len, NAMEDATALEN),
					   unknown->val.string.val),
				errhint("Write each %s as %s.", form->noun, form->example));
	if (form->label != NULL)
		require_member(event, form, form->label, &members.label);
	read_part(event, form, &members, PART_MATCH);
	event->match_bytes = members.parts[PART_MATCH].val.binary.len;
	read_operations(event, form, &members);
}

List *
events_from_arg(FunctionCallInfo fcinfo, int n, const EventForm *form)
{
	const char **part_nouns = palloc(sizeof(part_names));
	List *events = NIL;
	JsonbIterator *iterator;
	JsonbValue value;

	for (int part = 0; part < PART_COUNT; part++)
		part_nouns[part] = psprintf("%s of %s", part_names[part], form->noun);

	JsonbToJsonbValue(DatumGetJsonbP(arg_required(fcinfo, n, form->argument)), &value);
	iterator = JsonbIteratorInit(json_require(&value, WJB_BEGIN_ARRAY, (Place){form->argument, 0},
											  psprintf("[%s, ...]", form->example)));
	JsonbIteratorNext(&iterator, &value, true);
	while (JsonbIteratorNext(&iterator, &value, true) == WJB_ELEM)
	{
		Event *event = palloc(sizeof(Event));

		CHECK_FOR_INTERRUPTS();
		*event = (Event){.place = {form->noun, list_length(events) + 1}, .part_nouns = part_nouns};
		read_event(event, &value, form);
		events = lappend(events, event);
	}
	return events;
}

Event *
event_from_args(FunctionCallInfo fcinfo, int n)
{
	Event *event = palloc(sizeof(Event));

	*event = (Event){.place = {"event", 0}, .part_nouns = part_names};
	event->parts[PART_MATCH] = json_arg_object(fcinfo, n, "match");
	event->parts[PART_DELTAS] = json_arg_object(fcinfo, n + 1, "deltas");
	return event;
}

/* "min" and "max" follow their names, and add nothing to the digest of an event without them. */
pg_uuid_t *
event_digest(const Event *event, TableName name)
{
	digest_begin();
	digest_add_text(name.schema, (int) strlen(name.schema));
	digest_add_text(name.table, (int) strlen(name.table));
	for (EventPart part = PART_MATCH; part < PART_COUNT; part++)
	{
		if (event->parts[part] == NULL)
			continue;
		if (part > PART_DELTAS)
			digest_add_text(part_names[part], (int) strlen(part_names[part]));
		digest_add_json(event->parts[part]);
	}
	return digest_end();
}

Jsonb *
event_as_request(const Event *event, TableName name)
{
	JsonbParseState *builder = NULL;

	pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	json_push_string(&builder, WJB_KEY, "target");
	json_push_string(&builder, WJB_VALUE, quote_qualified_identifier(name.schema, name.table));
	for (EventPart part = PART_MATCH; part < PART_COUNT; part++)
	{
		JsonbValue object = {.type = jbvBinary, .val.binary.data = event->parts[part]};

		if (event->parts[part] == NULL)
			continue;
		json_push_string(&builder, WJB_KEY, part_names[part]);
		pushJsonbValue(&builder, WJB_VALUE, &object);
	}
	return JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL));
}
