/*
 * merge.c
 *	  Choosing among the rows that one call gives for the same identifier.
 *
 * The table must end as if they had been sent one by one, oldest version first.
 * So each column comes from the newest row that has it, and the merged row is
 * written once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "common/errors.h"
#include "upsert/upsert.h"

int
merge_compare_versions(const Upsert *upsert, const Row *a, const Row *b)
{
	NullableDatum *first = row_values_for(a, upsert->version);
	NullableDatum *second = row_values_for(b, upsert->version);
	int order = comparer_compare(upsert->version, first, second);

	pfree(first);
	pfree(second);
	return order;
}

void
merge_report_tie(const Upsert *upsert, const Row *row, const Row *other, const Column *column)
{
	bool in_both = bms_is_member(column->number, row->columns) &&
				   bms_is_member(column->number, other->columns);
	const char *rival = other == row->stored ? "the table" : place_name(other->place);

	ereport(ERROR, errcode(ERRCODE_VERSION_TIE),
			errmsg("row %s of table \"%s\" has two contents%s", row_describe(upsert->target, row),
				   target_name(upsert->target), upsert->version != NULL ? " for one version" : ""),
			in_both ? errdetail("Column \"%s\" is %s in %s, but %s in %s.", column->name,
								row_describe_value(row, column), place_name(row->place),
								row_describe_value(other, column), rival)
					: errdetail("Column \"%s\" is in only one of %s and %s.", column->name, rival,
								place_name(row->place)),
			upsert->version != NULL
				? errhint(
					  "Add a tiebreaker to \"version\", or pass on_tie => 'keep' or 'overwrite'.")
				: errhint(
					  "Remove the duplicates, or name columns that order them as \"version\"."));
}

bool
merge_leaves_index(const Row *row)
{
	return bms_is_subset(row->identifier->predicate.columns, row->columns) &&
		   !row_is_indexed(row, row->identifier);
}

void
merge_report_departed(const Upsert *upsert, const Row *row, const Row *later)
{
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("row %s of table \"%s\" is given again after it leaves index \"%s\"",
				   row_describe(upsert->target, row), target_name(upsert->target),
				   get_rel_name(row->identifier->index)),
			errdetail("It leaves in %s, so %s would be another row.", place_name(row->place),
					  place_name(later->place)),
			errhint("Send the two in separate calls, or only the later one."));
}

/*
 * Two rows of one version may disagree only in columns that a newer row overwrites.
 * With "either_way", it is also a disagreement if "row" lacks a column of "other".
 */
static void
check_tie(const Upsert *upsert, const Row *row, const Row *other, const Bitmapset *overwritten,
		  bool either_way)
{
	Bitmapset *compared =
		either_way ? bms_union(row->columns, other->columns) : bms_copy(row->columns);

	compared = bms_del_members(compared, overwritten);
	foreach_column (number, compared)
	{
		const Column *column = target_column(upsert->target, number);

		if (!bms_is_member(number, row->columns) || !bms_is_member(number, other->columns) ||
			!values_alike(column, row_value(row, number), row_value(other, number)))
			merge_report_tie(upsert, row, other, column);
	}
	bms_free(compared);
}

/* The row that prevails comes first: the newest, and of equals the one that on_tie chooses. */
static int
compare_precedence(const void *first, const void *second, void *argument)
{
	const Upsert *upsert = argument;
	const Row *a = lfirst((const ListCell *) first);
	const Row *b = lfirst((const ListCell *) second);
	int order = upsert->version != NULL ? merge_compare_versions(upsert, b, a) : 0;

	CHECK_FOR_INTERRUPTS();
	if (order != 0)
		return order;
	if (upsert->version == NULL || upsert->on_tie == TIE_OVERWRITE)
		return places_compare(b->place, a->place);
	return places_compare(a->place, b->place);
}

/*
 * Merges Rows that are in order of precedence.  Given the stored row, it leaves out
 * those that would be stale if they were sent alone.  The first is always kept, for the
 * caller to judge against the stored row.
 */
static Row *
merge(const Upsert *upsert, List *rows, Row *stored, bool is_final)
{
	bool check_ties = is_final && upsert->on_tie == TIE_ERROR;
	bool ties_lose = upsert->version != NULL && upsert->on_tie != TIE_OVERWRITE;
	const Row *last_used = linitial(rows);
	const Bitmapset *overwritten = NULL; /* by versions newer than that of last_used */
	Row *merged = memcpy(palloc(sizeof(Row)), last_used, sizeof(Row));
	ListCell *cell;

	merged->stored = stored;
	for_each_from (cell, rows, 1)
	{
		Row *row = lfirst(cell);
		int against_stored = stored != NULL ? merge_compare_versions(upsert, row, stored) : 1;

		CHECK_FOR_INTERRUPTS();
		if (against_stored < 0)
			break;
		if (ties_lose && merge_compare_versions(upsert, row, last_used) == 0)
		{
			if (check_ties)
				check_tie(upsert, row, last_used, overwritten, last_used == linitial(rows));
			continue;
		}
		if (ties_lose && against_stored == 0)
		{
			row->stored = stored;
			if (check_ties)
				check_tie(upsert, row, stored, merged->columns, false);
			break;
		}
		if (is_final && merge_leaves_index(row))
			merge_report_departed(upsert, row, last_used);
		overwritten = merged->columns;
		last_used = row;

		/* What was computed from an older row's values says nothing of the merged one. */
		row_fill(merged, row, bms_difference(row->columns, upsert->target->layout->computed));
	}
	return merged;
}

/* Of rows[start..end), which have one identifier. */
static Row *
winner_among(Upsert *upsert, const List *rows, int start, int end)
{
	List *rivals = NIL;
	Row *winner;

	if (end - start == 1)
		return list_nth(rows, start);
	for (int i = start; i < end; i++)
		rivals = lappend(rivals, list_nth(rows, i));
	qsort_arg(rivals->elements, list_length(rivals), sizeof(ListCell), compare_precedence, upsert);

	/* Which versions matter depends on the stored row, which is not known yet. */
	winner = merge(upsert, rivals, NULL, upsert->version == NULL);
	winner->merged_from = rivals;
	return winner;
}

Spool *
merge_rows(Upsert *upsert, List *rows)
{
	List *winners = NIL;
	ListCell *cell;
	int start = 0;

	foreach (cell, rows)
		if (upsert->version != NULL)
			pfree(row_require_values(lfirst(cell), upsert->version));
	rows_sort(rows);
	for (int end = 1; end <= list_length(rows); end++)
		if (end == list_length(rows) ||
			row_compare(list_nth(rows, start), list_nth(rows, end)) != 0)
		{
			winners = lappend(winners, winner_among(upsert, rows, start, end));
			start = end;
		}
	upsert->stale += list_length(rows) - list_length(winners);
	return spool_of_list(winners);
}

Row *
merge_against_stored(const Upsert *upsert, Row *winner)
{
	if (winner->merged_from == NIL || upsert->version == NULL)
		return winner;
	return merge(upsert, winner->merged_from, winner->stored, true);
}
