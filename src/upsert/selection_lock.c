/*
 * selection_lock.c
 *	  Locking rows that may not exist yet, by the values that they would match.
 *
 * The lock is on a hash of the values, and lasts for the transaction.  A transaction that
 * has used up its lock budget takes one lock that stands for all the values of the table.
 * It then takes each further value's lock only for a moment, to wait for whoever has it.
 *
 * Everyone else takes their value's lock, and then looks at the table's.  If that is free,
 * whoever takes it later will wait at the value.  If not, they give the value up and wait.
 * Nobody keeps the table's lock in shared mode, so two bulk loads of different values take
 * turns, and do not deadlock.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "common/locks.h"
#include "upsert/selection.h"

/* Equal values must hash alike, so a type that cannot promise that is left out of the hash. */
static uint64
hash_values(const Row *selection)
{
	uint64 hash = 0;

	for (int i = 0; i < selection->identifier->count; i++)
	{
		const ComparerPart *part = &selection->identifier->parts[i];
		const Column *column = part->column;
		TypeCacheEntry *type =
			lookup_type_cache(column->base_type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
		uint64 value = 0;

		if (type->eq_opr == part->equals && OidIsValid(type->hash_extended_proc))
			value = DatumGetUInt64(OidFunctionCall2Coll(type->hash_extended_proc, part->collation,
														selection->id_values[i].value,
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
	/* A partition's rows are its parent's too, so both take the same locks. */
	Oid root = catalog_partition_root(target->relation);
	uint64 hash = hash_combine64(hash_values(selection), hash_bytes_uint32_extended(root, 0));
	LOCKTAG values = locks_tag(SPACE_VALUES, hash);
	LOCKTAG table = locks_tag(SPACE_ALL_VALUES, root);

	if (compat_lock_held(&values, ExclusiveLock))
		return;

	/* A savepoint's rollback refunds nothing, which only brings the lock on all values sooner. */
	if (!locks_spend(SPACE_VALUES))
	{
		locks_take(&table, ExclusiveLock);
		locks_take(&values, ExclusiveLock);
		locks_release(&values, ExclusiveLock);
		return;
	}

	for (;;)
	{
		locks_take(&values, ExclusiveLock);
		if (locks_try(&table, ShareLock) != LOCKACQUIRE_NOT_AVAIL)
			break;
		locks_release(&values, ExclusiveLock);
		locks_take(&table, ShareLock);
		locks_release(&table, ShareLock);
	}
	locks_release(&table, ShareLock);
}
