/*
 * insert.c
 *	  Creating rows that were missing a moment ago, so that a retry will find them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "upsert/bulk.h"
#include "upsert/selection.h"

/* With nothing else to insert, PostgreSQL has the best error. */
const Bitmapset *
insert_columns(const Target *target, const Bitmapset *given)
{
	const Bitmapset *computed = target->layout->computed;

	return bms_overlap(given, computed) && !bms_is_subset(given, computed)
			   ? bms_difference(given, computed)
			   : given;
}

static List *
not_stored(const List *rows)
{
	List *missing = NIL;
	ListCell *cell;

	foreach (cell, rows)
		if (((Row *) lfirst(cell))->stored == NULL)
			missing = lappend(missing, lfirst(cell));
	return missing;
}

/*
 * ON CONFLICT cannot use a deferrable index, so creators take turns and look again.
 * Returns the Rows that are still missing.
 */
static List *
wait_for_other_creators(const Target *target, const List *rows)
{
	Target *latest;
	List *missing;
	ListCell *cell;

	selection_require_local(target, "a deferrable index");
	if (list_length(rows) == 1)
		selection_lock(target, linitial(rows));
	else
		selection_lock_all(target, rows);

	latest = target_freeze(target, GetLatestSnapshot(), NULL);
	bulk_read(latest, QUERY_SELECT, rows, NULL);
	target_thaw(latest);
	missing = not_stored(rows);
	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		if (row->stored != NULL && IsolationUsesXactSnapshot())
			selection_report_changed(target, row);
		row->stored = NULL;
	}
	return missing;
}

static QueryKind
kind_of_insert(const Target *target, const Comparer *identifier, int attempt)
{
	if (attempt < LAST_ATTEMPT && target->layout->arbiters != NIL)
		return QUERY_INSERT_UNLESS_TAKEN;

	/*
	 * If a row still conflicts at the last attempt, that is in another unique index, and a
	 * plain INSERT gives the best error.  But under row security it may be our own row, hidden.
	 */
	return bulk_row_security_applies(target) && !identifier->deferrable ? QUERY_INSERT_UNLESS_SAME
																		: QUERY_INSERT;
}

static void
report_other_identifier(const Target *target, const Comparer *identifier)
{
	if (bms_overlap(identifier->columns, target->layout->computed))
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("a generated column changed the key of a new row in table \"%s\"",
					   target_name(target)),
				errdetail("A retry would not find the row."),
				errhint("Also give the columns that it is computed from."));
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("a trigger changed the key of a new row in table \"%s\"", target_name(target)),
			errdetail("A retry would not find the row."),
			errhint("Pass the matching columns as the trigger would store them."));
}

void
insert_report_outside_index(const Target *target, const Row *row)
{
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("new row %s of table \"%s\" falls outside index \"%s\"",
				   row_describe(target, row), target_name(target),
				   get_rel_name(row->identifier->index)),
			errdetail("A retry would not find the row, and would create another."),
			errhint("Give it values that meet the index's condition, or match on other columns."));
}

/* An insert returns its rows in the order given, less those that it passed over. */
static void
match_created(const Target *target, const List *run, const List *created)
{
	Comparer *identifier = ((Row *) linitial(run))->identifier;
	int next = 0;
	ListCell *cell;

	foreach (cell, run)
	{
		Row *row = lfirst(cell);
		Row *stored;

		if (next == list_length(created))
			break;
		stored = list_nth(created, next);
		if (stored->identifier == NULL)
			row_identify_stored(stored, identifier);
		if (row_compare(row, stored) == 0)
		{
			row->stored = stored;
			row->created = true;
			if (!row_is_indexed(stored, identifier))
				insert_report_outside_index(target, row);
			bulk_check_computed(target, row, stored);
			next++;
		}
	}
	if (next < list_length(created))
		report_other_identifier(target, identifier);
}

static void
check_visible(const Target *target, const List *created)
{
	List *hidden;

	bulk_read(target, QUERY_SELECT, created, NULL);
	hidden = not_stored(created);
	if (hidden != NIL)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("new row %s falls outside view \"%s\"",
					   row_describe(target, linitial(hidden)), target_name(target)),
				errdetail("A retry would not find the row."),
				errhint("Give it values that meet the view's condition, or write to the table."));
}

/* Of Rows that have the same identifier and columns. */
static void
insert_run(const Target *target, const List *run, const Bitmapset *returned, int attempt)
{
	const Row *first = linitial(run);
	const Comparer *identifier = first->identifier;
	Bitmapset *checked = bms_union(identifier->columns, identifier->predicate.columns);
	RowQuery query = {.kind = kind_of_insert(target, identifier, attempt),
					  .identifier = identifier,
					  .written = insert_columns(target, first->columns)};
	List *created = NIL;
	QueryEffect effect;
	uint64 retriable;

	checked = bms_join(checked, bms_intersect(first->columns, target->layout->computed));
	query.returned = bms_add_members(checked, returned);
	effect = query_run(target, &query, run, &created);
	match_created(target, run, created);

	/* A trigger that skips a row may have stored it elsewhere, so retry only a conflict. */
	retriable = attempt < LAST_ATTEMPT ? effect.conflicts : 0;
	if (effect.affected + retriable < (uint64) list_length(run))
		bulk_report_skipped(target, retriable == 0 ? linitial(not_stored(run)) : NULL, "write");
	if (target->layout->filtered)
		check_visible(target, created);
	list_free(created);
}

/* A bad event stops its stream, so its error must name it, which takes a statement of its own. */
static void
insert_events(const Target *target, const List *rows, const Bitmapset *returned, int attempt)
{
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		ErrorContextCallback context;

		place_begin_context(&context, &row->place);
		insert_run(target, list_make1(row), returned, attempt);
		error_context_stack = context.previous;
	}
}

void
insert_rows(const Target *target, const List *rows, const Bitmapset *returned, int attempt)
{
	for (int start = 0; start < list_length(rows);)
	{
		List *group = bulk_next_run(rows, start, false);
		List *missing = group;

		if (((Row *) linitial(group))->identifier->deferrable)
			missing = wait_for_other_creators(target, group);
		if (attempt >= LAST_ATTEMPT && list_length(missing) < list_length(group))
			bulk_report_skipped(target, NULL, "write");

		for (int next = 0; next < list_length(missing);)
		{
			List *run = bulk_next_run(missing, next, true);

			if (((Row *) linitial(run))->place.in_stream != NULL)
				insert_events(target, run, returned, attempt);
			else
				insert_run(target, run, returned, attempt);
			next += list_length(run);
			list_free(run);
		}
		start += list_length(group);
	}
}
