/*
 * query_planner.c
 *	  Getting plans whose cost follows the number of given rows, and nothing else.
 *
 * An upsert often fills a table that was analyzed when it was empty.  The planner would scan
 * such a table for each row, and the plan would be kept while the table grows.  ON CONFLICT
 * has no such trouble, since it always goes through the index.  So while one of our
 * statements is planned, its table counts as large, and a probe of a unique index as cheaper
 * than any other scan.  Only estimates change, so no plan can give another answer.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "optimizer/cost.h"
#include "optimizer/plancat.h"
#include "utils/guc.h"
#include "utils/index_selfuncs.h"
#include "utils/lsyscache.h"

#include "common/settings.h"
#include "upsert/query_internal.h"
#include "upsert/upsert.h"

/* The least size that the table counts as. */
#define ASSUMED_PAGES 10000
#define ASSUMED_ROWS 1000000

/* Statistics may say that all rows have one value.  Scaled, they still rank the indexes. */
#define INDEX_DISCOUNT 0.001

/* What any other index scan costs at least: more than a probe for each row, less than the table. */
#define MORE_THAN_ONE_PROBE 10
#define MORE_THAN_ALL_PROBES 5000

typedef struct Planning
{
	Oid table; /* invalid unless one of our statements is being planned */
	Cost surcharge;

	/* The planner may call a function that plans queries of its own, under another context. */
	const ErrorContextCallback *context;
} Planning;

static Planning current = {0};
static get_relation_info_hook_type next_hook = NULL;

static bool
is_equality(const IndexOptInfo *index, const IndexClause *clause)
{
	const Expr *test = linitial_node(RestrictInfo, clause->indexquals)->clause;

	if (IsA(test, NullTest))
		return ((const NullTest *) test)->nulltesttype == IS_NULL;
	return IsA(test, OpExpr) &&
		   get_op_opfamily_strategy(((const OpExpr *) test)->opno,
									index->opfamily[clause->indexcol]) == BTEqualStrategyNumber;
}

static bool
is_probe(const IndexPath *path)
{
	Bitmapset *fixed = NULL;
	ListCell *cell;

	foreach (cell, path->indexclauses)
		if (is_equality(path->indexinfo, lfirst(cell)))
			fixed = bms_add_member(fixed, lfirst_node(IndexClause, cell)->indexcol);
	return path->indexinfo->unique && bms_num_members(fixed) == path->indexinfo->nkeycolumns;
}

static void
estimate_index_scan(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
					Selectivity *selectivity, double *correlation, double *pages)
{
	if (is_probe(path))
	{
		*startup = *total = *selectivity = *correlation = *pages = 0;
		return;
	}
	btcostestimate(root, path, loops, startup, total, selectivity, correlation, pages);
	if (path->indexclauses == NIL)
		return;
	*total = *startup + current.surcharge + *total * INDEX_DISCOUNT;
	*selectivity *= INDEX_DISCOUNT;
}

static void
favor_indexes(RelOptInfo *table)
{
	ListCell *cell;

	table->pages = Max(table->pages, ASSUMED_PAGES);
	table->tuples = Max(table->tuples, ASSUMED_ROWS);
	foreach (cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		index->tuples = table->tuples;
		if (index->relam == BTREE_AM_OID)
			index->amcostestimate = estimate_index_scan;
	}
}

static void
adjust_relation(PlannerInfo *root, Oid relid, bool has_children, RelOptInfo *table)
{
	Index top;

	if (next_hook != NULL)
		next_hook(root, relid, has_children, table);
	if (!OidIsValid(current.table) || current.context != error_context_stack)
		return;

	top = table->top_parent_relids != NULL ? bms_singleton_member(table->top_parent_relids)
										   : table->relid;
	if (root->simple_rte_array[top]->relid == current.table && !has_children &&
		table->indexlist != NIL)
		favor_indexes(table);
}

void
upsert_init(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = adjust_relation;
}

CachedPlan *
query_plan(const Target *target, const QueryRun *run, ResourceOwner owner)
{
	const RowQuery *query = &run->form->query;
	bool can_probe = query_matched_parts(query) > 0 && OidIsValid(query->identifier->index);
	Planning outer = current;
	int level = 0;
	CachedPlan *volatile plan = NULL;

	/* A caller's condition may be true of any share of the table, which only statistics can say. */
	if (query_is_insert(query) || (query->kind == QUERY_LIST && query->within->condition != NULL))
		return GetCachedPlan(run->source, run->params, owner, run->given_rows);

	if (!enable_nestloop || !enable_indexscan)
	{
		level = NewGUCNestLevel();
		settings_override("enable_nestloop", "on");
		settings_override("enable_indexscan", "on");
	}
	current =
		(Planning){RelationGetRelid(target->table),
				   can_probe ? MORE_THAN_ALL_PROBES : MORE_THAN_ONE_PROBE, error_context_stack};
	PG_TRY();
	{
		plan = GetCachedPlan(run->source, run->params, owner, run->given_rows);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	if (level > 0)
		AtEOXact_GUC(true, level);
	return plan;
}
