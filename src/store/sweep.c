/*
 * sweep.c
 *	  Searching the tables for expired and spent keys, a range of pages at a time.
 *
 * An index on expiry would find them faster, but every write would pay for it.
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"

#include "citus/citus.h"
#include "store/internal.h"

#define PAGES_PER_RANGE 32

static BlockNumber
count_ranges(TableId table)
{
	Relation relation = tables_open(table, AccessShareLock);
	BlockNumber pages = citus_keys_are_distributed() ? citus_count_pages(tables_name(table))
													 : RelationGetNumberOfBlocks(relation);

	table_close(relation, AccessShareLock);
	return pages / PAGES_PER_RANGE + 1;
}

bool
store_is_swept_here(void)
{
	store_check_keys();
	return !citus_keys_are_distributed() || citus_is_coordinator();
}

void
store_sweep_begin(StoreSweep *sweep, bool anywhere)
{
	store_refuse_confined("purge", true);
	*sweep = (StoreSweep){.key_ranges = count_ranges(TABLE_KEYS),
						  .ring = GetAccessStrategy(BAS_BULKREAD)};
	sweep->ranges = sweep->key_ranges + count_ranges(TABLE_WORK);
	sweep->long_steps = citus_keys_are_distributed();
	if (anywhere)
		sweep->first_range = murmurhash32((uint32) GetCurrentTimestamp()) % sweep->ranges;
	sweep->next_range = sweep->first_range;
}

/* The ranges of both tables are numbered in one circle. */
List *
store_sweep_step(StoreSweep *sweep)
{
	Relation keys = tables_open(TABLE_KEYS, AccessShareLock);
	TableId table = sweep->next_range < sweep->key_ranges ? TABLE_KEYS : TABLE_WORK;
	BlockNumber range = sweep->next_range - (table == TABLE_KEYS ? 0 : sweep->key_ranges);
	List *found;

	sweep->next_range = (sweep->next_range + 1) % sweep->ranges;
	sweep->done = sweep->next_range == sweep->first_range;
	sweep->groups = NIL;
	found = store_form()->find_expired(table, range * PAGES_PER_RANGE,
									   (range + 1) * PAGES_PER_RANGE, sweep);
	table_close(keys, AccessShareLock);
	return found;
}
