/*
 * query.c
 *	  Running queries on a target, and keeping their plans.
 *
 * The statement for one row is prepared once.  The statement for many is
 * planned for each call, because its best join depends on how large the table
 * has grown, perhaps in this very transaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "state/query.h"
#include "store/cluster.h"

#define MAX_PLANS 256

/* Below this, prepared reads cost less than planning a join. */
#define MIN_ROWS_TO_JOIN 16

/*
 * Told of more rows, the planner scans tables a hundred times their number,
 * since it takes each index probe for random I/O.  Ours come in key order.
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
	SPIPlanPtr plan;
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
	SPI_freeplan(kept->plan);
	bms_free(kept->matched);
	bms_free(kept->written);
	bms_free(kept->returned);
	pfree(kept);
}

void
query_drop_plans(Layout *layout)
{
	while (!dlist_is_empty(&layout->plans))
		drop_plan(dlist_head_element(KeptPlan, sibling, &layout->plans));
}

/* This call is between statements, but any other call on a table may be inside one. */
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

static SPIPlanPtr
prepare(const Target *target, const RowQuery *query, bool many, int count, Oid *types)
{
	MemoryContext call = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(call, "idempotency SQL", ALLOCSET_DEFAULT_SIZES);
	SPIPlanPtr plan;

	MemoryContextSwitchTo(scratch);
	plan = SPI_prepare(query_text(target, query, many), count, types);
	MemoryContextSwitchTo(call);
	MemoryContextDelete(scratch);
	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	return plan;
}

static SPIPlanPtr
keep_plan(const Target *target, const RowQuery *query, const Bitmapset *inputs)
{
	Oid *types = palloc(bms_num_members(inputs) * sizeof(Oid));
	int count = 0;
	SPIPlanPtr plan;
	MemoryContext call;
	KeptPlan *kept;

	foreach_column (number, inputs)
		types[count++] = query_input_type(query, target_column(target, number));
	plan = prepare(target, query, false, count, types);
	make_room(target);

	call = MemoryContextSwitchTo(target->layout->context);
	kept = palloc(sizeof(KeptPlan));
	*kept = (KeptPlan){.layout = target->layout,
					   .kind = query->kind,
					   .index = query->key != NULL ? query->key->index : InvalidOid,
					   .matched = query->key != NULL ? bms_copy(query->key->columns) : NULL,
					   .written = bms_copy(query->written),
					   .returned = bms_copy(query->returned),
					   .plan = plan};
	MemoryContextSwitchTo(call);

	SPI_keepplan(plan);
	dlist_push_head(&kept_plans, &kept->recent);
	dlist_push_head(&target->layout->plans, &kept->sibling);
	kept_count++;
	return plan;
}

static SPIPlanPtr
plan_for_one(const Target *target, const RowQuery *query, const Bitmapset *inputs)
{
	const Key *key = query->key;
	dlist_iter each;

	dlist_foreach (each, &target->layout->plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, sibling, each.cur);

		if (kept->kind == query->kind && kept->index == (key != NULL ? key->index : InvalidOid) &&
			bms_equal(kept->matched, key != NULL ? key->columns : NULL) &&
			bms_equal(kept->written, query->written) && bms_equal(kept->returned, query->returned))
		{
			dlist_move_head(&kept_plans, &kept->recent);
			return kept->plan;
		}
	}
	return keep_plan(target, query, inputs);
}

static bool
is_read(const RowQuery *query)
{
	return query->kind == QUERY_SELECT || query->kind == QUERY_SELECT_TWO ||
		   query->kind == QUERY_LOCK;
}

/* "first" is the position in the caller's list of the statement's first row. */
static void
collect_results(const RowQuery *query, int first, List **results)
{
	TupleDesc shape = SPI_tuptable->tupdesc;
	Datum *values = palloc(shape->natts * sizeof(Datum));
	bool *nulls = palloc(shape->natts * sizeof(bool));
	int skipped = is_read(query) ? 1 : 0;

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		Row *row = row_make((Place){"stored row", 0}, query->returned);

		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(heap_copytuple(SPI_tuptable->vals[i]), shape, values, nulls);
		if (skipped > 0)
			row->place.position = first + DatumGetInt32(values[0]);
		for (int j = skipped; j < shape->natts; j++)
			row->values[j - skipped] = column_unless(nulls[j], values[j]);
		*results = lappend(*results, row);
	}
	pfree(values);
	pfree(nulls);
}

static uint64
execute(const Target *target, const RowQuery *query, SPIPlanPtr plan, Datum *values,
		const char *nulls, int first, List **results)
{
	int status = SPI_execute_snapshot(plan, values, nulls, target->snapshot, InvalidSnapshot, false,
									  true, 0);

	if (status < 0)
		elog(ERROR, "SPI_execute_snapshot failed: %s", SPI_result_code_string(status));
	if (results != NULL && SPI_tuptable != NULL)
		collect_results(query, first, results);
	SPI_freetuptable(SPI_tuptable);
	return SPI_processed;
}

static void
name_row(void *row)
{
	errcontext("while applying %s", place_name(((const Row *) row)->place));
}

static uint64
run_singly(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	Bitmapset *inputs = query_inputs(query);
	SPIPlanPtr plan = plan_for_one(target, query, inputs);
	Datum *values = palloc(bms_num_members(inputs) * sizeof(Datum));
	char *nulls = palloc(bms_num_members(inputs));
	ErrorContextCallback context = {.previous = error_context_stack, .callback = name_row};
	uint64 affected = 0;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		foreach_column (number, inputs)
		{
			const NullableDatum *value = row_value(row, number);

			values[count] = value->value;
			nulls[count++] = value->isnull ? 'n' : ' ';
		}
		context.arg = row;
		if (row->place.position > 0)
			error_context_stack = &context;
		affected +=
			execute(target, query, plan, values, nulls, foreach_current_index(cell), results);
		error_context_stack = context.previous;
	}
	pfree(values);
	pfree(nulls);
	return affected;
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
static uint64
run_together(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	Bitmapset *inputs = query_inputs(query);
	TupleDesc shape = shape_of_given(target, query, inputs);
	EphemeralNamedRelation given = palloc0(sizeof(EphemeralNamedRelationData));
	SPIPlanPtr plan;
	uint64 affected;

	given->md.name = GIVEN_ROWS;
	given->md.tupdesc = shape;
	given->md.enrtype = ENR_NAMED_TUPLESTORE;
	given->md.enrtuples = Min(list_length(rows), ROWS_TO_PLAN_FOR);
	given->reldata = store_given(rows, inputs, shape);
	SPI_register_relation(given);

	plan = prepare(target, query, true, 0, NULL);
	affected = execute(target, query, plan, NULL, NULL, 0, results);

	SPI_freeplan(plan);
	SPI_unregister_relation(GIVEN_ROWS);
	tuplestore_end(given->reldata);
	FreeTupleDesc(shape);
	pfree(given);
	return affected;
}

/* Citus can route a statement for one row, but not a join with rows that only this node has. */
static uint64
run_on_cluster(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	int level = cluster_pin_formats();
	uint64 affected;

	if (query->kind != QUERY_SELECT && query->kind != QUERY_SELECT_TWO && store_is_distributed())
		cluster_commit_atomically();
	affected = run_singly(target, query, rows, results);
	AtEOXact_GUC(true, level);
	return affected;
}

uint64
query_run(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	if (rows == NIL)
		return 0;
	if (target->layout->distributed)
		return run_on_cluster(target, query, rows, results);

	/* Writes go together however few, so that rows can refer to each other in any order. */
	if (list_length(rows) < (is_read(query) ? MIN_ROWS_TO_JOIN : 2))
		return run_singly(target, query, rows, results);
	return run_together(target, query, rows, results);
}
