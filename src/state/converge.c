/*
 * converge.c
 *	  Making the rows that match some values exactly the given ones.
 *
 * The others are deleted first, since a new row may need one of their unique
 * values.  But a row that stays may refer to one that goes until it is updated, so
 * foreign keys and AFTER triggers act only when everything has been written.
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
static QueryEffect
delete_rows(const Target *target, Row *within, Key *key, const List *rows)
{
	RowQuery keyed = {.kind = QUERY_DELETE, .key = key_extended(key, within->key)};
	RowQuery keyless = {.kind = QUERY_DELETE_KEYLESS, .key = within->key, .written = key->columns};
	List *identified = NIL;
	QueryEffect effect;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (has_null_key(row))
			continue;
		row->place = within->place;
		row_fill(row, within);
		identified = lappend(identified, row);
	}
	effect = query_run(target, &keyed, identified, NULL);
	if (list_length(identified) < list_length(rows))
	{
		QueryEffect more = query_run(target, &keyless, list_make1(within), NULL);

		effect.affected += more.affected;
		effect.triggered |= more.triggered;
	}
	return effect;
}

static int64
delete_others(const Target *target, Row *within, Key *key, const List *wanted, List *others)
{
	int64 total = 0;

	for (int attempt = 1; others != NIL; attempt++)
	{
		QueryEffect effect = delete_rows(target, within, key, others);

		total += (int64) effect.affected;
		if (effect.affected >= (uint64) list_length(others))
			break;

		/*
		 * Either someone else was quicker, or the rows are still there.  A trigger or a
		 * rule that marks a row in place of deleting it must not be given that row twice.
		 */
		others = selection_others(selection_read_keys(target, within, key), wanted);
		if (others != NIL &&
			(attempt == LAST_ATTEMPT || effect.triggered || target->relation->rd_rel->relhasrules))
			batch_report_skipped(target, linitial(others), "delete");
	}
	return total;
}

/* Whether deleting a row can do more than that.  Foreign keys act through triggers too. */
static bool
may_cascade(const Target *target)
{
	Form_pg_class class = target->relation->rd_rel;

	return class->relhastriggers || class->relhasrules || class->relhassubclass;
}

/* The columns of the table's foreign keys that any of the Rows gives. */
static Bitmapset *
given_references(const Target *target, const List *rows)
{
	Bitmapset *references = NULL;
	ListCell *cell;

	foreach (cell, RelationGetFKeyList(target->relation))
	{
		const ForeignKeyCacheInfo *reference = lfirst(cell);

		for (int i = 0; i < reference->nkeys; i++)
			references = bms_add_member(references, reference->conkey[i]);
	}
	return bms_intersect(references, rows_columns(rows));
}

/* For each Row, these columns of what is stored for it, or NULL. */
static List *
read_stored(const Target *target, QueryKind kind, const List *rows, const Bitmapset *columns)
{
	List *stored = NIL;
	ListCell *cell;

	batch_read(target, kind, rows, columns);
	foreach (cell, rows)
		stored = lappend(stored, ((Row *) lfirst(cell))->stored);
	return stored;
}

static void
report_cascade(const Target *target, const Row *row, const char *effect)
{
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("deleting the other rows of table \"%s\" would %s row %s", target_name(target),
				   effect, row_describe_key(target, row)),
			errdetail("It was given as %s, and a foreign key or a trigger ties it to a row that "
					  "was not given.",
					  place_name(row->place)),
			errhint("Give that row too, or give this one a reference to a row that stays."));
}

/* Raises 27000 if a row that read_stored found has since been deleted, or lost a given value. */
static void
require_unharmed(const Target *target, const List *rows, const List *before,
				 const Bitmapset *columns)
{
	batch_read(target, QUERY_SELECT, rows, columns);
	for (int i = 0; i < list_length(rows); i++)
	{
		const Row *row = list_nth(rows, i);
		const Row *was = list_nth(before, i);

		CHECK_FOR_INTERRUPTS();
		if (was == NULL)
			continue;
		if (row->stored == NULL)
			report_cascade(target, row, "delete");
		foreach_column (number, columns)
			if (bms_is_member(number, row->columns) &&
				!values_identical(target_column(target, number), row_value(was, number),
								  row_value(row->stored, number)))
				report_cascade(target, row, "change");
	}
}

/* Returns how many rows it deleted. */
static int64
replace_set(Target *target, Upsert *upsert, Row *within, Key *key, List *wanted)
{
	List *stored = selection_read_keys(target, within, key);
	List *others = selection_others(stored, wanted);
	Bitmapset *references;
	int64 deleted;

	if (IsolationUsesXactSnapshot())
		require_no_new_rows(target, within, key, stored);
	if (others == NIL || !may_cascade(target))
	{
		deleted = delete_others(target, within, key, wanted, others);
		upsert_write(upsert, wanted);
		return deleted;
	}

	/* BEFORE triggers and rules cannot be held back, so what they did is checked at once. */
	stored = read_stored(target, batch_lock_if_allowed(target), wanted, NULL);
	query_hold_triggers(target);
	deleted = delete_others(target, within, key, wanted, others);
	require_unharmed(target, wanted, stored, NULL);
	upsert_write(upsert, wanted);

	references = given_references(target, wanted);
	stored = read_stored(target, QUERY_SELECT, wanted, references);
	query_fire_triggers(target);
	require_unharmed(target, wanted, stored, references);
	return deleted;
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

	selection_lock(target, within);
	deleted = replace_set(target, &upsert, within, key, wanted);
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged + upsert.stale)),
					  column_value(Int64GetDatum(deleted)));
}
