/*
 * admin.h
 *	  What the administrator's functions share.
 */
#ifndef IDEMPOTENCY_ADMIN_H
#define IDEMPOTENCY_ADMIN_H

#include "datatype/timestamp.h"
#include "fmgr.h"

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

/* arguments.c.  Raises 42501 unless the caller has the privileges of the extension's owner. */
extern void admin_require_owner(const char *action);

/* Argument n, as a role that exists. */
extern Oid admin_arg_role(FunctionCallInfo fcinfo, int n);

/* Argument n, as a scope that stands for all those within it. */
extern text *admin_arg_scope(FunctionCallInfo fcinfo, int n);

/* worker.c.  Registers the background worker, if the library is being preloaded. */
extern void worker_init(void);

#endif
