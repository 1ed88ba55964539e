/*
 * verdict.c
 *	  Deciding between a given row and the one that is stored.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/bulk.h"
#include "upsert/upsert.h"

Bitmapset *
verdict_columns(const Upsert *upsert, const List *rows)
{
	return bms_del_members(rows_columns(rows), upsert->insert_only);
}

/* Whether the Row's version lets it be written.  If not, it is counted. */
static bool
prevails(Upsert *upsert, const Row *row)
{
	int order = upsert->version != NULL ? merge_compare_versions(upsert, row, row->stored) : 1;
	const Column *differing = NULL;

	if (order == 0)
		differing = row_difference(upsert->target, row, row->stored, upsert->insert_only);
	if (differing != NULL && upsert->on_tie == TIE_ERROR)
		merge_report_tie(upsert, row, row->stored, differing);

	if (order > 0 || (differing != NULL && upsert->on_tie == TIE_OVERWRITE))
		return true;
	if (order == 0 && differing == NULL)
		upsert->unchanged++;
	else
		upsert->stale++;
	return false;
}

/*
 * Whether an UPDATE leaves out a column that was given.  Few callers may update the columns
 * that identify a row, or an identity, so those are written only when they differ.
 */
static bool
is_left_alone(const Upsert *upsert, const Row *row, const Column *column)
{
	int number = column->number;

	if (bms_is_member(number, upsert->insert_only) ||
		bms_is_member(number, upsert->target->layout->computed))
		return true;
	return (column->always_identity || bms_is_member(number, row->identifier->columns)) &&
		   values_alike(column, row_value(row, number), row_value(row->stored, number));
}

static bool
is_changed(const Upsert *upsert, const Row *row, const Column *column)
{
	NullableDatum *given = row_value(row, column->number);
	const NullableDatum *stored = row_value(row->stored, column->number);

	if (!upsert->from_json)
		return !values_identical(column, given, stored);
	if (!values_spelt_alike(column, given, stored))
		return true;

	/* If the row is written for another column's sake, this one keeps what JSON cannot show. */
	*given = *stored;
	return false;
}

Change *
verdict_reach(Upsert *upsert, Row *row)
{
	const Layout *layout = upsert->target->layout;
	Change change = {.row = merge_against_stored(upsert, row)};
	Bitmapset *written = NULL;
	bool differs = false;

	CHECK_FOR_INTERRUPTS();
	if (!prevails(upsert, change.row))
		return NULL;
	foreach_column (number, change.row->columns)
	{
		const Column *column = target_column(upsert->target, number);

		if (is_left_alone(upsert, change.row, column))
			continue;
		written = bms_add_member(written, number);
		if (is_changed(upsert, change.row, column))
		{
			differs = true;
			change.contested |= bms_is_member(number, layout->contested);
		}
	}
	change.written = written;
	if (differs)
		return memcpy(palloc(sizeof(Change)), &change, sizeof(Change));

	bulk_check_computed(upsert->target, change.row, row->stored);
	upsert->unchanged++;
	return NULL;
}
