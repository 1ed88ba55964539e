/*
 * tidy.h
 *	  The housekeeping that a take finds on its way.
 */
#ifndef IDEMPOTENCY_TIDY_H
#define IDEMPOTENCY_TIDY_H

#include "store/store.h"

typedef struct Tidy
{
	List *tasks;		 /* to be taken out of the queue's index */
	List *checked_lanes; /* those with a note */
	List *stopped_lanes; /* those whose first task has met a stop condition */
} Tidy;

/* These three only read. */
extern void tidy_begin(Tidy *tidy, const text *queue, TimestampTz now);
extern void tidy_add(Tidy *tidy, const WorkRow *task);

/* The lanes that must be woken before a task of these priorities can be found. */
extern List *tidy_stalled_lanes(const Tidy *tidy, TimestampTz now, int min_priority,
								int max_priority);

/* Resets "scratch" as it goes. */
extern void tidy_finish(const Tidy *tidy, MemoryContext scratch);

#endif
