/*
 * selection_lock.c
 *	  Locking rows that may not exist yet, by the values that they would match.
 *
 * The lock is on a hash of the values, and lasts for the transaction.  The
 * shared lock table is small, so a transaction keeps only so many.  Past that it
 * takes one lock that stands for every selection in the table, and only passes
 * through each further value's lock, to wait for whoever got there first.
 *
 * Everyone else looks for the table's lock after taking their value's.  If it is
 * free, a later holder will wait at the value.  If not, they give the value up
 * and wait.  Nobody keeps the table's lock in shared mode, so two bulk loads of
 * different values take turns, and do not deadlock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/typcache.h"

#include "state/selection.h"

#define MAX_KEPT_LOCKS 32

/* Advisory locks of users have 1 or 2 here. */
#define VALUES_LOCK_SPACE 0x4910
#define TABLE_LOCK_SPACE 0x4911

/* Not lowered by a rollback to a savepoint, which can only bring the table's lock forward. */
static int kept_locks = 0;

static void
forget_locks(XactEvent event, void *unused)
{
	kept_locks = 0;
}

static void
count_lock(void)
{
	static bool registered = false;

	if (!registered)
		RegisterXactCallback(forget_locks, NULL);
	registered = true;
	kept_locks++;
}

/* Equal values hash alike.  A type that cannot promise so is left out, which only widens the lock.
 */
static uint64
hash_values(const Row *selection)
{
	uint64 hash = 0;

	for (int i = 0; i < selection->key->count; i++)
	{
		const KeyPart *part = &selection->key->parts[i];
		const Column *column = part->column;
		TypeCacheEntry *type =
			lookup_type_cache(column->base_type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
		uint64 value = 0;

		if (type->eq_opr == part->equals && OidIsValid(type->hash_extended_proc))
			value = DatumGetUInt64(OidFunctionCall2Coll(type->hash_extended_proc, part->collation,
														selection->key_values[i].value,
														UInt64GetDatum(0)));

		/* By name and in any order, since a partition numbers its columns in its own way. */
		hash +=
			hash_bytes_extended((const unsigned char *) column->name, column->name_length, value);
	}
	return hash;
}

void
selection_lock(const Target *target, const Row *selection)
{
	Oid root = target_root(target->relation); /* a partition's rows are its parent's too */
	uint64 hash = hash_combine64(hash_values(selection), hash_bytes_uint32_extended(root, 0));
	LOCKTAG values;
	LOCKTAG table;

	SET_LOCKTAG_ADVISORY(values, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash,
						 VALUES_LOCK_SPACE);
	SET_LOCKTAG_ADVISORY(table, MyDatabaseId, 0, root, TABLE_LOCK_SPACE);
	if (compat_lock_held(&values, ExclusiveLock))
		return;

	if (kept_locks >= MAX_KEPT_LOCKS)
	{
		LockAcquire(&table, ExclusiveLock, false, false);
		LockAcquire(&values, ExclusiveLock, false, false);
		LockRelease(&values, ExclusiveLock, false);
		return;
	}

	for (;;)
	{
		LockAcquire(&values, ExclusiveLock, false, false);
		if (LockAcquire(&table, ShareLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
			break;
		LockRelease(&values, ExclusiveLock, false);
		LockAcquire(&table, ShareLock, false, false);
		LockRelease(&table, ShareLock, false);
	}
	LockRelease(&table, ShareLock, false);
	count_lock();
}
