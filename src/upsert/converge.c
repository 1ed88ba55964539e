/*
 * converge.c
 *	  Making the rows that match some values exactly the given ones.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/selection.h"
#include "upsert/upsert.h"

SQL_ENTRY_POINT(idempotency_converge);

Datum
idempotency_converge(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	JsonbContainer *object = json_arg_object(fcinfo, 1, "within");
	Jsonb *rows = DatumGetJsonbP(arg_required(fcinfo, 2, "rows"));
	Upsert upsert = {.from_json = true, .locks_unchanged = true};
	JsonbValue array;
	Target *target;
	Row *values;
	Selection *within;
	Spool *winners;

	/* A lone object, sent by mistake, would delete all the others. */
	JsonbToJsonbValue(rows, &array);
	json_require(&array, WJB_BEGIN_ARRAY, (Place){"rows", 0},
				 "the whole set as an array, even if it has one row or none");

	PreventCommandIfReadOnly("converge()");
	upsert.target = target = target_open(relid, RowExclusiveLock);
	selection_require_local(target, "converge");
	values = row_read(target, object, (Place){"within", 0});
	upsert.identifier = identifier_from_arg(target, fcinfo, 3, values->columns);
	within = selection_of_values(target, values, upsert.identifier);
	winners = merge_rows(&upsert, rows_read(target, rows, values, upsert.identifier));

	selection_lock(target, values);
	selection_require_current(target, within, upsert.identifier, winners);
	prune_and_write(&upsert, within, selection_others(target, within, upsert.identifier, winners),
					winners);
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged + upsert.stale)),
					  column_value(Int64GetDatum(upsert.deleted)));
}
