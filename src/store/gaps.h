/*
 * gaps.h
 *	  Stretches of an index that this transaction has emptied.
 */
#ifndef IDEMPOTENCY_GAPS_H
#define IDEMPOTENCY_GAPS_H

#include "access/attnum.h"

#include "store/rows.h"

/* A number that rises whenever a walk jumps, and so may have missed a task. */
extern uint64 gaps_count_jumps(void);

/* Makes the next walks read what was jumped over since that number was "since". */
extern void gaps_forget_jumped(uint64 since);

/* Makes the next walks read every entry. */
extern void gaps_forget(void);

/* Forgets those that a subtransaction's rollback may have filled.  For the transaction hook. */
extern void gaps_undo_since(SubTransactionId aborted);

/* The rest is private to store. */

/* Reading fewer dead entries than this costs less than jumping over them. */
#define SHORTEST_GAP 32

#define MAX_ORDER_COLUMNS 3

/* Where a task lies in an index. */
typedef struct IndexPlace
{
	uint64 list;					/* a hash of the index and its leading columns */
	int64 order[MAX_ORDER_COLUMNS]; /* the columns after those, negated if they are descending */
	AttrNumber first_column;		/* the index column of order[0] */
	int columns;
} IndexPlace;

/* False if the task is not in the index, or the index has no gaps. */
extern bool place_of(WalkIndex index, const WorkRow *task, IndexPlace *place);

/* Stands for all of a queue's lane checks.  A gap there says that none needs this transaction. */
extern IndexPlace place_of_checks(const text *queue);

/* The next possible place in the same list. */
extern IndexPlace place_after(IndexPlace place);

/* Negative, zero or positive, in the order of the index if both are in one list. */
extern int place_compare(const IndexPlace *a, const IndexPlace *b);

/* Whether this transaction has written enough tasks to have left a gap.  Drops old gaps. */
extern bool gaps_are_likely(void);

/* Whether a place lies in a gap.  If so, sets "end" to the first place after the gap. */
extern bool gaps_find(const IndexPlace *place, IndexPlace *end);

/* Remembers that no task lies from one place up to, but not including, another. */
extern void gaps_add(const IndexPlace *from, const IndexPlace *end);

/* Must hear of every work row that this transaction writes, and with NULL of each it deletes. */
extern void gaps_note_change(const WorkRow *written);

#endif
