/*
 * walk.h
 *	  Reading tasks and lane checks in the order of an index.
 *
 * A walk sees the latest commits and this transaction's writes, whatever the
 * isolation level, and takes no predicate locks.  A row that it returns is good until
 * its next step, and may be out of date: lock its key, and look again before writing.
 *
 * There is one exception.  In a transaction that has changed many tasks, a walk jumps over their
 * old entries, and may briefly miss a task that another transaction has put among them.
 */
#ifndef IDEMPOTENCY_WALK_H
#define IDEMPOTENCY_WALK_H

#include "access/skey.h"

#include "store/gaps.h"

#define MAX_BOUNDS 5

typedef struct Walk Walk;

/* Whether walks are possible, which needs the tables to be on this server. */
extern bool walk_is_possible(void);

/* Raises 0A000 for a function that needs walks where they are not possible. */
extern void walk_require_possible(const char *function);

/* Makes a bound for equality on a text column. */
extern void bound_text_equal(ScanKey bound, AttrNumber column, const text *value);

/* Starts before the first row that is within the bounds. */
extern Walk *walk_begin(WalkIndex index, ScanKey bounds, int count);

/* Starts again, with as many other bounds. */
extern void walk_restart(Walk *walk, ScanKey bounds);

/* The next task, or NULL at the end. */
extern const WorkRow *walk_next(Walk *walk);

/* The same, but it also meets the rows that open transactions have written, and says which. */
extern const WorkRow *walk_next_or_uncommitted(Walk *walk, bool *uncommitted);

/* The next row of INDEX_LANE_CHECKS, or NULL at the end. */
extern const LaneCheckRow *walk_next_check(Walk *walk);

/* Whether this transaction wrote the current row. */
extern bool walk_is_own(Walk *walk);

/* Whether another transaction has locked, replaced or deleted the current row. */
extern bool walk_is_changing(Walk *walk);

/* In place of walk_next, which may pass any number of dead entries.  Only "false" is certain. */
extern bool walk_may_have_next(Walk *walk);

/* Deletes the current lane check.  No other transaction may be doing so. */
extern void walk_remove_check(Walk *walk);

/* Frees a walk, and the rows that it returned are no longer valid. */
extern void walk_end(Walk *walk);

/* lane_checks.c.  Stores a lane check, for a later walk to find. */
extern void lane_check_add(const Lane *lane, bool woken);

/* Moves on to the queue's next lane that has a check, from a NULL name.  False at the end. */
extern bool lane_check_next(Lane *lane);

/* The Lanes that have a check, in all queues. */
extern List *lane_check_list(void);

#endif
