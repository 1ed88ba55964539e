/*
 * bulk.c
 *	  The three phases that all upserts share.
 *
 * INSERT ... ON CONFLICT DO UPDATE checks the proposed row and draws its defaults even
 * when the row exists, so an upsert here has three phases:
 *
 * 1. Find which rows exist, without locking.
 * 2. Insert the others, in the order of their identifiers.
 * 3. Lock and update the rest, in the order of the table's primary key.
 *
 * Two calls cannot deadlock.  One in phase 2 has locked only rows that nobody else can
 * see, so only another in phase 2 can wait for it, and both insert in the same order.
 * One in phase 3 waits only for another in phase 3, and both lock in the same order.
 * If locking came first, a row that appeared in between would be locked out of turn.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/rls.h"

#include "upsert/bulk.h"

/* The Rows from "start" on that one statement can take. */
static List *
next_run(const List *rows, int start, bool same_columns)
{
	const Row *first = list_nth(rows, start);
	List *run = NIL;

	for (int i = start; i < list_length(rows); i++)
	{
		Row *row = list_nth(rows, i);

		if (row->identifier != first->identifier ||
			(same_columns && !bms_equal(row->columns, first->columns)))
			break;
		row->stored = NULL;
		run = lappend(run, row);
	}
	return run;
}

void
bulk_read(const Target *target, QueryKind kind, const List *rows, const Bitmapset *columns)
{
	for (int start = 0; start < list_length(rows);)
	{
		List *run = next_run(rows, start, false);
		RowQuery query = {.kind = kind,
						  .identifier = ((Row *) linitial(run))->identifier,
						  .returned = columns};
		List *found = NIL;
		ListCell *cell;

		query_run(target, &query, run, &found);
		foreach (cell, found)
		{
			Row *stored = lfirst(cell);
			Row *row = list_nth(run, stored->place.position);

			if (row->stored != NULL)
				bulk_report_several(target, row);
			row->stored = stored;
		}
		start += list_length(run);
		list_free(run);
		list_free(found);
	}
}

static bool
all_identified_by(const List *rows, const Comparer *identifier)
{
	ListCell *cell;

	foreach (cell, rows)
		if (((Row *) lfirst(cell))->identifier != identifier)
			return false;
	return true;
}

QueryKind
bulk_lock_if_allowed(const Target *target)
{
	Oid relid = target->layout->relid;
	bool allowed =
		pg_class_aclcheck(relid, GetUserId(), ACL_UPDATE) == ACLCHECK_OK ||
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_UPDATE, ACLMASK_ANY) == ACLCHECK_OK;

	return allowed ? QUERY_LOCK : QUERY_SELECT;
}

void
bulk_probe(const Target *target, const List *rows, Comparer *lock_order)
{
	bool in_order = lock_order == NULL || all_identified_by(rows, lock_order);

	bulk_read(target, QUERY_SELECT, rows, in_order ? NULL : lock_order->columns);
}

/* The row whose identifier decides when "row" is locked. */
static const Row *
locked_as(const Row *row)
{
	return row->stored != NULL && row->stored->identifier != NULL ? row->stored : row;
}

static int
compare_for_locking(const ListCell *a, const ListCell *b)
{
	return row_compare(locked_as(lfirst(a)), locked_as(lfirst(b)));
}

void
bulk_sort_for_locking(List *rows, Comparer *lock_order)
{
	ListCell *cell;

	if (lock_order == NULL || all_identified_by(rows, lock_order))
		return;
	foreach (cell, rows)
	{
		Row *stored = ((Row *) lfirst(cell))->stored;

		if (stored != NULL && stored->columns != NULL)
		{
			stored->identifier = lock_order;
			stored->id_values = row_values_for(stored, lock_order, false);
		}
	}
	list_sort(rows, compare_for_locking);
}

bool
bulk_same_stored_row(const Row *a, const Row *b)
{
	return row_compare(locked_as(a), locked_as(b)) == 0;
}

/* An insert returns its rows in the order given, less those that it passed over. */
static void
match_created(const Target *target, const List *run, const List *created)
{
	int next = 0;
	ListCell *cell;

	foreach (cell, run)
	{
		Row *row = lfirst(cell);
		Row *stored;

		if (next == list_length(created))
			break;
		stored = list_nth(created, next);
		if (comparer_compare(row->identifier, row->id_values,
							 row_values_for(stored, row->identifier, false)) == 0)
		{
			row->stored = stored;
			next++;
		}
	}
	if (next < list_length(created))
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger changed the key of a new row in table \"%s\"",
					   target_name(target)),
				errdetail("A retry would not find the row."),
				errhint("Pass the matching columns as the trigger would store them."));
}

static const Row *
first_not_stored(const List *rows)
{
	ListCell *cell;

	foreach (cell, rows)
		if (((Row *) lfirst(cell))->stored == NULL)
			return lfirst(cell);
	return NULL;
}

static bool
row_security_applies(const Target *target)
{
	return check_enable_rls(target->layout->relid, InvalidOid, true) == RLS_ENABLED;
}

void
bulk_insert(const Target *target, const List *rows, const Bitmapset *returned, int attempt)
{
	/*
	 * If a row still conflicts at the last attempt, that is in another unique index, and a
	 * plain INSERT gives the best error.  But under row security it may be our own row, hidden.
	 */
	bool plain = attempt == LAST_ATTEMPT && !row_security_applies(target);

	for (int start = 0; start < list_length(rows);)
	{
		List *run = next_run(rows, start, true);
		const Row *first = linitial(run);
		RowQuery query = {.kind = plain ? QUERY_INSERT : QUERY_INSERT_UNLESS_TAKEN,
						  .identifier = first->identifier,
						  .written = first->columns,
						  .returned = bms_union(first->identifier->columns, returned)};
		List *created = NIL;
		QueryEffect effect = query_run(target, &query, run, &created);
		uint64 retriable = attempt < LAST_ATTEMPT ? effect.conflicts : 0;

		/* A trigger that skips a row may have stored it elsewhere, so retry only a conflict. */
		match_created(target, run, created);
		if (effect.affected + retriable < (uint64) list_length(run))
			bulk_report_skipped(target, retriable == 0 ? first_not_stored(run) : NULL, "write");
		start += list_length(run);
		list_free(run);
		list_free(created);
	}
}

void
bulk_report_skipped(const Target *target, const Row *row, const char *verb)
{
	bool hidden = row_security_applies(target);

	ereport(ERROR,
			errcode(hidden ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_TRIGGERED_ACTION_EXCEPTION),
			row != NULL
				? errmsg("could not %s row %s of table \"%s\"", verb, row_describe(target, row),
						 target_name(target))
				: errmsg("could not %s every row in table \"%s\"", verb, target_name(target)),
			hidden ? errdetail("Row-level security or a trigger kept the statement from it.")
				   : errdetail("A trigger or rule skipped it."),
			hidden ? errhint("Check the table's policies for this role.")
				   : errhint("Make the trigger return the row, or raise an error of its own."));
}

void
bulk_report_several(const Target *target, const Row *row)
{
	ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("more than one row of table \"%s\" matches %s", target_name(target),
				   row_describe(target, row)),
			errhint("Match on more columns, or remove the duplicates."));
}
