/*
 * selection.c
 *	  Reading all the rows that match some values.
 */
#include "postgres.h"

#include "upsert/selection.h"

Row *
selection_make(const Target *target, JsonbContainer *values, const char *name)
{
	Row *selection = row_read(target, values, (Place){name, 0});
	Comparer *index = identifier_find(target, selection->columns);

	row_identify(selection,
				 index != NULL ? index : comparer_for_equality(target, selection->columns));
	return selection;
}

List *
selection_read(const Target *target, Row *selection, QueryKind kind, const Bitmapset *columns)
{
	RowQuery query = {.kind = kind, .identifier = selection->identifier, .returned = columns};
	List *rows = NIL;

	query_run(target, &query, list_make1(selection), &rows);
	return rows;
}

List *
selection_read_identifiers(const Target *target, Row *selection, Comparer *identifier)
{
	List *rows = selection_read(target, selection, QUERY_SELECT, identifier->columns);
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		row->identifier = identifier;
		row->id_values = row_values_for(row, identifier, false);
	}
	rows_sort(rows);
	return rows;
}

List *
selection_others(const List *stored, const List *rows)
{
	List *others = NIL;
	int next = 0;
	ListCell *cell;

	foreach (cell, stored)
	{
		while (next < list_length(rows) && row_compare(list_nth(rows, next), lfirst(cell)) < 0)
			next++;
		if (next == list_length(rows) || row_compare(list_nth(rows, next), lfirst(cell)) != 0)
			others = lappend(others, lfirst(cell));
	}
	return others;
}

void
selection_report_changed(const Target *target, const Row *selection)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"),
			errdetail("The rows of table \"%s\" that match %s changed after this transaction "
					  "took its snapshot.",
					  target_name(target), row_describe(target, selection)),
			errhint("Retry the transaction."));
}

void
selection_require_local(const Target *target, const char *function)
{
	if (target->relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE || target->layout->distributed)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be used on foreign or distributed table \"%s\"", function,
					   target_name(target)),
				errdetail("It could not keep out or notice a caller on another server."),
				errhint("Use put, with a unique index."));
}
