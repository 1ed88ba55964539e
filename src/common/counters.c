/*
 * counters.c
 *	  Activity counts per database, kept when the library is preloaded.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "common/call.h"
#include "common/counters.h"

#define MAX_DATABASES 4096
#define SHARED_NAME "idempotency counters"

typedef struct DatabaseCounts
{
	pg_atomic_uint32 database;
	pg_atomic_uint64 counts[COUNTER_KINDS];
} DatabaseCounts;

/* A slot changes hands under the lock, and is counted in without it. */
typedef struct Shared
{
	LWLock *lock;
	DatabaseCounts slots[MAX_DATABASES];
} Shared;

static Shared *shared;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	RequestAddinShmemSpace(sizeof(Shared));
	RequestNamedLWLockTranche(SHARED_NAME, 1);
}

/*
 * Where backends are not forked, as on Windows, each runs this again.  Only the
 * postmaster can find a lock by its name, so the others find it here.
 */
static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(SHARED_NAME, sizeof(Shared), &found);
	if (!found)
	{
		shared->lock = &GetNamedLWLockTranche(SHARED_NAME)->lock;
		for (int i = 0; i < MAX_DATABASES; i++)
		{
			pg_atomic_init_u32(&shared->slots[i].database, InvalidOid);
			for (int counter = 0; counter < COUNTER_KINDS; counter++)
				pg_atomic_init_u64(&shared->slots[i].counts[counter], 0);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

void
counters_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	compat_on_shmem_request(request_memory);
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

static DatabaseCounts *
find_slot(Oid database)
{
	for (int i = 0; i < MAX_DATABASES; i++)
		if (pg_atomic_read_u32(&shared->slots[i].database) == database)
			return &shared->slots[i];
	return NULL;
}

/* NULL if every slot was taken when this session first asked. */
static DatabaseCounts *
own_slot(void)
{
	static DatabaseCounts *own;
	static bool searched;

	if (searched)
		return own;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	own = find_slot(MyDatabaseId);
	if (own == NULL)
		own = find_slot(InvalidOid);
	if (own != NULL)
		pg_atomic_write_u32(&own->database, MyDatabaseId);
	LWLockRelease(shared->lock);
	searched = true;
	return own;
}

static bool
database_exists(Oid database)
{
	AcceptInvalidationMessages();
	return SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database));
}

/* A dropped database has no sessions, so nobody is still counting in its slot. */
void
counters_free_dropped(void)
{
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		Oid database = pg_atomic_read_u32(&shared->slots[i].database);

		if (!OidIsValid(database) || database_exists(database))
			continue;
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		if (pg_atomic_read_u32(&shared->slots[i].database) == database)
		{
			for (int counter = 0; counter < COUNTER_KINDS; counter++)
				pg_atomic_write_u64(&shared->slots[i].counts[counter], 0);
			pg_atomic_write_u32(&shared->slots[i].database, InvalidOid);
		}
		LWLockRelease(shared->lock);
	}
}

void
counters_add(Counter counter, uint64 amount)
{
	DatabaseCounts *slot = shared != NULL && amount > 0 ? own_slot() : NULL;

	if (slot != NULL)
		pg_atomic_fetch_add_u64(&slot->counts[counter], (int64) amount);
}

void
counters_report(FunctionCallInfo fcinfo)
{
	if (shared == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("idempotency counters are off"),
				errhint("Add idempotency to shared_preload_libraries, and restart the server."));

	counters_free_dropped();
	(void) own_slot();
	result_set_begin(fcinfo);
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		Oid database = pg_atomic_read_u32(&shared->slots[i].database);
		NullableDatum columns[1 + COUNTER_KINDS] = {column_value(ObjectIdGetDatum(database))};

		if (!OidIsValid(database))
			continue;
		for (int counter = 0; counter < COUNTER_KINDS; counter++)
			columns[1 + counter] =
				column_value(UInt64GetDatum(pg_atomic_read_u64(&shared->slots[i].counts[counter])));
		result_set_add_of(fcinfo, columns, lengthof(columns));
	}
}
