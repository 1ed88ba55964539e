/*
 * put.c
 *	  Writing rows as they should be, unless they are out of date.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/upsert.h"

SQL_ENTRY_POINT(idempotency_put);

Datum
idempotency_put(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	Jsonb *rows = DatumGetJsonbP(arg_required(fcinfo, 1, "rows"));
	Upsert upsert = {.from_json = true, .locks_unchanged = true};
	Target *target;

	PreventCommandIfReadOnly("put()");
	upsert.target = target = target_open(relid, RowExclusiveLock);
	upsert_read_args(&upsert, fcinfo, 2);
	upsert_write(&upsert, merge_rows(&upsert, rows_read(target, rows, NULL, upsert.identifier)));
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged)),
					  column_value(Int64GetDatum(upsert.stale)));
}
