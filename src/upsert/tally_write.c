/*
 * tally_write.c
 *	  Writing Tallies to the rows of a target.
 *
 * The UPDATE does the addition and the comparisons, on the latest version of the row and
 * under its lock, so the usual increment is one statement.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/amount.h"
#include "upsert/bulk.h"
#include "upsert/tally.h"

/* One call's writes. */
typedef struct Writing
{
	Sheet sheet;
	Bitmapset *shown; /* the columns to return of each row */
	bool create_missing;
} Writing;

/* Whoever repairs a stream must not take the first of a row's events for the bad one. */
static Place
place_to_blame(const Tally *tally)
{
	Place place = tally->row.place;

	if (tally->has_several && place.in_stream != NULL)
		place.noun = "the sum for the row of event";
	return place;
}

/* The Row that a statement takes: as a new row's values, or as operands. */
static Row *
row_to_write(Sheet *sheet, const Tally *tally, bool is_new)
{
	Size size = bms_num_members(tally->row.columns) * sizeof(NullableDatum);
	Row *row = palloc(sizeof(Row));
	ErrorContextCallback context;

	*row = tally->row;
	row->place = place_to_blame(tally);
	row->values = memcpy(palloc(size), tally->row.values, size);
	row->stored = NULL;
	place_begin_context(&context, &row->place);
	foreach_column (number, tally->changed)
	{
		const Column *column = target_column(sheet->target, number);
		NullableDatum *value = row_value(row, number);

		if (is_new)
			value->value = tally_first_value(sheet, tally, column);
		else if (bms_is_member(number, sheet->columns[PART_DELTAS]))
			value->value = amount_to_delta(column, value->value);
	}
	error_context_stack = context.previous;
	return row;
}

/* False if it met no row, and so did nothing at all. */
static bool
try_update(Writing *writing, Tally *tally)
{
	Sheet *sheet = &writing->sheet;
	const Target *target = sheet->target;
	RowQuery query = {.kind = QUERY_ADD,
					  .identifier = tally->row.identifier,
					  .written = tally->changed,
					  .lowered = sheet->columns[PART_MIN],
					  .raised = sheet->columns[PART_MAX],
					  .returned = writing->shown};
	List *written = NIL;
	QueryEffect effect =
		query_run(target, &query, list_make1(row_to_write(sheet, tally, false)), &written);

	if (effect.affected > 1)
		bulk_report_several(target, &tally->row);

	/* Of two rows that match, a trigger may have skipped one.  Reading them raises 21000. */
	if (effect.triggered && target_has_heirs(target))
		bulk_read(target, QUERY_SELECT, list_make1(&tally->row), NULL);
	tally->row.stored = written != NIL ? linitial(written) : NULL;
	if (written != NIL || !effect.triggered)
		return written != NIL;

	/*
	 * A trigger skipped the row, which is right only if it was to stay the same, as under
	 * suppress_redundant_updates_trigger.
	 */
	bulk_read(target, QUERY_SELECT, list_make1(&tally->row), writing->shown);
	if (tally->row.stored == NULL || !tally_changes_nothing(sheet, tally))
		bulk_report_skipped(target, &tally->row, "update");
	return true;
}

static bool
is_there(const Target *target, QueryKind kind, Tally *tally)
{
	bulk_read(target, kind, list_make1(&tally->row), NULL);
	return tally->row.stored != NULL;
}

/* False if there is no such row. */
static bool
update(Writing *writing, Tally *tally)
{
	const Target *target = writing->sheet.target;
	bool has_policies = target->table->rd_rel->relrowsecurity;

	if (try_update(writing, tally))
		return true;

	/* A policy or a rule can keep an UPDATE from a row that a SELECT shows. */
	if (!(has_policies || target->layout->has_rules) || !is_there(target, QUERY_SELECT, tally))
		return false;

	/* It may have been created just now.  Once it is locked, a miss can only be a skip. */
	if (is_there(target, QUERY_LOCK, tally))
	{
		if (try_update(writing, tally))
			return true;
	}
	else if (!has_policies || !is_there(target, QUERY_SELECT, tally))
		return false;
	bulk_report_skipped(target, &tally->row, "update");
	pg_unreachable();
}

static void
report_missing(const Target *target, const Row *row)
{
	ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
			errmsg("table \"%s\" has no row %s", target_name(target), row_describe(target, row)),
			row->place.ordinal > 0 ? errdetail("It is named by %s.", place_name(row->place)) : 0,
			errhint("Create the row first, or pass create_missing => true."));
}

/* Returns the Tallies whose rows someone else has created meanwhile. */
static List *
create(Writing *writing, const List *missing, int attempt)
{
	const Target *target = writing->sheet.target;
	List *rows = NIL;
	List *taken = NIL;
	ListCell *cell;

	foreach (cell, missing)
	{
		Tally *tally = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!writing->create_missing)
			report_missing(target, &tally->row);
		rows = lappend(rows, row_to_write(&writing->sheet, tally, true));
	}
	insert_rows(target, rows, writing->shown, attempt);
	foreach (cell, missing)
	{
		Tally *tally = lfirst(cell);

		tally->row.stored = ((Row *) list_nth(rows, foreach_current_index(cell)))->stored;
		if (tally->row.stored == NULL)
			taken = lappend(taken, tally);
	}
	return taken;
}

static void
apply_one(Writing *writing, Tally *tally)
{
	Place place = place_to_blame(tally);
	ErrorContextCallback context;

	place_begin_context(&context, &place);
	for (int attempt = 1; !update(writing, tally); attempt++)
		if (create(writing, list_make1(tally), attempt) == NIL)
			break;
	error_context_stack = context.previous;
}

static int
compare_for_locking(const void *a, const void *b, void *lock_order)
{
	return row_compare(bulk_locked_as(lfirst((const ListCell *) a), lock_order),
					   bulk_locked_as(lfirst((const ListCell *) b), lock_order));
}

/* Finds the rows, inserts the missing ones, then updates the rest in order: see bulk.c. */
static void
apply_many(Writing *writing, const List *tallies)
{
	const Target *target = query_begin_statement(writing->sheet.target);
	const Comparer *identifier = ((Row *) linitial(tallies))->identifier;
	Comparer *lock_order = identifier_for_locking(target);
	const Bitmapset *to_order = bulk_columns_to_order(tallies, lock_order);
	Bitmapset *changed = NULL;
	List *missing = NIL;
	List *existing = NIL;
	List *taken;
	ListCell *cell;

	writing->sheet.target = target;
	bulk_read(target, QUERY_SELECT, tallies, to_order);
	foreach (cell, tallies)
	{
		Tally *tally = lfirst(cell);

		if (tally->row.stored == NULL)
			missing = lappend(missing, tally);
		else
			existing = lappend(existing, tally);
	}

	taken = create(writing, missing, 1);
	bulk_read(target, QUERY_SELECT, taken, to_order);
	existing = list_concat(existing, taken);
	if (existing != NIL)
		qsort_arg(existing->elements, list_length(existing), sizeof(ListCell), compare_for_locking,
				  lock_order);

	foreach (cell, existing)
		changed = bms_add_members(changed, ((Tally *) lfirst(cell))->changed);
	query_announce_update(target, identifier, changed);
	foreach (cell, tallies_merge(&writing->sheet, existing, lock_order))
		apply_one(writing, lfirst(cell));
	query_announce_update(target, identifier, changed);
	query_end_statement();
}

void
tallies_apply(const Target *target, const List *events, bool create_missing)
{
	Writing writing = {.sheet.target = target, .create_missing = create_missing};
	List *tallies = tallies_read(&writing.sheet, events);

	for (EventPart part = PART_MATCH; part < PART_COUNT; part++)
		writing.shown = bms_add_members(writing.shown, writing.sheet.columns[part]);

	if (list_length(tallies) == 1)
		apply_one(&writing, linitial(tallies));
	else if (tallies != NIL)
		apply_many(&writing, tallies);
}
