/*
 * converge.c
 *	  converge.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "state/batch.h"
#include "state/selection.h"
#include "state/upsert.h"

SQL_ENTRY_POINT(idempotency_converge);

/* A row that stays is locked, and one that goes is deleted: either raises 40001 by itself. */
static void
require_no_new_rows(const Target *target, Row *within, Key *key, const List *seen)
{
	Target latest = *target;
	List *current;

	latest.snapshot = RegisterSnapshot(GetLatestSnapshot());
	current = selection_read_keys(&latest, within, key);
	UnregisterSnapshot(latest.snapshot);
	if (list_length(current) != list_length(seen) || selection_others(current, seen) != NIL)
		selection_report_changed(target, within);
}

static bool
has_null_key(const Row *row)
{
	for (int i = 0; i < row->key->count; i++)
		if (row->key_values[i].isnull)
			return true;
	return false;
}

/* Matches on "within" too, so that a row which has just left it is spared. */
static int64
delete_rows(const Target *target, Row *within, Key *key, const List *rows)
{
	RowQuery keyed = {.kind = QUERY_DELETE, .key = key_extended(key, within->key)};
	RowQuery keyless = {.kind = QUERY_DELETE_KEYLESS, .key = within->key, .written = key->columns};
	List *identified = NIL;
	uint64 deleted;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		Row *both;

		CHECK_FOR_INTERRUPTS();
		if (has_null_key(row))
			continue;
		both = row_make(within->place, keyed.key->columns);
		foreach_column (number, both->columns)
			*row_value(both, number) =
				*row_value(bms_is_member(number, row->columns) ? row : within, number);
		identified = lappend(identified, both);
	}
	deleted = query_run(target, &keyed, identified, NULL);
	if (list_length(identified) < list_length(rows))
		deleted += query_run(target, &keyless, list_make1(within), NULL);
	return (int64) deleted;
}

static int64
delete_others(const Target *target, Row *within, Key *key, const List *wanted)
{
	List *stored = selection_read_keys(target, within, key);
	int64 total = 0;

	if (IsolationUsesXactSnapshot())
		require_no_new_rows(target, within, key, stored);

	for (int attempt = 1;; attempt++)
	{
		List *others = selection_others(stored, wanted);
		int64 deleted;

		if (others == NIL)
			return total;
		if (attempt > LAST_ATTEMPT)
			batch_report_skipped(target, linitial(others), "delete");
		deleted = delete_rows(target, within, key, others);
		total += deleted;
		if (deleted >= list_length(others))
			return total;

		/* Either someone else was quicker, or the rows are still there. */
		stored = selection_read_keys(target, within, key);
	}
}

Datum
idempotency_converge(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	JsonbContainer *values = json_arg_object(fcinfo, 1, "within");
	Jsonb *rows = DatumGetJsonbP(arg_required(fcinfo, 2, "rows"));
	Upsert upsert = {0};
	JsonbValue array;
	Target *target;
	Row *within;
	Key *key;
	List *wanted;
	int64 deleted;

	/* A lone object, sent by mistake, would delete all the others. */
	JsonbToJsonbValue(rows, &array);
	json_require(&array, WJB_BEGIN_ARRAY, (Place){"rows", 0},
				 "the whole set as an array, even if it has one row or none");

	PreventCommandIfReadOnly("converge()");
	upsert.target = target = target_open(relid, RowExclusiveLock);
	selection_require_local(target, "converge");
	within = selection_make(target, values, "within");
	key = key_from_arg(target, fcinfo, 3, within->columns);
	wanted = upsert_winners(&upsert, rows_read(target, rows, within, key));

	/* Deleting comes first, since a new row may need a unique value of an old one. */
	selection_lock(target, within);
	deleted = delete_others(target, within, key, wanted);
	upsert_write(&upsert, wanted);
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged + upsert.stale)),
					  column_value(Int64GetDatum(deleted)));
}
