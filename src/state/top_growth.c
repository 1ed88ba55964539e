/*
 * top_growth.c
 *	  top_growth, a report on the "increments" view.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/clock.h"
#include "state/amount.h"

SQL_ENTRY_POINT(idempotency_top_growth);

/*
 * A row is known by its matching columns as they were written, not as callers
 * spelt them.  Only a timestamptz is still spelt in each writer's time zone.
 * The function's declaration fixes search_path.
 */
static const char *const report =
	"WITH written AS MATERIALIZED ("
	"  SELECT state - ARRAY(SELECT jsonb_object_keys(deltas)) AS match,"
	"         (deltas -> $2)::numeric AS delta"
	"  FROM idempotency.increments"
	"  WHERE target = $1 AND deltas ? $2 AND applied_at >= $3)"
	"SELECT (SELECT jsonb_object_agg(key, CASE WHEN key = ANY ($4)"
	"                                     THEN to_jsonb((value #>> '{}')::timestamptz)"
	"                                     ELSE value END)"
	"        FROM jsonb_each(match)),"
	"       sum(growth), sum(events)::bigint "
	"FROM (SELECT match, sum(delta) AS growth, count(*) AS events FROM written GROUP BY 1) spelt "
	"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT $5";

static Datum
zoned_column_names(const Target *target)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	foreach_column (number, target->layout->all_columns)
	{
		const Column *column = target_column(target, number);

		if (column->base_type == TIMESTAMPTZOID)
			accumArrayResult(names, CStringGetTextDatum(column->name), false, TEXTOID,
							 CurrentMemoryContext);
	}
	return makeArrayResult(names, CurrentMemoryContext);
}

static TimestampTz
start_of_period(const Interval *since)
{
	TimestampTz now = GetCurrentTimestamp();

	if (since == NULL)
		return now - USECS_PER_DAY;
	span_require_positive(since, "since");
	if (span_after(now, since) == NEVER)
		return DT_NOBEGIN;
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_mi_interval,
												   TimestampTzGetDatum(now),
												   PointerGetDatum(since)));
}

Datum
idempotency_top_growth(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	text *name = DatumGetTextPP(arg_required(fcinfo, 1, "column_name"));
	TimestampTz start = start_of_period(arg_interval(fcinfo, 2));
	int32 top = arg_int_between(fcinfo, 3, "top", 100, 1, PG_INT32_MAX);
	Oid types[] = {TEXTOID, TEXTOID, TIMESTAMPTZOID, TEXTARRAYOID, INT4OID};
	Target *target;
	const char *table;
	int status;

	result_set_begin(fcinfo);
	target = target_open(relid, AccessShareLock);
	amount_check_column(
		target_find_column(target, VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name), "column_name"));

	table = quote_qualified_identifier(target->layout->name.schema, target->layout->name.table);
	status = SPI_execute_with_args(report, lengthof(types), types,
								   (Datum[]){CStringGetTextDatum(table), PointerGetDatum(name),
											 TimestampTzGetDatum(start), zoned_column_names(target),
											 Int32GetDatum(top)},
								   NULL, false, 0);
	if (status != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute_with_args failed: %s", SPI_result_code_string(status));

	for (uint64 i = 0; i < SPI_processed; i++)
	{
		NullableDatum columns[3];

		CHECK_FOR_INTERRUPTS();
		for (int j = 0; j < (int) lengthof(columns); j++)
			columns[j].value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, j + 1,
											 &columns[j].isnull);
		result_set_add_of(fcinfo, columns, lengthof(columns));
	}
	target_close(target);
	return (Datum) 0;
}
