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
	const Bitmapset *changed;
	const Event *first;
	int number;		  /* in the order of the first events */
	bool has_several; /* events */
	struct Tally *merged_into;
	Jsonb *result;
	const Bitmapset *result_columns;
} Tally;

/* What the Tallies of one call have in common. */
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

/* Whether a Tally would leave its "stored" row as it is. */
extern bool tally_changes_nothing(Sheet *sheet, const Tally *tally);

#endif
