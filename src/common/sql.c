/*
 * sql.c
 *	  Running the extension's own SQL.
 */
#include "postgres.h"

#include "common/sql.h"

uint64
sql_checked_count(int status)
{
	if (status < 0)
		elog(ERROR, "could not run a statement: %s", SPI_result_code_string(status));
	return SPI_processed;
}

uint64
sql_run(const char *text, int count, Oid *types, Datum *values)
{
	return sql_checked_count(SPI_execute_with_args(text, count, types, values, NULL, false, 0));
}

SPIPlanPtr
sql_keep(const char *text, int count, Oid *types)
{
	SPIPlanPtr plan = SPI_prepare(text, count, types);

	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", text, SPI_result_code_string(SPI_result));
	return plan;
}

uint64
sql_run_plan(SPIPlanPtr plan, Datum *values, const char *nulls)
{
	return sql_checked_count(SPI_execute_plan(plan, values, nulls, false, 0));
}

Datum
sql_value(uint64 row, int column)
{
	bool isnull;

	return SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, &isnull);
}
