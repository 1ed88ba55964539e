/*
 * tally.h
 *	  Applying events to the rows of a target.
 */
#ifndef IDEMPOTENCY_TALLY_H
#define IDEMPOTENCY_TALLY_H

#include "upsert/event.h"

/* tally_write.c.  Applies a List of Event, and writes each stored row once. */
extern void tallies_apply(const Target *target, const List *events, bool create_missing);

/* tally.c.  The columns that an event names, as tallies_apply left them. */
extern Jsonb *tally_result(const Target *target, const Event *event);

/* Adds an applied event's deltas to a JSON value, as numbers however they were written. */
extern void tally_push_deltas(const Target *target, const Event *event, JsonbParseState **builder);

/*
 * The rest is shared by those two files.  A Tally is what some events ask of one row, taken
 * together.  It begins with its Row, so a List of Tally is one of Row too.
 */
typedef struct Tally
{
	Row row; /* the matching values, and a sum, a least or a greatest value for each other column */
	const Bitmapset *changed; /* those other columns */
	Bitmapset *summed;		  /* those whose sum is in its own memory, and not in an event's */
	const Event *first;
	int number;				   /* rises with the order in which first events were read */
	bool has_several;		   /* it stands for more than one event */
	struct Tally *merged_into; /* the Tally for the same row that is written in its place */
	Jsonb *result;
	const Bitmapset *result_columns;
} Tally;

/* One call's target, and the operation that it uses for each column. */
typedef struct Sheet
{
	const Target *target;
	Bitmapset *columns[PART_COUNT]; /* that any event names in that part */
	Comparer **orders;				/* by column, each made on first use */
} Sheet;

/* Reads a List of Event, and returns one Tally for each row, sorted by identifier. */
extern List *tallies_read(Sheet *sheet, const List *events);

/* Merges neighbours that are for one row.  With "lock_order" they may name it by other indexes. */
extern List *tallies_merge(Sheet *sheet, const List *sorted, Comparer *lock_order);

/* The value of a changed column in a row that does not exist yet. */
extern Datum tally_first_value(Sheet *sheet, const Tally *tally, const Column *column);

/* Whether a Tally would leave its "stored" row as it is. */
extern bool tally_changes_nothing(Sheet *sheet, const Tally *tally);

#endif
