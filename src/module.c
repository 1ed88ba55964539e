/*
 * module.c
 *	  Loading the library, and its one transaction hook.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "admin/admin.h"
#include "common/counters.h"
#include "common/settings.h"
#include "common/transaction.h"
#include "keys/keys.h"
#include "statement/keyed.h"
#include "store/gaps.h"
#include "upsert/upsert.h"
#include "work/lane.h"
#include "work/work.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static shmem_startup_hook_type next_shmem_startup;

static void
at_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		held_before_commit();
	if (event == XACT_EVENT_PRE_COMMIT)
	{
		store_before_commit();
		notify_before_commit();
	}
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
	{
		held_undo_since(TopSubTransactionId);
		transaction_ended();
	}
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId child, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		held_undo_since(child);
		gaps_undo_since(child);
		notify_undo_since(child);
	}
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
		held_merge_into_parent(child, parent);
}

static void
install_query_hooks(void)
{
	keyed_plan_init();
	keyed_run_init();
	upsert_init();
}

/* The postmaster calls this again after each crash. */
static void
after_preloading(void)
{
	static bool installed = false;

	if (next_shmem_startup != NULL)
		next_shmem_startup();
	if (!installed)
		install_query_hooks();
	installed = true;
}

void
_PG_init(void)
{
	settings_init();
	result_init();
	counters_init();
	store_init();
	held_init();
	worker_init();
	key_after_work_is_deleted = lane_after_delete;
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);

	/* Citus refuses to start if a library before it in the list has taken those hooks. */
	if (process_shared_preload_libraries_in_progress)
	{
		next_shmem_startup = shmem_startup_hook;
		shmem_startup_hook = after_preloading;
	}
	else
		install_query_hooks();
}
