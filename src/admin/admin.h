/*
 * admin.h
 *	  Deleting expired keys, by hand or in the background.
 */
#ifndef IDEMPOTENCY_ADMIN_H
#define IDEMPOTENCY_ADMIN_H

#include "datatype/timestamp.h"

#define DEFAULT_BATCH_SIZE 10000

typedef struct PurgeOptions
{
	int batch_size;
	TimestampTz until; /* NEVER: to the end of the tables */
	int progress_level;

	/*
	 * Commits, and starts another transaction.  False ends the purge.  Without
	 * it, everything happens in the caller's transaction.
	 */
	bool (*commit)(void);
} PurgeOptions;

/* purge.c.  Deletes and counts expired keys.  The memory context must outlive a commit. */
extern int64 purge_run(const PurgeOptions *options);

/* worker.c.  Registers the background worker, if the library is being preloaded. */
extern void worker_init(void);

#endif
