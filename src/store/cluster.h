/*
 * cluster.h
 *	  What SQL needs around it to keep its promises on a Citus cluster.
 */
#ifndef IDEMPOTENCY_CLUSTER_H
#define IDEMPOTENCY_CLUSTER_H

#include "store/store.h"

extern void cluster_init(void);

/* Raises 0A000 at a stricter level, if the keys are distributed.  "id" may be NULL. */
extern void cluster_require_read_committed(const StoreKey *id);

/*
 * Makes this transaction commit on every node or on none.  It must come before
 * the first lock or write, and does nothing unless the keys are distributed.
 */
extern void cluster_commit_atomically(void);

/* Until AtEOXact_GUC(true, the result), values reach another node unchanged. */
extern int cluster_pin_formats(void);

/* Like locks_wait, for a statement that waits on the node that holds the key. */
extern void cluster_wait(const StoreKey *id, TimestampTz wait, void (*step)(void *),
						 void *argument);

extern bool cluster_is_coordinator(void);

/* moves.c.  One goes before any statement on a key, and the other, which raises 40001, after a
 * write. */
extern void moves_note_placements(void);
extern void moves_check_written(const StoreKey *id);

#endif
