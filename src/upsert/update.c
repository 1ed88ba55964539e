/*
 * update.c
 *	  Updating rows that are locked, and were judged under their locks.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/bulk.h"
#include "upsert/upsert.h"

static void
check_computed(const Target *target, const List *rows)
{
	Bitmapset *given = bms_int_members(rows_columns(rows), target->layout->computed);
	ListCell *cell;

	if (bms_is_empty(given))
		return;
	bulk_read(target, QUERY_SELECT, rows, given);
	foreach (cell, rows)
	{
		const Row *row = lfirst(cell);

		/* The update may have taken the row out of a partial index or a view. */
		if (row->stored != NULL)
			bulk_check_computed(target, row, row->stored);
	}
}

static void
update_run(Upsert *upsert, const List *rows, const Bitmapset *written)
{
	RowQuery query = {.kind = QUERY_UPDATE, .identifier = upsert->identifier, .written = written};

	if (query_run(upsert->target, &query, rows, NULL).affected != (uint64) list_length(rows))
		bulk_report_skipped(upsert->target, list_length(rows) == 1 ? linitial(rows) : NULL,
							"update");
	if (upsert->target->layout->computed != NULL)
		check_computed(upsert->target, rows);
	upsert->updated += list_length(rows);
}

/*
 * Neighbours that write the same columns share a statement.  That takes them in their order
 * only if it can probe an index, so a Change that is known to wait starts another.
 */
void
update_rows_in_order(Upsert *upsert, const List *changes)
{
	List *rows = NIL;
	ListCell *cell;

	foreach (cell, changes)
	{
		const Change *change = lfirst(cell);
		const Change *next = lnext(changes, cell) != NULL ? lfirst(lnext(changes, cell)) : NULL;

		rows = lappend(rows, change->row);
		if (next != NULL && !next->waits && bms_equal(change->written, next->written))
			continue;
		update_run(upsert, rows, change->written);
		list_free(rows);
		rows = NIL;
	}
}

/* By the columns that they write, and then as given. */
static int
compare_changes(const ListCell *first, const ListCell *second)
{
	const Change *a = lfirst(first);
	const Change *b = lfirst(second);
	int order = bms_compare(a->written, b->written);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : places_compare(a->row->place, b->row->place);
}

void
update_rows(Upsert *upsert, List *changes)
{
	list_sort(changes, compare_changes);
	update_rows_in_order(upsert, changes);
}
