/*
 * query.c
 *	  Running queries on a target, and keeping their plans.
 *
 * The statement for one row is prepared once.  The statement for many is
 * planned for each call, because its best join depends on how large the table
 * has grown, perhaps in this very transaction.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/tuplestore.h"

#include "citus/citus.h"
#include "store/store.h"
#include "upsert/query.h"

#define MAX_PLANS 256

/* Below this, prepared reads cost less than planning a join. */
#define MIN_ROWS_TO_JOIN 16

/*
 * The planner is told of at most this many given rows.  It takes each index probe for
 * random I/O, and would scan a table a hundred times their number.  Ours come in order.
 */
#define ROWS_TO_PLAN_FOR 8

typedef struct KeptPlan
{
	dlist_node recent;
	dlist_node sibling;
	Layout *layout;
	QueryKind kind;
	Oid index;
	Bitmapset *matched;
	Bitmapset *written;
	Bitmapset *returned;
	CachedPlanSource *source;
} KeptPlan;

/* Most recently used first. */
static dlist_head kept_plans = DLIST_STATIC_INIT(kept_plans);
static int kept_count = 0;

static void
drop_plan(KeptPlan *kept)
{
	dlist_delete(&kept->recent);
	dlist_delete(&kept->sibling);
	kept_count--;
	DropCachedPlan(kept->source);
	bms_free(kept->matched);
	bms_free(kept->written);
	bms_free(kept->returned);
	pfree(kept);
}

/* Runs when a layout's memory is freed. */
static void
drop_plans(void *argument)
{
	Layout *layout = argument;

	while (!dlist_is_empty(&layout->plans))
		drop_plan(dlist_head_element(KeptPlan, sibling, &layout->plans));
}

/*
 * Drops the least recently used plan that cannot be running.  This call is between two
 * statements, but an outer call that a trigger made this one from is inside one.
 */
static void
make_room(const Target *target)
{
	dlist_iter each;

	if (kept_count < MAX_PLANS)
		return;
	dlist_reverse_foreach (each, &kept_plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, recent, each.cur);

		if (kept->layout->users == (kept->layout == target->layout ? 1 : 0))
		{
			drop_plan(kept);
			return;
		}
	}
}

static CachedPlanSource *
keep_plan(const Target *target, const RowQuery *query, const Bitmapset *inputs)
{
	Oid *types = palloc(bms_num_members(inputs) * sizeof(Oid));
	int count = 0;
	CachedPlanSource *source;
	MemoryContext call;
	KeptPlan *kept;

	foreach_column (number, inputs)
		types[count++] = query_input_type(query, target_column(target, number));
	source = query_prepare(target, query, count, types, NULL);
	make_room(target);

	call = MemoryContextSwitchTo(target->layout->context);
	kept = palloc(sizeof(KeptPlan));
	*kept = (KeptPlan){.layout = target->layout,
					   .kind = query->kind,
					   .index = query->identifier != NULL ? query->identifier->index : InvalidOid,
					   .matched =
						   query->identifier != NULL ? bms_copy(query->identifier->columns) : NULL,
					   .written = bms_copy(query->written),
					   .returned = bms_copy(query->returned),
					   .source = source};
	MemoryContextSwitchTo(call);

	if (target->layout->drop_plans.func == NULL)
	{
		target->layout->drop_plans = (MemoryContextCallback){drop_plans, target->layout};
		MemoryContextRegisterResetCallback(target->layout->context, &target->layout->drop_plans);
	}
	SaveCachedPlan(source);
	dlist_push_head(&kept_plans, &kept->recent);
	dlist_push_head(&target->layout->plans, &kept->sibling);
	kept_count++;
	return source;
}

static CachedPlanSource *
plan_for_one(const Target *target, const RowQuery *query, const Bitmapset *inputs)
{
	const Comparer *identifier = query->identifier;
	dlist_iter each;

	dlist_foreach (each, &target->layout->plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, sibling, each.cur);

		if (kept->kind == query->kind &&
			kept->index == (identifier != NULL ? identifier->index : InvalidOid) &&
			bms_equal(kept->matched, identifier != NULL ? identifier->columns : NULL) &&
			bms_equal(kept->written, query->written) && bms_equal(kept->returned, query->returned))
		{
			dlist_move_head(&kept_plans, &kept->recent);
			return kept->source;
		}
	}
	return keep_plan(target, query, inputs);
}

static void
name_row(void *row)
{
	errcontext("while applying %s", place_name(((const Row *) row)->place));
}

static QueryEffect
run_singly(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	Bitmapset *inputs = query_inputs(query);
	QueryRun run = {.query = query,
					.source = plan_for_one(target, query, inputs),
					.params = makeParamList(bms_num_members(inputs)),
					.count = 1,
					.results = results};
	ErrorContextCallback context = {.previous = error_context_stack, .callback = name_row};
	QueryEffect total = {0};

	for (; run.first < list_length(rows); run.first++)
	{
		Row *row = list_nth(rows, run.first);
		QueryEffect effect;
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		foreach_column (number, inputs)
		{
			const NullableDatum *value = row_value(row, number);

			run.params->params[count] =
				(ParamExternData){value->value, value->isnull, PARAM_FLAG_CONST,
								  run.source->param_types[count]};
			count++;
		}
		context.arg = row;
		if (row->place.position > 0)
			error_context_stack = &context;
		effect = query_execute(target, &run);
		error_context_stack = context.previous;

		total.affected += effect.affected;
		total.conflicts += effect.conflicts;
		total.triggered |= effect.triggered;
	}
	pfree(run.params);
	return total;
}

static TupleDesc
shape_of_given(const Target *target, const RowQuery *query, const Bitmapset *inputs)
{
	TupleDesc shape = CreateTemplateTupleDesc(bms_num_members(inputs) + 1);
	AttrNumber count = 0;

	TupleDescInitEntry(shape, ++count, "place", INT4OID, -1, 0);
	foreach_column (number, inputs)
	{
		const Column *column = target_column(target, number);
		Oid type = query_input_type(query, column);
		char name[NAMEDATALEN];

		snprintf(name, sizeof(name), "c%d", number);
		TupleDescInitEntry(shape, ++count, name, type,
						   query->kind == QUERY_ADD ? -1 : column->typmod, 0);
		TupleDescInitEntryCollation(shape, count, column->collation);
	}
	return shape;
}

static Tuplestorestate *
store_given(const List *rows, const Bitmapset *inputs, TupleDesc shape)
{
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);
	Datum *values = palloc(shape->natts * sizeof(Datum));
	bool *nulls = palloc0(shape->natts * sizeof(bool));
	ListCell *cell;

	foreach (cell, rows)
	{
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		values[count++] = Int32GetDatum(foreach_current_index(cell));
		foreach_column (number, inputs)
		{
			const NullableDatum *value = row_value(lfirst(cell), number);

			values[count] = value->value;
			nulls[count++] = value->isnull;
		}
		tuplestore_putvalues(store, shape, values, nulls);
	}
	pfree(values);
	pfree(nulls);
	return store;
}

/* Unlike arrays, a relation can carry values that are arrays or rows themselves. */
static QueryEffect
run_together(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	Bitmapset *inputs = query_inputs(query);
	TupleDesc shape = shape_of_given(target, query, inputs);
	EphemeralNamedRelation given = palloc0(sizeof(EphemeralNamedRelationData));
	QueryRun run = {.query = query,
					.given_rows = create_queryEnv(),
					.count = list_length(rows),
					.results = results};
	QueryEffect effect;

	given->md.name = GIVEN_ROWS;
	given->md.tupdesc = shape;
	given->md.enrtype = ENR_NAMED_TUPLESTORE;
	given->md.enrtuples = Min(list_length(rows), ROWS_TO_PLAN_FOR);
	given->reldata = store_given(rows, inputs, shape);
	register_ENR(run.given_rows, given);

	run.source = query_prepare(target, query, 0, NULL, run.given_rows);
	effect = query_execute(target, &run);

	DropCachedPlan(run.source);
	tuplestore_end(given->reldata);
	FreeTupleDesc(shape);
	pfree(given);
	return effect;
}

/* Citus can route a statement for one row, but not a join with rows that only this node has. */
static QueryEffect
run_on_other_nodes(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	int level = citus_pin_formats();
	QueryEffect effect;

	if (query->kind != QUERY_SELECT && query->kind != QUERY_SELECT_TWO)
		store_join_commit();
	effect = run_singly(target, query, rows, results);
	AtEOXact_GUC(true, level);
	return effect;
}

QueryEffect
query_run(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	if (rows == NIL)
		return (QueryEffect){0};
	if (target->layout->distributed)
		return run_on_other_nodes(target, query, rows, results);

	/* Writes go together however few, so that rows can refer to each other in any order. */
	if (list_length(rows) < (query_is_read(query) ? MIN_ROWS_TO_JOIN : 2))
		return run_singly(target, query, rows, results);
	return run_together(target, query, rows, results);
}
