/*
 * query_join.c
 *	  Choosing between one statement for many rows, and a statement for each.
 *
 * A join is much the cheaper, but the planner cannot prune partitions by one, and would lock
 * and plan them all.  So a join with a partitioned table also names the lowest and highest
 * values that the rows have.  If far more partitions lie between those than the rows could
 * need, each row gets its own statement, which reaches only its own partition.
 */
#include "postgres.h"

#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "upsert/query_internal.h"

/* Planning a join with one more partition costs about as much as this many single statements. */
#define ROWS_WORTH_A_PARTITION 4

/* Nothing is known of the partitions below the first level, so a few rows always go singly. */
#define MIN_ROWS_TO_RISK_PARTITIONS 16

static void
find_bounds(const QueryRun *run, Bounds *bounds)
{
	const Row *first = list_nth(run->rows, run->first);
	Comparer *identifier = first->identifier;
	Size size = identifier->count * sizeof(NullableDatum);

	bounds->low = memcpy(palloc(size), first->id_values, size);
	bounds->high = memcpy(palloc(size), first->id_values, size);
	for (int i = 0; i < identifier->count; i++)
	{
		const ComparerPart *part = &identifier->parts[i];

		if (part->column == NULL || first->id_values[i].isnull)
			continue;
		for (int next = run->first + 1; next < run->first + run->count; next++)
		{
			const NullableDatum *values = ((Row *) list_nth(run->rows, next))->id_values;

			if (comparer_compare_part(identifier, i, values, bounds->low) < 0)
				bounds->low[i] = values[i];
			else if (comparer_compare_part(identifier, i, values, bounds->high) > 0)
				bounds->high[i] = values[i];
		}
		if (comparer_compare_part(identifier, i, bounds->low, bounds->high) == 0)
			bounds->fixed = bms_add_member(bounds->fixed, i);
		else if (OidIsValid(part->at_least) && OidIsValid(part->at_most))
			bounds->between = bms_add_member(bounds->between, i);
	}
}

/* The part of the identifier that is this column of the table, or -1. */
static int
part_for(const Comparer *identifier, Relation table, AttrNumber number)
{
	for (int i = 0; number > 0 && i < identifier->count; i++)
		if (identifier->parts[i].column != NULL &&
			namestrcmp(&TupleDescAttr(RelationGetDescr(table), number - 1)->attname,
					   identifier->parts[i].column->name_in_table) == 0)
			return i;
	return -1;
}

/* Where a value of its first column falls among the bounds of a range or list key. */
static int
position_among(PartitionKey key, PartitionBoundInfo partitions, Datum value)
{
	bool equal;

	if (key->strategy == PARTITION_STRATEGY_LIST)
		return partition_list_bsearch(key->partsupfunc, key->partcollation, partitions, value,
									  &equal);
	return partition_range_datum_bsearch(key->partsupfunc, key->partcollation, partitions, 1,
										 &value, &equal);
}

/* An estimate of how many of its own partitions the bounds leave a table. */
static int
partitions_within(Relation table, const Comparer *identifier, const Bounds *bounds)
{
	PartitionKey key = RelationGetPartitionKey(table);
	int part = part_for(identifier, table, key->partattrs[0]);
	PartitionDesc partitions = RelationGetPartitionDesc(table, false);
	int all = partitions->nparts;

	if (part < 0 || all == 0)
		return all;
	if (!bms_is_member(part, bounds->between))
		return key->strategy == PARTITION_STRATEGY_HASH && key->partnatts > 1 ? all : 1;
	if (key->strategy == PARTITION_STRATEGY_HASH)
		return all;
	return Min(all, 1 + position_among(key, partitions->boundinfo, bounds->high[part].value) -
						position_among(key, partitions->boundinfo, bounds->low[part].value));
}

/* Only a leakproof condition on one row can enter a security barrier, and so reach the index. */
static bool
can_enter_barrier(const Comparer *identifier)
{
	for (int i = 0; i < identifier->count; i++)
		if (identifier->parts[i].column == NULL ||
			!get_func_leakproof(get_opcode(identifier->parts[i].equals)))
			return false;
	return true;
}

bool
query_should_join(const Target *target, const QueryRun *run, Bounds *bounds)
{
	const RowQuery *query = &run->form->query;
	Bounds found = {0};

	/* Citus can route a statement for one row, but not a join with rows that only this node has. */
	if (run->count == 1 || target->layout->distributed)
		return false;
	if (query_is_insert(query))
		return true;
	if (target->layout->has_barrier && query_is_read(query) && can_enter_barrier(query->identifier))
		return false;
	if (target->table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		return true;

	if (run->count < MIN_ROWS_TO_RISK_PARTITIONS)
		return false;
	find_bounds(run, &found);
	if (run->count / ROWS_WORTH_A_PARTITION <
		partitions_within(target->table, query->identifier, &found))
		return false;
	*bounds = found;
	return true;
}
