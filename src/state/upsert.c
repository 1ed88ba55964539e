/*
 * upsert.c
 *	  Writing rows as absolute state, in the steps of batch.c.
 *
 * An existing row is compared under its lock, so that the version it was judged
 * against is the one that gets replaced.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/errors.h"
#include "state/batch.h"
#include "state/upsert.h"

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

static int
compare_versions(const Upsert *upsert, const Row *a, const Row *b)
{
	NullableDatum *first = row_key_values(a, upsert->version, false);
	NullableDatum *second = row_key_values(b, upsert->version, false);
	int order = key_compare(upsert->version, first, second);

	pfree(first);
	pfree(second);
	return order;
}

static void
report_tie(const Upsert *upsert, const Row *row, const Row *other, const Column *column)
{
	bool in_both = bms_is_member(column->number, row->columns) &&
				   bms_is_member(column->number, other->columns);
	const char *rival = other == row->stored ? "the table" : place_name(other->place);

	ereport(ERROR, errcode(ERRCODE_VERSION_TIE),
			errmsg("row %s of table \"%s\" has two contents for one version",
				   row_describe_key(upsert->target, row), target_name(upsert->target)),
			in_both ? errdetail("Column \"%s\" is %s in %s, but %s in %s.", column->name,
								row_describe_value(row, column), place_name(row->place),
								row_describe_value(other, column), rival)
					: errdetail("Column \"%s\" is in only one of %s and %s.", column->name, rival,
								place_name(row->place)),
			errhint("Add a tiebreaker to \"version\", or pass on_tie => 'keep' or 'overwrite'."));
}

static void
check_row(const Upsert *upsert, const Row *row)
{
	CHECK_FOR_INTERRUPTS();
	if (upsert->version != NULL)
		pfree(row_key_values(row, upsert->version, true));
	foreach_column (number, row->columns)
	{
		const Column *column = target_column(upsert->target, number);

		if (column->generated && !bms_is_member(number, row->key->columns))
			ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
					errmsg("column \"%s\" in %s is a generated column", column->name,
						   place_name(row->place)),
					errhint("Leave it out."));
	}
}

/* Among rows[start..end), which have one key and are in the order given. */
static Row *
pick_winner(const Upsert *upsert, const List *rows, int start, int end)
{
	Row *winner = list_nth(rows, start);

	if (upsert->version == NULL || end - start == 1)
		return list_nth(rows, end - 1);

	for (int i = start + 1; i < end; i++)
	{
		int order = compare_versions(upsert, list_nth(rows, i), winner);

		if (order > 0 || (order == 0 && upsert->on_tie == TIE_OVERWRITE))
			winner = list_nth(rows, i);
	}
	for (int i = start; i < end && upsert->on_tie == TIE_ERROR; i++)
	{
		const Row *row = list_nth(rows, i);
		const Column *column;

		CHECK_FOR_INTERRUPTS();
		if (row == winner || compare_versions(upsert, row, winner) != 0)
			continue;
		column = row_difference(upsert->target, row, winner);
		if (column == NULL)
			column = row_difference(upsert->target, winner, row);
		if (column != NULL)
			report_tie(upsert, row, winner, column);
	}
	return winner;
}

List *
upsert_winners(Upsert *upsert, List *rows)
{
	List *winners = NIL;
	ListCell *cell;
	int start = 0;

	foreach (cell, rows)
		check_row(upsert, lfirst(cell));
	rows_sort(rows);
	for (int end = 1; end <= list_length(rows); end++)
		if (end == list_length(rows) ||
			row_compare_keys(list_nth(rows, start), list_nth(rows, end)) != 0)
		{
			winners = lappend(winners, pick_winner(upsert, rows, start, end));
			start = end;
		}
	upsert->stale += list_length(rows) - list_length(winners);
	return winners;
}

/*
 * Decides between a Row and what is stored for it.  Key and identity columns are
 * among those "written" only when they differ, as few callers may update them.
 */
static Verdict
judge(const Upsert *upsert, const Row *row, Bitmapset **written)
{
	int order = upsert->version != NULL ? compare_versions(upsert, row, row->stored) : 1;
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
			report_tie(upsert, row, row->stored, column);
	}

	*written = NULL;
	foreach_column (number, row->columns)
	{
		const Column *column = target_column(upsert->target, number);
		const NullableDatum *given = row_value(row, number);
		const NullableDatum *stored = row_value(row->stored, number);

		if ((column->always_identity || bms_is_member(number, row->key->columns)) &&
			values_alike(column, given, stored))
			continue;
		*written = bms_add_member(*written, number);
		differs = differs || !values_identical(column, given, stored);
	}
	return differs ? VERDICT_WRITE : VERDICT_UNCHANGED;
}

static int
compare_changes(const ListCell *a, const ListCell *b)
{
	CHECK_FOR_INTERRUPTS();
	return bms_compare(((Change *) lfirst(a))->written, ((Change *) lfirst(b))->written);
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
						  .key = change->row->key,
						  .written = change->written};

		rows = lappend(rows, change->row);
		if (lnext(changes, cell) != NULL && compare_changes(cell, lnext(changes, cell)) == 0)
			continue;
		if (query_run(upsert->target, &query, rows, NULL) != (uint64) list_length(rows))
			batch_report_skipped(upsert->target, list_length(rows) == 1 ? change->row : NULL,
								 "update");
		upsert->updated += list_length(rows);
		rows = NIL;
	}
}

/* Counts or writes each Row that has a "stored" one, and returns the others. */
static List *
settle(Upsert *upsert, const List *rows, bool may_write)
{
	List *changes = NIL;
	List *unsettled = NIL;
	ListCell *cell;

	foreach (cell, rows)
	{
		Change change = {.row = lfirst(cell)};
		Verdict verdict =
			change.row->stored != NULL ? judge(upsert, change.row, &change.written) : VERDICT_WRITE;

		if (verdict == VERDICT_STALE)
			upsert->stale++;
		else if (verdict == VERDICT_UNCHANGED)
			upsert->unchanged++;
		else if (change.row->stored == NULL || !may_write)
			unsettled = lappend(unsettled, change.row);
		else
			changes = lappend(changes, memcpy(palloc(sizeof(Change)), &change, sizeof(Change)));
	}
	update(upsert, changes);
	return unsettled;
}

static bool
may_lock_rows(const Target *target)
{
	Oid relid = target->layout->relid;

	return pg_class_aclcheck(relid, GetUserId(), ACL_UPDATE) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relid, GetUserId(), ACL_UPDATE, ACLMASK_ANY) == ACLCHECK_OK;
}

/*
 * Returns the Rows that turned out to be missing.  Locking takes the right to
 * update, which a row that needs no update must not depend on.
 */
static List *
write_existing(Upsert *upsert, const List *rows)
{
	const Target *target = upsert->target;
	Bitmapset *columns = NULL;
	List *unsettled;
	ListCell *cell;

	foreach (cell, rows)
		columns = bms_add_members(columns, ((Row *) lfirst(cell))->columns);

	batch_read(target, may_lock_rows(target) ? QUERY_LOCK : QUERY_SELECT, rows, columns);
	unsettled = settle(upsert, rows, true);
	if (unsettled == NIL || !target->relation->rd_rel->relrowsecurity)
		return unsettled;

	batch_read(target, QUERY_SELECT, unsettled, columns);
	return settle(upsert, unsettled, false);
}

/* Returns the Rows that exist, in the order in which to lock them. */
static List *
write_missing(Upsert *upsert, List *rows, bool probed, int attempt)
{
	Key *lock_key = list_length(rows) > 1 ? key_for_locking(upsert->target) : NULL;
	List *missing = NIL;
	List *existing = NIL;
	int found;
	ListCell *cell;

	if (!probed)
		batch_probe(upsert->target, rows, lock_key);
	foreach (cell, rows)
	{
		if (((Row *) lfirst(cell))->stored == NULL)
			missing = lappend(missing, lfirst(cell));
		else
			existing = lappend(existing, lfirst(cell));
	}
	found = list_length(existing);

	batch_insert(upsert->target, missing, NULL, attempt);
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
		batch_probe(upsert->target, existing, lock_key);
	}
	batch_sort_for_locking(existing, lock_key);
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
			batch_report_skipped(upsert->target, linitial(pending), "update");
		pending = write_existing(upsert, write_missing(upsert, pending, single, attempt));
		rows_sort(pending);
	}
}
