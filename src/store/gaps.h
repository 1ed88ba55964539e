/*
 * gaps.h
 *	  Private to store: stretches of an index that this transaction has emptied.
 */
#ifndef IDEMPOTENCY_GAPS_H
#define IDEMPOTENCY_GAPS_H

#include "store/walk.h"

/* Reading fewer dead entries than this costs less than jumping over them. */
#define SHORTEST_GAP 32

#define MAX_ORDER_COLUMNS 3

/* Where a task lies in an index. */
typedef struct Place
{
	uint64 list;					/* a hash of the index and its leading columns */
	int64 order[MAX_ORDER_COLUMNS]; /* the columns after those, negated if they are descending */
	AttrNumber first_column;		/* the index column of order[0] */
	int columns;
} Place;

/* False if the task is not in the index, or the index has no gaps. */
extern bool place_of(WalkIndex index, const WorkRow *task, Place *place);

/* The next possible place in the same list. */
extern Place place_after(Place place);

/* Negative, zero or positive, in the order of the index if both are in one list. */
extern int place_compare(const Place *a, const Place *b);

/* Whether this transaction has written enough tasks to have left a gap.  Drops old gaps. */
extern bool gaps_are_likely(void);

/* Whether a place lies in a gap.  If so, sets "end" to the first place after the gap. */
extern bool gaps_find(const Place *place, Place *end);

/* Remembers that no task lies from one place up to, but not including, another. */
extern void gaps_add(const Place *from, const Place *end);

/* Must hear of every work row that this transaction writes, and with NULL of each it deletes. */
extern void gaps_note_change(const WorkRow *written);

#endif
