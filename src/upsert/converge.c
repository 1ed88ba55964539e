/*
 * converge.c
 *	  Making the rows that match some values exactly the given ones.
 *
 * The others are deleted first, since a new row may need one of their unique
 * values.  But a row that stays may refer to one that goes, until it is updated.
 * If deleting takes such a row along, or fails because of it, it is undone and done
 * again, with its foreign keys and AFTER triggers held back until the rows are written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "common/transaction.h"
#include "upsert/bulk.h"
#include "upsert/selection.h"
#include "upsert/upsert.h"

SQL_ENTRY_POINT(idempotency_converge);

typedef struct Convergence
{
	Target *target;
	Row *within;
	Comparer *identifier;
	List *wanted; /* the given Rows, sorted */
	List *others; /* the stored Rows that are not among them */
	int64 deleted;
	bool others_gone;
} Convergence;

/*
 * Raises 40001 if the set has gained or lost a row since this transaction's snapshot.
 * A row that was only changed raises that by itself, when it is locked or deleted.
 */
static void
require_no_new_rows(const Target *target, Row *within, Comparer *identifier, const List *seen)
{
	Target latest = *target;
	List *current;

	latest.snapshot = RegisterSnapshot(GetLatestSnapshot());
	current = selection_read_identifiers(&latest, within, identifier);
	UnregisterSnapshot(latest.snapshot);
	if (list_length(current) != list_length(seen) || selection_others(current, seen) != NIL)
		selection_report_changed(target, within);
}

static bool
has_null_identifier(const Row *row)
{
	for (int i = 0; i < row->identifier->count; i++)
		if (row->id_values[i].isnull)
			return true;
	return false;
}

/* Matches on "within" too, so that a row which has just left it is spared. */
static QueryEffect
delete_rows(const Target *target, Row *within, Comparer *identifier, const List *rows)
{
	RowQuery by_identifier = {.kind = QUERY_DELETE,
							  .identifier = comparer_extended(identifier, within->identifier)};
	RowQuery by_within = {.kind = QUERY_DELETE_UNIDENTIFIED,
						  .identifier = within->identifier,
						  .written = identifier->columns};
	List *identified = NIL;
	QueryEffect effect;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (has_null_identifier(row))
			continue;
		row->place = within->place;
		row_fill(row, within);
		identified = lappend(identified, row);
	}
	effect = query_run(target, &by_identifier, identified, NULL);
	if (list_length(identified) < list_length(rows))
	{
		QueryEffect more = query_run(target, &by_within, list_make1(within), NULL);

		effect.affected += more.affected;
		effect.triggered |= more.triggered;
	}
	return effect;
}

static int64
delete_others(const Convergence *call)
{
	const Target *target = call->target;
	List *others = call->others;
	int64 total = 0;

	for (int attempt = 1; others != NIL; attempt++)
	{
		QueryEffect effect = delete_rows(target, call->within, call->identifier, others);

		total += (int64) effect.affected;
		if (effect.affected >= (uint64) list_length(others))
			break;

		/*
		 * Either someone else was quicker, or the rows are still there.  A trigger or a
		 * rule that marks a row in place of deleting it must not be given that row twice.
		 */
		others =
			selection_others(selection_read_identifiers(target, call->within, call->identifier),
							 call->wanted);
		if (others != NIL &&
			(attempt == LAST_ATTEMPT || effect.triggered || target->relation->rd_rel->relhasrules))
			bulk_report_skipped(target, linitial(others), "delete");
	}
	return total;
}

/* Whether deleting a row can do more than that.  Foreign keys act through triggers too. */
static bool
may_cascade(const Target *target)
{
	Form_pg_class class = target->relation->rd_rel;
	const TriggerDesc *triggers = target->relation->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (TRIGGER_FOR_DELETE(triggers->triggers[i].tgtype))
			return true;
	return class->relhasrules || class->relhassubclass;
}

/* For each Row, these columns of what is stored for it, or NULL. */
static List *
read_stored(const Target *target, QueryKind kind, const List *rows, const Bitmapset *columns)
{
	List *stored = NIL;
	ListCell *cell;

	bulk_read(target, kind, rows, columns);
	foreach (cell, rows)
		stored = lappend(stored, ((Row *) lfirst(cell))->stored);
	return stored;
}

/* The first Row that read_stored found, and that has since been deleted or lost a given value. */
static const Row *
first_harmed(const Target *target, const List *rows, const List *before, const Bitmapset *columns)
{
	bulk_read(target, QUERY_SELECT, rows, columns);
	for (int i = 0; i < list_length(rows); i++)
	{
		const Row *row = list_nth(rows, i);
		const Row *was = list_nth(before, i);

		CHECK_FOR_INTERRUPTS();
		if (was == NULL)
			continue;
		if (row->stored == NULL)
			return row;
		foreach_column (number, columns)
			if (bms_is_member(number, row->columns) &&
				!values_identical(target_column(target, number), row_value(was, number),
								  row_value(row->stored, number)))
				return row;
	}
	return NULL;
}

static void
require_unharmed(const Convergence *call, const List *before, const Bitmapset *columns)
{
	const Row *row = first_harmed(call->target, call->wanted, before, columns);

	if (row != NULL)
		ereport(
			ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("deleting the other rows of table \"%s\" would %s row %s",
				   target_name(call->target), row->stored == NULL ? "delete" : "change",
				   row_describe(call->target, row)),
			errdetail("It was given as %s, and a foreign key or a trigger ties it to a row that "
					  "was not given.",
					  place_name(row->place)),
			errhint("Give that row too, or give this one a reference to a row that stays."));
}

static bool
delete_if_harmless(void *argument)
{
	Convergence *call = argument;
	List *before = read_stored(call->target, QUERY_SELECT, call->wanted, NULL);

	call->deleted = delete_others(call);
	call->others_gone = first_harmed(call->target, call->wanted, before, NULL) == NULL;
	return call->others_gone;
}

static void
write_before_cascading(Convergence *call, Upsert *upsert)
{
	Target *target = call->target;
	Bitmapset *given = rows_columns(call->wanted);
	List *before = read_stored(target, bulk_lock_if_allowed(target), call->wanted, NULL);

	/* BEFORE triggers and rules cannot be held back, so what they did is checked at once. */
	query_postpone_triggers(target);
	call->deleted = delete_others(call);
	require_unharmed(call, before, NULL);
	upsert_write(upsert, call->wanted);

	before = read_stored(target, QUERY_SELECT, call->wanted, given);
	query_fire_triggers(target);
	require_unharmed(call, before, given);
}

static void
replace_set(Convergence *call, Upsert *upsert)
{
	List *stored = selection_read_identifiers(call->target, call->within, call->identifier);
	ErrorData *error;

	if (IsolationUsesXactSnapshot())
		require_no_new_rows(call->target, call->within, call->identifier, stored);
	call->others = selection_others(stored, call->wanted);

	if (call->others == NIL || call->wanted == NIL || !may_cascade(call->target))
	{
		call->deleted = delete_others(call);
		upsert_write(upsert, call->wanted);
		return;
	}

	error = subtransaction_try(delete_if_harmless, call);
	if (error != NULL && error->sqlerrcode != ERRCODE_FOREIGN_KEY_VIOLATION)
		ReThrowError(error);
	if (call->others_gone)
		upsert_write(upsert, call->wanted);
	else
		write_before_cascading(call, upsert);
}

Datum
idempotency_converge(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	JsonbContainer *values = json_arg_object(fcinfo, 1, "within");
	Jsonb *rows = DatumGetJsonbP(arg_required(fcinfo, 2, "rows"));
	Upsert upsert = {0};
	JsonbValue array;
	Convergence call = {0};

	/* A lone object, sent by mistake, would delete all the others. */
	JsonbToJsonbValue(rows, &array);
	json_require(&array, WJB_BEGIN_ARRAY, (Place){"rows", 0},
				 "the whole set as an array, even if it has one row or none");

	PreventCommandIfReadOnly("converge()");
	upsert.target = call.target = target_open(relid, RowExclusiveLock);
	selection_require_local(call.target, "converge");
	call.within = selection_make(call.target, values, "within");
	call.identifier = identifier_from_arg(call.target, fcinfo, 3, call.within->columns);
	call.wanted = merge_rows(&upsert, rows_read(call.target, rows, call.within, call.identifier));

	selection_lock(call.target, call.within);
	replace_set(&call, &upsert);
	target_close(call.target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert.inserted)),
					  column_value(Int64GetDatum(upsert.updated)),
					  column_value(Int64GetDatum(upsert.unchanged + upsert.stale)),
					  column_value(Int64GetDatum(call.deleted)));
}
