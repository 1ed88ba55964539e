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
hash_values(const Row *row)
{
	uint64 hash = 0;

	for (int i = 0; i < row->identifier->count; i++)
	{
		const ComparerPart *part = &row->identifier->parts[i];
		const Column *column = part->column;
		TypeCacheEntry *type =
			lookup_type_cache(column->base_type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
		uint64 value = 0;

		if (!row->id_values[i].isnull && type->eq_opr == part->equals &&
			OidIsValid(type->hash_extended_proc))
			value =
				DatumGetUInt64(OidFunctionCall2Coll(type->hash_extended_proc, part->collation,
													row->id_values[i].value, UInt64GetDatum(0)));

		/* By name and in any order, since a partition numbers its columns in its own way. */
		hash += hash_bytes_extended((const unsigned char *) column->name_in_table,
									(int) strlen(column->name_in_table), value);
	}
	return hash;
}

/* A partition's rows are its parent's too, so both take the same locks. */
static LOCKTAG
table_lock(const Target *target, LockSpace space)
{
	return locks_tag(space, catalog_partition_root(target->table));
}

static LOCKTAG
values_lock(const Target *target, const Row *row)
{
	uint64 table = hash_bytes_uint32_extended(catalog_partition_root(target->table), 0);

	return locks_tag(SPACE_VALUES, hash_combine64(hash_values(row), table));
}

void
selection_lock_deletions(const Target *target)
{
	LOCKTAG table = table_lock(target, SPACE_DELETIONS);

	locks_take(&table, ExclusiveLock);
}

/* A caller who kept one value's lock while it waited for the table's could deadlock. */
void
selection_lock_all(const Target *target, const List *rows)
{
	LOCKTAG table = table_lock(target, SPACE_ALL_VALUES);
	ListCell *cell;

	locks_take(&table, ExclusiveLock);
	foreach (cell, rows)
	{
		LOCKTAG values = values_lock(target, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		locks_take(&values, ExclusiveLock);
		locks_release(&values, ExclusiveLock);
	}
}

void
selection_lock(const Target *target, Row *row)
{
	LOCKTAG values = values_lock(target, row);
	LOCKTAG table = table_lock(target, SPACE_ALL_VALUES);

	if (compat_lock_held(&values, ExclusiveLock))
		return;

	/*
	 * Whoever has the table's lock must not try for it below, which fails while others queue for
	 * it.  A savepoint's rollback refunds nothing, which only brings the table's lock sooner.
	 */
	if (compat_lock_held(&table, ExclusiveLock) || !locks_spend(SPACE_VALUES))
	{
		selection_lock_all(target, list_make1(row));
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
