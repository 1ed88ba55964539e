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

List *
bulk_next_run(const List *rows, int start, bool same_columns)
{
	const Row *first = list_nth(rows, start);
	List *run = NIL;

	for (int i = start; i < list_length(rows); i++)
	{
		Row *row = list_nth(rows, i);

		if (row->identifier != first->identifier ||
			(same_columns && !bms_equal(row->columns, first->columns)))
			break;
		run = lappend(run, row);
	}
	return run;
}

void
bulk_read(const Target *target, QueryKind kind, const List *rows, const Bitmapset *columns)
{
	for (int start = 0; start < list_length(rows);)
	{
		List *run = bulk_next_run(rows, start, false);
		RowQuery query = {.kind = kind,
						  .identifier = ((Row *) linitial(run))->identifier,
						  .returned = columns};
		List *found = NIL;
		ListCell *cell;

		foreach (cell, run)
			((Row *) lfirst(cell))->stored = NULL;
		query_run(target, &query, run, &found);
		foreach (cell, found)
		{
			Row *stored = lfirst(cell);
			Row *row = list_nth(run, stored->place.ordinal);

			if (row->stored != NULL)
				bulk_report_several(target, row);
			row->stored = stored;
		}
		start += list_length(run);
		list_free(run);
		list_free(found);
	}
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

const Bitmapset *
bulk_columns_to_order(const List *rows, const Comparer *lock_order)
{
	ListCell *cell;

	foreach (cell, rows)
		if (lock_order != NULL && ((Row *) lfirst(cell))->identifier != lock_order)
			return lock_order->columns;
	return NULL;
}

const Row *
bulk_locked_as(const Row *row, Comparer *lock_order)
{
	if (lock_order == NULL || row->identifier == lock_order || row->stored == NULL)
		return row;
	if (row->stored->identifier != lock_order)
		row_identify_stored(row->stored, lock_order);
	return row->stored;
}

bool
bulk_row_security_applies(const Target *target)
{
	return check_enable_rls(RelationGetRelid(target->table), view_policy_role(target->chain),
							true) == RLS_ENABLED;
}

void
bulk_report_skipped(const Target *target, const Row *row, const char *verb)
{
	bool hidden = bulk_row_security_applies(target);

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
			row->place.in_stream != NULL ? errdetail("It is named by %s.", place_name(row->place))
										 : 0,
			errhint("Match on more columns, or remove the duplicates."));
}

void
bulk_check_computed(const Target *target, const Row *row, const Row *stored)
{
	foreach_column (number, target->layout->computed)
	{
		const Column *column = target_column(target, number);

		if (bms_is_member(number, row->columns) &&
			!values_alike(column, row_value(row, number), row_value(stored, number)))
			ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
					errmsg("column \"%s\" in %s is a generated column", column->name,
						   place_name(row->place)),
					errdetail("It is given as %s, but comes to %s.",
							  row_describe_value(row, column), row_describe_value(stored, column)),
					errhint("Leave it out."));
	}
}
