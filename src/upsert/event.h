/*
 * event.h
 *	  A caller's request to add to one row, or to lower or raise values in it.
 */
#ifndef IDEMPOTENCY_EVENT_H
#define IDEMPOTENCY_EVENT_H

#include "utils/uuid.h"

#include "upsert/row.h"

/* The members of an event that are objects keyed by column name. */
typedef enum EventPart
{
	PART_MATCH,
	PART_DELTAS, /* this and those after it are operations */
	PART_MIN,
	PART_MAX,
	PART_COUNT
} EventPart;

typedef struct Event
{
	Place place;					   /* with its position, if it is in a stream */
	text *key;						   /* only in increment_batch */
	const char *const *part_nouns;	   /* for messages */
	JsonbContainer *parts[PART_COUNT]; /* NULL for an operation that it does not use */
	int match_bytes;

	/* Set by tallies_apply. */
	Row *operands[PART_COUNT];
	struct Tally *tally;
} Event;

/* How one function's events are written. */
typedef struct EventForm
{
	const char *argument;
	const char *noun;
	const char *example;
	const char *label; /* the member that tells events apart, or NULL */
	void (*read_label)(Event *event, JsonbValue *value);
} EventForm;

/* An array argument as a List of Event.  It checks their shapes, but not their columns. */
extern List *events_from_arg(FunctionCallInfo fcinfo, int n, const EventForm *form);

/* The arguments "match" and "deltas", from position n on. */
extern Event *event_from_args(FunctionCallInfo fcinfo, int n);

/* The name of a part in JSON. */
extern const char *event_part_name(EventPart part);

/* Where a part was given, as in "deltas of event 3". */
extern Place event_part_place(const Event *event, EventPart part);

/* The digest of an event as a request to change this table.  It is stored data. */
extern pg_uuid_t *event_digest(const Event *event, TableName name);

/* The same request as JSON, for the policy keep_request. */
extern Jsonb *event_as_request(const Event *event, TableName name);

#endif
