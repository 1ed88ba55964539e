/*
 * selection.c
 *	  Finding the rows of a selection that a call did not give.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "upsert/selection.h"

Selection *
selection_of_values(const Target *target, Row *values, const Comparer *identifier)
{
	Selection *selection = palloc0(sizeof(Selection));

	row_identify_stored(values, identifier_by_value(target, values->columns));
	foreach_column (number, values->columns)
		if (!identifier->nulls_equal || !bms_is_member(number, identifier->columns))
			row_require_column(values, target_column(target, number), false);
	selection->values = values;
	return selection;
}

/* Sorted, so it can be read only once. */
static Spool *
list_rows(const Target *target, const Selection *within, Comparer *identifier, const Spool *model)
{
	Spool *stored = spool_like(model, identifier->columns, identifier);

	query_list(target, within, identifier, stored);
	return stored;
}

/* Those of "stored" whose identifier is not in "given".  Both are sorted. */
static Spool *
subtract(Spool *stored, Spool *given)
{
	Spool *others = spool_like(stored, NULL, NULL);
	List *chunk;
	int next = 0;

	spool_rewind(given);
	chunk = spool_read(given);
	foreach_chunk (rows, stored)
	{
		ListCell *cell;

		foreach (cell, rows)
		{
			int order = 1;

			while (chunk != NIL && (order = row_compare(list_nth(chunk, next), lfirst(cell))) < 0)
				if (++next == list_length(chunk))
				{
					chunk = spool_read(given);
					next = 0;
				}
			if (order != 0)
				spool_add(others, lfirst(cell), NULL);
		}
	}
	spool_end(stored);
	return others;
}

Spool *
selection_others(const Target *target, const Selection *within, Comparer *identifier, Spool *given)
{
	return subtract(list_rows(target, within, identifier, given), given);
}

/* A row that was only changed raises 40001 by itself, when it is locked or deleted. */
void
selection_require_current(const Target *target, const Selection *within, Comparer *identifier,
						  const Spool *model)
{
	Target *latest;
	Spool *seen;
	Spool *current;
	bool same_count;

	if (!IsolationUsesXactSnapshot())
		return;
	seen = list_rows(target, within, identifier, model);
	latest = target_freeze(target, GetLatestSnapshot(), NULL);
	current = list_rows(latest, within, identifier, model);
	target_thaw(latest);

	same_count = spool_count(current) == spool_count(seen);
	current = subtract(current, seen);
	if (!same_count || spool_count(current) > 0)
		selection_report_changed(target, within->values);
	spool_end(current);
	spool_end(seen);
}

void
selection_report_changed(const Target *target, const Row *values)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"),
			errdetail("The rows of table \"%s\" that match %s changed after this transaction "
					  "took its snapshot.",
					  target_name(target),
					  values != NULL ? row_describe(target, values) : "delete_within"),
			errhint("Retry the transaction."));
}

void
selection_require_local(const Target *target, const char *function)
{
	if (target->table->rd_rel->relkind == RELKIND_FOREIGN_TABLE || target->layout->distributed)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used on foreign or distributed table \"%s\"", function,
					   target_name(target)),
				errdetail("It could not keep out or notice a caller on another server."),
				errhint("Use put, with a unique index."));
}
