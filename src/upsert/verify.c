/*
 * verify.c
 *	  Checking that a table has the given rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "common/errors.h"
#include "upsert/bulk.h"
#include "upsert/selection.h"

SQL_ENTRY_POINT(idempotency_verify);

static void
verify_row(const Target *target, const Row *row)
{
	const Column *column;

	CHECK_FOR_INTERRUPTS();
	if (row->stored == NULL)
		ereport(ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
				errmsg("verification failed: table \"%s\" has no row %s", target_name(target),
					   row_describe(target, row)),
				errdetail("It was given as %s.", place_name(row->place)),
				errhint("Write the rows again, for example with put."));

	column = row_difference(target, row, row->stored, NULL);
	if (column != NULL)
		ereport(ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
				errmsg("verification failed: column \"%s\" of row %s in table \"%s\" is %s, "
					   "expected %s",
					   column->name, row_describe(target, row), target_name(target),
					   row_describe_value(row->stored, column), row_describe_value(row, column)),
				errdetail("It was given as %s.", place_name(row->place)),
				errhint("Write the rows again, for example with put."));
}

static void
verify_no_others(const Target *target, const Selection *within, Comparer *identifier, List *rows)
{
	Spool *others;
	int count;

	rows_sort(rows);
	others = selection_others(target, within, identifier, spool_of_list(rows));
	count = (int) spool_count(others);
	if (count > 0)
		ereport(ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
				errmsg("verification failed: table \"%s\" has the unexpected row %s",
					   target_name(target), row_describe(target, spool_first(others))),
				errdetail_plural("%d row that matches %s was not given.",
								 "%d rows that match %s were not given.", count, count,
								 row_describe(target, within->values)),
				errhint("Write the set again, for example with converge."));
}

Datum
idempotency_verify(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	Jsonb *json = DatumGetJsonbP(arg_required(fcinfo, 1, "rows"));
	JsonbContainer *object = arg_given(fcinfo, 3) ? json_arg_object(fcinfo, 3, "within") : NULL;
	Target *target = target_open(relid, AccessShareLock);
	Row *values = object != NULL ? row_read(target, object, (Place){"within", 0}) : NULL;
	Comparer *identifier =
		identifier_from_arg(target, fcinfo, 2, values != NULL ? values->columns : NULL);
	Selection *within = values != NULL ? selection_of_values(target, values, identifier) : NULL;
	List *rows = rows_read(target, json, values, identifier);
	ListCell *cell;

	/* One snapshot, so that the rows are right together and not each at its own time. */
	Target *frozen = target_freeze(target, GetTransactionSnapshot(), NULL);

	bulk_read(frozen, QUERY_SELECT, rows, rows_columns(rows));
	foreach (cell, rows)
		verify_row(frozen, lfirst(cell));
	if (within != NULL)
		verify_no_others(frozen, within, identifier, rows);

	target_thaw(frozen);
	target_close(target);
	PG_RETURN_VOID();
}
