/*
 * worker.c
 *	  Purging in the background, when the library is preloaded.
 *
 * A process can connect to only one database.  So a launcher starts a worker
 * for each in turn, and an error ends no more than that worker.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "admin/admin.h"
#include "common/counters.h"
#include "common/settings.h"
#include "common/sql.h"
#include "store/store.h"

#define RESTART_SECONDS 5

/* datconnlimit after an interrupted DROP DATABASE. */
#define HALF_DROPPED (-2)

/*
 * A subscriber is left to its publisher's purges.  Reusing an expired key is an
 * UPDATE, which would be lost on a subscriber that had deleted the row.
 */
#define HAS_KEYS_TO_PURGE \
	"SELECT FROM pg_extension AS e " \
	"WHERE extname = 'idempotency' AND extnamespace = to_regnamespace('idempotency') " \
	"  AND NOT EXISTS (SELECT FROM pg_subscription_rel " \
	"                  WHERE srrelid = to_regclass('idempotency.keys'))"

PGDLLEXPORT void idempotency_launcher_main(Datum unused);
PGDLLEXPORT void idempotency_worker_main(Datum database);

/* These hold whatever the database's owner has set. */
static const char *const worker_settings[][2] = {
	{"role", "none"},
	{"search_path", "pg_catalog, pg_temp"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	/* A purge need not reach a standby, and waiting for one would keep its keys busy. */
	{"synchronous_commit", "local"},
	/* DROP DATABASE waits five seconds for us, and other databases wait their turn. */
	{"lock_timeout", "2s"},
};

/* Whether DROP DATABASE, or CREATE DATABASE from this template, waits for us to leave. */
static bool
database_is_wanted(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

static bool
commit_in_worker(void)
{
	CommitTransactionCommand();
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	return !database_is_wanted();
}

static bool
has_keys_to_purge(void)
{
	bool found;

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	found = sql_run(HAS_KEYS_TO_PURGE, 0, NULL, NULL) > 0 && store_is_swept_here();
	SPI_finish();
	PopActiveSnapshot();
	return found;
}

/* Autovacuum learns of the deletions from the statistics that are sent at exit. */
void
idempotency_worker_main(Datum database)
{
	PurgeOptions options = {.batch_size = DEFAULT_BATCH_SIZE,
							.until = NEVER,
							.progress_level = DEBUG1,
							.commit = commit_in_worker};

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	for (size_t i = 0; i < lengthof(worker_settings); i++)
		SetConfigOption(worker_settings[i][0], worker_settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, "purging expired idempotency keys");
	if (has_keys_to_purge())
	{
		MemoryContextSwitchTo(TopMemoryContext);
		(void) purge_run(&options);
	}
	CommitTransactionCommand();
}

static BackgroundWorker
describe_process(const char *name, const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "idempotency",
	};

	strlcpy(process.bgw_name, name, BGW_MAXLEN);
	strlcpy(process.bgw_type, name, BGW_MAXLEN);
	strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
	return process;
}

static void
run_worker(Oid database)
{
	BackgroundWorker worker = describe_process("idempotency purge", "idempotency_worker_main");
	BackgroundWorkerHandle *handle;

	worker.bgw_main_arg = ObjectIdGetDatum(database);
	worker.bgw_notify_pid = MyProcPid;
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a worker to purge idempotency keys in database %u",
					   database),
				errhint("Raise max_worker_processes."));
	else if (WaitForBackgroundWorkerShutdown(handle) == BGWH_POSTMASTER_DIED)
		proc_exit(1);
}

static List *
list_databases(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *databases = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn && database->datconnlimit != HALF_DROPPED)
			databases = lappend_oid(databases, database->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return databases;
}

static void
run_round(MemoryContext context)
{
	List *databases;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	counters_free_dropped();
	MemoryContextSwitchTo(context);
	databases = list_databases();
	CommitTransactionCommand();

	MemoryContextSwitchTo(context);
	for (int i = 0; i < list_length(databases); i++)
		run_worker(list_nth_oid(databases, i));
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(context);
}

static void
rest(void)
{
	TimestampTz began = GetCurrentTimestamp();

	for (;;)
	{
		long left;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		/* One wait cannot be longer than an int of milliseconds. */
		left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
											   Min(span_after(began, &setting_purge_interval),
												   GetCurrentTimestamp() + USECS_PER_HOUR));
		if (left == 0)
			return;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, left,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}

void
idempotency_launcher_main(Datum unused)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "purge round", ALLOCSET_SMALL_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	for (;;)
	{
		rest();
		run_round(context);
	}
}

void
worker_init(void)
{
	BackgroundWorker launcher =
		describe_process("idempotency launcher", "idempotency_launcher_main");

	/* pg_upgrade replaces the tables' files, and nothing may write to them meanwhile. */
	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}
