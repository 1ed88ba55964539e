/*
 * query_run.c
 *	  Running a query for a list of Rows: choosing its form, and handing it their values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/tuplestore.h"

#include "citus/citus.h"
#include "store/store.h"
#include "upsert/query_internal.h"

/* What the planner is told, whatever the truth, so that one plan serves every call. */
#define ROWS_TO_PLAN_FOR 100

static Bitmapset *
null_parts(const Row *row, int parts)
{
	Bitmapset *nulls = NULL;

	for (int i = 0; i < parts; i++)
		if (row->id_values[i].isnull)
			nulls = bms_add_member(nulls, i);
	return nulls;
}

static QueryForm
form_for(const RowQuery *query, const Row *row)
{
	const Row *within = query->within != NULL ? query->within->values : NULL;

	return (QueryForm){.query = *query,
					   .null_parts = null_parts(row, query_matched_parts(query)),
					   .null_parts_within =
						   within != NULL ? null_parts(within, within->identifier->count) : NULL};
}

static void
get_inputs(const RowQuery *query, const Row *row, Datum *values, bool *nulls)
{
	int count = 0;

	for (int i = 0; i < query_matched_parts(query); i++)
		if (!row->id_values[i].isnull)
		{
			values[count] = row->id_values[i].value;
			nulls[count++] = false;
		}
	foreach_column (number, query->written)
	{
		const NullableDatum *value = row_value(row, number);

		values[count] = value->value;
		nulls[count++] = value->isnull;
	}
}

static void
add_param(ParamListInfo params, NullableDatum value, Oid type)
{
	params->params[params->numParams++] =
		(ParamExternData){value.value, value.isnull, PARAM_FLAG_CONST, type};
}

/* Those of the selection and the bounds, with room to add "more". */
static ParamListInfo
make_params(const QueryForm *form, int more)
{
	const Selection *within = form->query.within;
	const Bitmapset *bounded = bms_union(form->bounds.fixed, form->bounds.between);
	int selecting = query_selection_params(&form->query);
	ParamListInfo params = makeParamList(selecting + 2 * bms_num_members(bounded) + more);

	params->numParams = 0;
	for (int i = 0; i < selecting; i++)
	{
		if (within->values != NULL)
			add_param(params, within->values->id_values[i],
					  within->values->identifier->parts[i].type);
		else
			params->params[params->numParams++] = within->params->params[i];
	}
	foreach_column (i, bounded)
	{
		add_param(params, form->bounds.low[i], form->query.identifier->parts[i].type);
		add_param(params, form->bounds.high[i], form->query.identifier->parts[i].type);
	}
	return params;
}

static void
add_effect(QueryEffect *total, QueryEffect effect)
{
	total->affected += effect.affected;
	total->conflicts += effect.conflicts;
	total->triggered |= effect.triggered;
}

static QueryEffect
run_for_one(const Target *target, QueryRun *run)
{
	Row *row = list_nth(run->rows, run->first);
	int count = query_input_count(run->form);
	QueryInput *inputs = query_inputs(target, run->form);
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));
	ErrorContextCallback context;
	QueryEffect effect;

	CHECK_FOR_INTERRUPTS();
	get_inputs(&run->form->query, row, values, nulls);
	run->params = make_params(run->form, count);
	for (int i = 0; i < count; i++)
		add_param(run->params, column_unless(nulls[i], values[i]), inputs[i].type);
	run->source = query_prepare(target, run);

	place_begin_context(&context, &row->place);
	effect = query_execute(target, run);
	error_context_stack = context.previous;

	query_release(run->source);
	pfree(run->params);
	pfree(inputs);
	pfree(values);
	pfree(nulls);
	return effect;
}

/* For a form whose parameters take nothing from a single Row. */
static QueryEffect
run_once(const Target *target, QueryRun *run)
{
	QueryEffect effect;

	run->params = make_params(run->form, 0);
	run->source = query_prepare(target, run);
	effect = query_execute(target, run);
	query_release(run->source);
	return effect;
}

static TupleDesc
shape_of_given(const Target *target, const QueryForm *form)
{
	QueryInput *inputs = query_inputs(target, form);
	TupleDesc shape = CreateTemplateTupleDesc(query_input_count(form) + 1);

	TupleDescInitEntry(shape, 1, GIVEN_PLACE, INT4OID, -1, 0);
	for (int i = 1; i < shape->natts; i++)
	{
		char name[NAMEDATALEN];

		snprintf(name, sizeof(name), GIVEN_VALUE, i);
		TupleDescInitEntry(shape, (AttrNumber) (i + 1), name, inputs[i - 1].type,
						   inputs[i - 1].typmod, 0);
		TupleDescInitEntryCollation(shape, (AttrNumber) (i + 1), inputs[i - 1].collation);
	}
	pfree(inputs);
	return shape;
}

static Tuplestorestate *
store_given(const QueryRun *run, TupleDesc shape)
{
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);
	Datum *values = palloc(shape->natts * sizeof(Datum));
	bool *nulls = palloc0(shape->natts * sizeof(bool));

	for (int i = 0; i < run->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		values[0] = Int32GetDatum(i);
		get_inputs(&run->form->query, list_nth(run->rows, run->first + i), values + 1, nulls + 1);
		tuplestore_putvalues(store, shape, values, nulls);
	}
	pfree(values);
	pfree(nulls);
	return store;
}

/* Unlike arrays, a relation can carry values that are arrays or rows themselves. */
QueryEffect
query_run_together(const Target *target, QueryRun *run)
{
	TupleDesc shape = shape_of_given(target, run->form);
	EphemeralNamedRelation given = palloc0(sizeof(EphemeralNamedRelationData));
	QueryEffect effect;

	given->md.name = GIVEN_ROWS;
	given->md.tupdesc = shape;
	given->md.enrtype = ENR_NAMED_TUPLESTORE;
	given->md.enrtuples = ROWS_TO_PLAN_FOR;
	given->reldata = store_given(run, shape);
	run->given_rows = create_queryEnv();
	register_ENR(run->given_rows, given);

	effect = run_once(target, run);
	tuplestore_end(given->reldata);
	FreeTupleDesc(shape);
	pfree(given);
	return effect;
}

/* How many Rows from "first" on have nulls in the same parts of their identifiers. */
static int
count_alike(const RowQuery *query, const List *rows, int first)
{
	const Row *model = list_nth(rows, first);

	for (int next = first + 1; next < list_length(rows); next++)
		for (int i = 0; i < query_matched_parts(query); i++)
			if (((Row *) list_nth(rows, next))->id_values[i].isnull != model->id_values[i].isnull)
				return next - first;
	return list_length(rows) - first;
}

static QueryEffect
run_all(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	QueryEffect total = {0};

	for (int first = 0; first < list_length(rows);)
	{
		QueryForm form = form_for(query, list_nth(rows, first));
		QueryRun run = {.form = &form, .rows = rows, .first = first, .results = results};
		int end = first + count_alike(query, rows, first);

		CHECK_FOR_INTERRUPTS();
		run.count = end - first;
		form.many = query_should_join(target, &run, &form.bounds);
		if (form.many)
			add_effect(&total, query_run_together(target, &run));
		else
			for (run.count = 1; run.first < end; run.first++)
				add_effect(&total, run_for_one(target, &run));
		first = end;
	}
	return total;
}

QueryEffect
query_run(const Target *target, const RowQuery *query, const List *rows, List **results)
{
	QueryEffect effect;
	int level;

	if (!target->layout->distributed || rows == NIL)
		return run_all(target, query, rows, results);

	level = citus_pin_formats();
	if (query->kind != QUERY_SELECT && query->kind != QUERY_SELECT_TWO)
		store_join_commit();
	effect = run_all(target, query, rows, results);
	AtEOXact_GUC(true, level);
	return effect;
}

void
query_list(const Target *target, const Selection *within, Comparer *identifier, Spool *into)
{
	RowQuery query = {.kind = QUERY_LIST,
					  .identifier = identifier,
					  .returned = identifier->columns,
					  .within = within};
	QueryForm form = form_for(&query, NULL);
	QueryRun run = {.form = &form, .listed = into};
	int level = target->layout->distributed ? citus_pin_formats() : 0;

	(void) run_once(target, &run);
	if (target->layout->distributed)
		AtEOXact_GUC(true, level);
}

List *
query_range(const Target *target, const Row *first, const Row *last, int part,
			const Bitmapset *columns, int limit)
{
	QueryForm form = {.query = {.kind = QUERY_RANGE,
								.identifier = first->identifier,
								.returned = columns},
					  .bounds = {bms_add_range(NULL, 0, part - 1), bms_make_singleton(part),
								 first->id_values, last->id_values}};
	List *rows = NIL;
	QueryRun run = {.form = &form,

					.results = &rows,
					.limit = limit};

	(void) run_once(target, &run);
	return rows;
}
