/*
 * counters.h
 *	  Activity counts per database, kept when the library is preloaded.
 */
#ifndef IDEMPOTENCY_COUNTERS_H
#define IDEMPOTENCY_COUNTERS_H

#include "fmgr.h"

/* In the order of the "counters" view. */
typedef enum Counter
{
	COUNTER_CLAIMS,
	COUNTER_REPLAYS,
	COUNTER_MISMATCHES,
	COUNTER_WAITS,
	COUNTER_TAKEOVERS,
	COUNTER_PURGED,
	COUNTER_KINDS
} Counter;

/* Asks for the shared memory, if the library is being preloaded. */
extern void counters_init(void);

/* Counts calls, whether or not they commit.  Does nothing without preloading. */
extern void counters_add(Counter counter, uint64 amount);

/* Returns every database's counts, as the rows of an SQL call. */
extern void counters_report(FunctionCallInfo fcinfo);

/* Frees the counts of dropped databases.  Needs a transaction, and preloading. */
extern void counters_free_dropped(void);

#endif
