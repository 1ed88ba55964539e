/*
 * query_partitions.c
 *	  Keeping a statement for many rows away from the partitions that hold none of them.
 *
 * The planner cannot prune by a join, so it would lock and plan every partition.  Here each
 * partitioned table is given the condition that its key is that of some given row.  That is
 * true of every row that the statement could match, but costly to test.  So it is taken away
 * again once the planner has pruned by it, which is just before it opens the first partition.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/restrictinfo.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "upsert/query_internal.h"

/* Marks our condition.  A partition inherits it as a copy, in which only this is sure to survive.
 */
#define OUR_SECURITY_LEVEL PG_INT32_MAX

/* One column of a partition key. */
typedef struct KeyColumn
{
	Var *column;
	int part; /* of the identifier */
	Oid equals;
	Oid collation;
} KeyColumn;

static RelOptInfo *
parent_of(const PlannerInfo *root, const RelOptInfo *table)
{
	if (table->top_parent_relids == NULL)
		return NULL;
	return root->simple_rel_array[root->append_rel_array[table->relid]->parent_relid];
}

static void
remove_condition(RelOptInfo *table)
{
	ListCell *cell;

	foreach (cell, table->baserestrictinfo)
		if (lfirst_node(RestrictInfo, cell)->security_level == OUR_SECURITY_LEVEL)
			table->baserestrictinfo = foreach_delete_current(table->baserestrictinfo, cell);
}

/* The part of the identifier that decides what column n of a partition key decides, or -1. */
static int
find_part(const Comparer *identifier, const RelOptInfo *table, int n, const char *name, Oid equals)
{
	for (int i = 0; i < identifier->count; i++)
	{
		const ComparerPart *part = &identifier->parts[i];

		if (part->column != NULL && strcmp(part->column->name_in_table, name) == 0 &&
			part->equals == equals && part->collation == table->part_scheme->partcollation[n])
			return i;
	}
	return -1;
}

/* The columns of a table's partition key, as those of "holder".  Each numbers them its own way. */
static List *
key_columns(const PlannerInfo *root, const RelOptInfo *table, const RelOptInfo *holder,
			const Comparer *identifier)
{
	const PartitionSchemeData *scheme = table->part_scheme;
	StrategyNumber strategy =
		scheme->strategy == PARTITION_STRATEGY_HASH ? HTEqualStrategyNumber : BTEqualStrategyNumber;
	List *columns = NIL;

	for (int i = 0; i < scheme->partnatts; i++)
	{
		KeyColumn *key = palloc(sizeof(KeyColumn));
		char *name;

		if (!IsA(linitial(table->partexprs[i]), Var))
			continue;
		key->column = copyObject(linitial_node(Var, table->partexprs[i]));
		name =
			get_attname(root->simple_rte_array[table->relid]->relid, key->column->varattno, false);
		key->column->varnosyn = key->column->varno = (int) holder->relid;
		key->column->varattnosyn = key->column->varattno =
			get_attnum(root->simple_rte_array[holder->relid]->relid, name);
		key->collation = scheme->partcollation[i];
		key->equals = get_opfamily_member(scheme->partopfamily[i], scheme->partopcintype[i],
										  scheme->partopcintype[i], (int16) strategy);
		key->part = find_part(identifier, table, i, name, key->equals);
		if (key->part >= 0)
			columns = lappend(columns, key);
	}
	return columns;
}

static Expr *
has_value(const KeyColumn *key, const Row *row)
{
	const Column *column = row->identifier->parts[key->part].column;
	NullableDatum value = row->id_values[key->part];
	NullTest *test;

	if (!value.isnull)
		return make_opclause(key->equals, BOOLOID, false, (Expr *) key->column,
							 (Expr *) makeConst(column->base_type, -1, key->collation,
												column->length, value.value, false,
												column->by_value),
							 InvalidOid, key->collation);
	test = makeNode(NullTest);
	test->arg = (Expr *) key->column;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

static bool
have_same_key(const List *keys, const Row *a, const Row *b)
{
	ListCell *cell;

	foreach (cell, keys)
	{
		int part = ((KeyColumn *) lfirst(cell))->part;

		if (!values_identical(a->identifier->parts[part].column, &a->id_values[part],
							  &b->id_values[part]))
			return false;
	}
	return true;
}

static Expr *
has_given_key(const List *keys, const QueryRun *run)
{
	List *choices = NIL;

	for (int i = run->first; i < run->first + run->count; i++)
	{
		const Row *row = list_nth(run->rows, i);
		List *tests = NIL;
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		if (i > run->first && have_same_key(keys, row, list_nth(run->rows, i - 1)))
			continue;
		foreach (cell, keys)
			tests = lappend(tests, has_value(lfirst(cell), row));
		choices = lappend(choices, make_ands_explicit(tests));
	}

	/* A RestrictInfo may not be an AND, and the planner would take an OR of one apart. */
	if (list_length(choices) == 1)
		choices = lappend(choices, linitial(choices));
	return make_orclause(choices);
}

void
query_prune_partitions(PlannerInfo *root, RelOptInfo *table, const QueryRun *run)
{
	RelOptInfo *parent = parent_of(root, table);
	RelOptInfo *holder = parent != NULL ? parent : table;
	RestrictInfo *condition;
	List *keys;

	for (RelOptInfo *above = parent; above != NULL; above = parent_of(root, above))
		remove_condition(above);
	if (table->part_scheme == NULL || run->count == 0)
		return;

	/* A partition's own conditions are about to be replaced by its parent's. */
	keys = key_columns(root, table, holder, run->form->query.identifier);
	if (keys == NIL)
		return;
	condition = make_simple_restrictinfo(root, has_given_key(keys, run));
	condition->security_level = OUR_SECURITY_LEVEL;
	holder->baserestrictinfo = lappend(holder->baserestrictinfo, condition);
}
