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
	static const char *const tie_rules[] = {"error", "keep", "overwrite", NULL};
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	Jsonb *rows = DatumGetJsonbP(arg_required(fcinfo, 1, "rows"));
	Upsert upsert = {.on_tie = (TieRule) arg_option(fcinfo, 4, "on_tie", tie_rules)};
	Target *target;
	Comparer *identifier;
	List *version;

	PreventCommandIfReadOnly("put()");
	upsert.target = target = target_open(relid, RowExclusiveLock);
	identifier = identifier_from_arg(target, fcinfo, 2, NULL);
	version = target_arg_columns(target, fcinfo, 3, "version");
	if (version != NIL)
		upsert.version = comparer_for_versions(version);

	upsert_write(&upsert, merge_rows(&upsert, rows_read(target, rows, NULL, identifier)));
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged)),
					  column_value(Int64GetDatum(upsert.stale)));
}
