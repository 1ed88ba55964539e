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
#include "common/sql.h"
#include "upsert/amount.h"

SQL_ENTRY_POINT(idempotency_top_growth);

static const char report[] =
#include "upsert/top_growth.inc"
	;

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

	result_set_begin(fcinfo);
	target = target_open(relid, AccessShareLock);
	amount_check_column(
		target_require_column(target, VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name), "column_name"));

	table = quote_qualified_identifier(target->layout->name.schema, target->layout->name.table);
	(void) sql_run(report, lengthof(types), types,
				   (Datum[]){CStringGetTextDatum(table), PointerGetDatum(name),
							 TimestampTzGetDatum(start), zoned_column_names(target),
							 Int32GetDatum(top)});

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
