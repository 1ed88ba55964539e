/*
 * upsert.c
 *	  Writing rows as absolute state, in the phases of bulk.c.
 *
 * An existing row is compared under its lock, so that the version it was judged
 * against is the one that gets replaced.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/bulk.h"
#include "upsert/upsert.h"

typedef enum Verdict
{
	VERDICT_WRITE,
	VERDICT_UNCHANGED,
	VERDICT_STALE
} Verdict;

typedef struct Change
{
	Row *row;
	Bitmapset *written;
} Change;

/*
 * Decides between a Row and what is stored for it.  The columns that identify it, and
 * identity columns, are "written" only when they differ, as few callers may update them.
 */
static Verdict
judge(const Upsert *upsert, const Row *row, Bitmapset **written)
{
	int order = upsert->version != NULL ? merge_compare_versions(upsert, row, row->stored) : 1;
	bool differs = false;

	CHECK_FOR_INTERRUPTS();
	if (order < 0)
		return VERDICT_STALE;
	if (order == 0)
	{
		const Column *column = row_difference(upsert->target, row, row->stored);

		if (column == NULL)
			return VERDICT_UNCHANGED;
		if (upsert->on_tie == TIE_KEEP)
			return VERDICT_STALE;
		if (upsert->on_tie == TIE_ERROR)
			merge_report_tie(upsert, row, row->stored, column);
	}

	*written = NULL;
	foreach_column (number, row->columns)
	{
		const Column *column = target_column(upsert->target, number);
		const NullableDatum *given = row_value(row, number);
		const NullableDatum *stored = row_value(row->stored, number);

		if ((column->always_identity || bms_is_member(number, row->identifier->columns)) &&
			values_alike(column, given, stored))
			continue;
		*written = bms_add_member(*written, number);
		differs = differs || !values_identical(column, given, stored);
	}
	return differs ? VERDICT_WRITE : VERDICT_UNCHANGED;
}

/* By the columns that they write, and then as given. */
static int
compare_changes(const ListCell *first, const ListCell *second)
{
	const Change *a = lfirst(first);
	const Change *b = lfirst(second);
	int order = bms_compare(a->written, b->written);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : a->row->place.position - b->row->place.position;
}

/* The rows are locked already, so those with the same columns can go together. */
static void
update(Upsert *upsert, List *changes)
{
	List *rows = NIL;
	ListCell *cell;

	list_sort(changes, compare_changes);
	foreach (cell, changes)
	{
		const Change *change = lfirst(cell);
		RowQuery query = {.kind = QUERY_UPDATE,
						  .identifier = change->row->identifier,
						  .written = change->written};

		rows = lappend(rows, change->row);
		if (lnext(changes, cell) != NULL &&
			bms_equal(change->written, ((Change *) lfirst(lnext(changes, cell)))->written))
			continue;
		if (query_run(upsert->target, &query, rows, NULL).affected != (uint64) list_length(rows))
			bulk_report_skipped(upsert->target, list_length(rows) == 1 ? change->row : NULL,
								"update");
		upsert->updated += list_length(rows);
		rows = NIL;
	}
}

/* Counts or writes each Row that has a "stored" one, and returns the others. */
static List *
apply_verdicts(Upsert *upsert, const List *rows, bool may_write)
{
	List *changes = NIL;
	List *left = NIL;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		Change change = {0};
		Verdict verdict = VERDICT_WRITE;

		if (row->stored != NULL)
		{
			change.row = merge_against_stored(upsert, row);
			verdict = judge(upsert, change.row, &change.written);
		}
		if (verdict == VERDICT_STALE)
			upsert->stale++;
		else if (verdict == VERDICT_UNCHANGED)
			upsert->unchanged++;
		else if (row->stored == NULL || !may_write)
			left = lappend(left, row);
		else
			changes = lappend(changes, memcpy(palloc(sizeof(Change)), &change, sizeof(Change)));
	}
	update(upsert, changes);
	return left;
}

/*
 * Returns the Rows that turned out to be missing.  Locking takes the right to
 * update, which a row that needs no update must not depend on.
 */
static List *
write_existing(Upsert *upsert, const List *rows)
{
	const Target *target = upsert->target;
	Bitmapset *columns = rows_columns(rows);
	List *left;

	bulk_read(target, bulk_lock_if_allowed(target), rows, columns);
	left = apply_verdicts(upsert, rows, true);
	if (left == NIL || !target->relation->rd_rel->relrowsecurity)
		return left;

	bulk_read(target, QUERY_SELECT, left, columns);
	return apply_verdicts(upsert, left, false);
}

/* Returns the Rows that exist, in the order in which to lock them. */
static List *
write_missing(Upsert *upsert, List *rows, bool probed, int attempt)
{
	Comparer *lock_order = list_length(rows) > 1 ? identifier_for_locking(upsert->target) : NULL;
	List *missing = NIL;
	List *existing = NIL;
	int found;
	ListCell *cell;

	if (!probed)
		bulk_probe(upsert->target, rows, lock_order);
	foreach (cell, rows)
	{
		if (((Row *) lfirst(cell))->stored == NULL)
			missing = lappend(missing, lfirst(cell));
		else
			existing = lappend(existing, lfirst(cell));
	}
	found = list_length(existing);

	foreach (cell, missing)
		(void) merge_against_stored(upsert, lfirst(cell));
	bulk_insert(upsert->target, missing, NULL, attempt);
	foreach (cell, missing)
	{
		if (((Row *) lfirst(cell))->stored == NULL)
			existing = lappend(existing, lfirst(cell));
		else
			upsert->inserted++;
	}
	if (list_length(existing) > found && list_length(existing) > 1)
	{
		rows_sort(existing);
		bulk_probe(upsert->target, existing, lock_order);
	}
	bulk_sort_for_locking(existing, lock_order);
	return existing;
}

void
upsert_write(Upsert *upsert, List *winners)
{
	/* One row has no order to keep, so its lock can serve as the probe. */
	bool single = list_length(winners) == 1;
	List *pending = single ? write_existing(upsert, winners) : winners;

	for (int attempt = 1; pending != NIL; attempt++)
	{
		if (attempt > LAST_ATTEMPT)
			bulk_report_skipped(upsert->target, linitial(pending), "update");
		pending = write_existing(upsert, write_missing(upsert, pending, single, attempt));
		rows_sort(pending);
	}
}
