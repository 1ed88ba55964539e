/*
 * tally.c
 *	  Adding deltas to the rows of a target.
 *
 * The UPDATE does the addition, on the latest version of the row and under its
 * lock, so the usual increment is one statement.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/json_object.h"
#include "upsert/amount.h"
#include "upsert/bulk.h"
#include "upsert/tally.h"

Tally *
tally_read(const Target *target, JsonbContainer *match, JsonbContainer *deltas, int event)
{
	Tally *tally = palloc0(sizeof(Tally));
	Row *row = row_read(target, match, (Place){event > 0 ? "match of event" : "match", event});
	Row *amounts =
		row_read_with(target, deltas, (Place){event > 0 ? "deltas of event" : "deltas", event},
					  amount_read);

	if (bms_overlap(row->columns, amounts->columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("column %s is in both %s and %s",
					   target_column_names(target, bms_intersect(row->columns, amounts->columns)),
					   place_name(row->place), place_name(amounts->place)),
				errhint("A column either identifies the row or is incremented."));
	row_identify(row, identifier_require(target, row->columns));
	row_include(target, row, amounts);

	tally->row = *row;
	tally->row.place.noun = "event";
	tally->counted = amounts->columns;
	return tally;
}

/* A Tally that others can be summed in. */
static Tally *
begin_sum(const Tally *first)
{
	Tally *sum = palloc(sizeof(Tally));
	Size size = bms_num_members(first->row.columns) * sizeof(NullableDatum);

	*sum = *first;
	sum->summed_in = NULL;
	sum->row.values = memcpy(palloc(size), first->row.values, size);
	return sum;
}

static void
add_to_sum(const Target *target, Tally *sum, Tally *tally)
{
	foreach_column (number, tally->counted)
	{
		Datum amount = row_value(&tally->row, number)->value;

		if (bms_is_member(number, sum->counted))
		{
			NullableDatum *total = row_value(&sum->row, number);

			total->value = amount_add(total->value, amount);
		}
		else
		{
			Row *more = row_make(tally->row.place, bms_make_singleton(number));

			more->values[0] = column_value(amount);
			row_include(target, &sum->row, more);
			sum->counted = bms_union(sum->counted, more->columns);
		}
	}
	tally->summed_in = sum;
}

static int
compare_for_locking(const void *a, const void *b, void *lock_order)
{
	return row_compare(bulk_locked_as(lfirst((const ListCell *) a), lock_order),
					   bulk_locked_as(lfirst((const ListCell *) b), lock_order));
}

/*
 * One sum for each run of sorted Tallies that are for the same row.  With "lock_order",
 * that may be through different indexes.
 */
static List *
sum_runs(const Target *target, const List *tallies, Comparer *lock_order)
{
	List *sums = NIL;
	Tally *sum = NULL;
	ListCell *cell;

	foreach (cell, tallies)
	{
		Tally *tally = lfirst(cell);

		/* A column that one identifier matches on may be counted under another. */
		if (sum != NULL &&
			row_compare(bulk_locked_as(&sum->row, lock_order),
						bulk_locked_as(&tally->row, lock_order)) == 0 &&
			!bms_overlap(sum->row.identifier->columns, tally->counted))
			add_to_sum(target, sum, tally);
		else
		{
			sum = tally->summed_in = begin_sum(tally);
			sums = lappend(sums, sum);
		}
	}
	return sums;
}

/* The Row that a statement takes: as a new row's values, or as deltas. */
static Row *
row_to_write(const Target *target, const Tally *tally, bool is_new)
{
	Row *row = &begin_sum(tally)->row;

	row->stored = NULL;
	foreach_column (number, tally->counted)
	{
		const Column *column = target_column(target, number);
		NullableDatum *value = row_value(row, number);

		value->value = is_new ? amount_first_value(target, column, value->value)
							  : amount_to_delta(column, value->value);
	}
	return row;
}

static bool
adds_nothing(const Tally *tally)
{
	foreach_column (number, tally->counted)
		if (!amount_is_zero(row_value(&tally->row, number)->value))
			return false;
	return true;
}

/* False if it met no row, and so did nothing at all. */
static bool
try_update(const Target *target, Tally *tally, const Bitmapset *shown)
{
	RowQuery query = {.kind = QUERY_ADD,
					  .identifier = tally->row.identifier,
					  .written = tally->counted,
					  .returned = shown};
	List *written = NIL;
	QueryEffect effect =
		query_run(target, &query, list_make1(row_to_write(target, tally, false)), &written);

	if (effect.affected > 1)
		bulk_report_several(target, &tally->row);

	/* Of two rows that match, a trigger may have skipped one.  Reading them raises 21000. */
	if (effect.triggered && target_has_heirs(target))
		bulk_read(target, QUERY_SELECT, list_make1(&tally->row), NULL);
	tally->row.stored = written != NIL ? linitial(written) : NULL;
	if (written != NIL || !effect.triggered)
		return written != NIL;

	/*
	 * A trigger skipped the row, which is right only for zero, as under
	 * suppress_redundant_updates_trigger.
	 */
	bulk_read(target, QUERY_SELECT, list_make1(&tally->row), shown);
	if (tally->row.stored == NULL || !adds_nothing(tally))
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
update(const Target *target, Tally *tally, const Bitmapset *shown)
{
	bool has_policies = target->table->rd_rel->relrowsecurity;

	if (try_update(target, tally, shown))
		return true;

	/* A policy or a rule can keep an UPDATE from a row that a SELECT shows. */
	if (!(has_policies || target->layout->has_rules) || !is_there(target, QUERY_SELECT, tally))
		return false;

	/* It may have been created just now.  Once it is locked, a miss can only be a skip. */
	if (is_there(target, QUERY_LOCK, tally))
	{
		if (try_update(target, tally, shown))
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
			row->place.position > 0 ? errdetail("It is named by %s.", place_name(row->place)) : 0,
			errhint("Create the row first, or pass create_missing => true."));
}

/* Returns the Tallies whose rows someone else has created meanwhile. */
static List *
create(const Target *target, const List *missing, const Bitmapset *shown, bool allowed, int attempt)
{
	List *rows = NIL;
	List *taken = NIL;
	ListCell *cell;

	foreach (cell, missing)
	{
		Tally *tally = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!allowed)
			report_missing(target, &tally->row);
		rows = lappend(rows, row_to_write(target, tally, true));
	}
	insert_rows(target, rows, shown, attempt);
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
apply_one(const Target *target, Tally *tally, const Bitmapset *shown, bool create_missing)
{
	for (int attempt = 1; !update(target, tally, shown); attempt++)
		if (create(target, list_make1(tally), shown, create_missing, attempt) == NIL)
			break;
}

/* Finds the rows, inserts the missing ones, then updates the rest in order: see bulk.c. */
static void
apply_many(const Target *target, const List *sums, const Bitmapset *shown, bool create_missing)
{
	Comparer *lock_order = identifier_for_locking(target);
	const Bitmapset *to_order = bulk_columns_to_order(sums, lock_order);
	Bitmapset *counted = NULL;
	List *missing = NIL;
	List *existing = NIL;
	List *taken;
	ListCell *cell;

	target = query_begin_statement(target);
	bulk_read(target, QUERY_SELECT, sums, to_order);
	foreach (cell, sums)
	{
		Tally *sum = lfirst(cell);

		if (sum->row.stored == NULL)
			missing = lappend(missing, sum);
		else
			existing = lappend(existing, sum);
	}

	taken = create(target, missing, shown, create_missing, 1);
	bulk_read(target, QUERY_SELECT, taken, to_order);
	existing = list_concat(existing, taken);
	if (existing != NIL)
		qsort_arg(existing->elements, list_length(existing), sizeof(ListCell), compare_for_locking,
				  lock_order);

	foreach (cell, existing)
		counted = bms_add_members(counted, ((Tally *) lfirst(cell))->counted);
	query_announce_update(target, ((Row *) linitial(sums))->identifier, counted);
	foreach (cell, sum_runs(target, existing, lock_order))
		apply_one(target, lfirst(cell), shown, create_missing);
	query_announce_update(target, ((Row *) linitial(sums))->identifier, counted);
	query_end_statement();
}

void
tallies_apply(const Target *target, List *tallies, bool create_missing)
{
	Bitmapset *shown = rows_columns(tallies);
	List *sums = tallies;

	if (list_length(tallies) > 1)
	{
		rows_sort(tallies);
		sums = sum_runs(target, tallies, NULL);
	}

	if (list_length(sums) == 1)
		apply_one(target, linitial(sums), shown, create_missing);
	else if (sums != NIL)
		apply_many(target, sums, shown, create_missing);
}

Jsonb *
tally_result(const Target *target, Tally *tally)
{
	Tally *sum = tally;

	while (sum->summed_in != NULL)
		sum = sum->summed_in;

	/* The events for one row mostly show the same columns. */
	if (sum->result == NULL || !bms_equal(sum->result_columns, tally->row.columns))
	{
		sum->result = row_as_json(target, sum->row.stored, tally->row.columns);
		sum->result_columns = tally->row.columns;
	}
	return sum->result;
}

void
tally_push_deltas(const Target *target, const Tally *tally, JsonbParseState **builder)
{
	pushJsonbValue(builder, WJB_BEGIN_OBJECT, NULL);
	foreach_column (number, tally->counted)
	{
		JsonbValue json = {.type = jbvNumeric};

		json_push_string(builder, WJB_KEY, target_column(target, number)->name);
		json.val.numeric = DatumGetNumeric(row_value(&tally->row, number)->value);
		pushJsonbValue(builder, WJB_VALUE, &json);
	}
	pushJsonbValue(builder, WJB_END_OBJECT, NULL);
}
