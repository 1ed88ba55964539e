/*
 * identifier.c
 *	  Choosing the unique index by which a call finds or locks a target's rows.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "upsert/target.h"

Comparer *
identifier_plain(const Target *target, const Bitmapset *columns)
{
	Comparer *found = NULL;
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->plain && bms_equal(identifier->columns, columns) &&
			(found == NULL || (identifier->nulls_equal && !found->nulls_equal)))
			found = identifier;
	}
	return found;
}

Comparer *
identifier_by_value(const Target *target, const Bitmapset *columns)
{
	Comparer *index = identifier_plain(target, columns);

	return index != NULL ? index : comparer_for_equality(target, columns);
}

static void
report_several(const Target *target, const Bitmapset *columns, const List *identifiers)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach (cell, identifiers)
		appendStringInfo(&names, "%s\"%s\"", names.len > 0 ? ", " : "",
						 get_rel_name(((Comparer *) lfirst(cell))->index));
	ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg("table \"%s\" has several unique indexes on (%s): %s", target_name(target),
				   target_column_names(target, columns), names.data),
			errdetail("They may disagree on which rows are the same."),
			errhint("Match on other columns, or create a plain unique index on these."));
}

/* REINDEX CONCURRENTLY and pg_repack build a twin, and so may a migration that ran twice. */
static bool
has_twin_in(const List *identifiers, const Comparer *a)
{
	ListCell *cell;

	foreach (cell, identifiers)
	{
		const Comparer *b = lfirst(cell);
		bool same = a->count == b->count && a->nulls_equal == b->nulls_equal &&
					a->partial == b->partial && equal(a->predicate.tree, b->predicate.tree);

		for (int i = 0; same && i < a->count; i++)
			same = a->parts[i].column == b->parts[i].column &&
				   equal(a->parts[i].expression.tree, b->parts[i].expression.tree) &&
				   a->parts[i].equals == b->parts[i].equals &&
				   a->parts[i].collation == b->parts[i].collation;
		if (same)
			return true;
	}
	return false;
}

/* NULL if there is none. */
static Comparer *
find(const Target *target, const Bitmapset *columns)
{
	Comparer *plain = identifier_plain(target, columns);
	List *fitting = NIL;
	ListCell *cell;

	if (plain != NULL)
		return plain;
	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->flaw == NULL && bms_equal(identifier->columns, columns) &&
			!has_twin_in(fitting, identifier))
			fitting = lappend(fitting, identifier);
	}
	if (list_length(fitting) > 1)
		report_several(target, columns, fitting);
	return fitting != NIL ? linitial(fitting) : NULL;
}

Comparer *
identifier_require(const Target *target, const Bitmapset *columns)
{
	Comparer *found = find(target, columns);
	StringInfoData detail;
	ListCell *cell;

	if (found != NULL)
		return found;

	initStringInfo(&detail);
	foreach (cell, target->unique)
	{
		const Comparer *identifier = lfirst(cell);

		if (detail.len > 0)
			appendStringInfoChar(&detail, ' ');
		if (identifier->flaw != NULL)
			appendStringInfoString(&detail, identifier->flaw);
		else
			appendStringInfo(&detail, "There is one on (%s).",
							 target_column_names(target, identifier->columns));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg("table \"%s\" has no usable unique index on (%s)", target_name(target),
				   target_column_names(target, columns)),
			detail.len > 0 ? errdetail_internal("%s", detail.data) : 0,
			errhint("Match on exactly the columns of a unique index, or create one on these."));
}

static Comparer *
primary_key(const Target *target)
{
	Comparer *first = target->unique != NIL ? linitial(target->unique) : NULL;
	Comparer *plain;

	if (first == NULL || !first->primary || first->flaw != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("table \"%s\" has no primary key", target_name(target)),
				first != NULL && first->primary ? errdetail_internal("%s", first->flaw) : 0,
				errhint("Pass the columns of a unique index as \"key_columns\"."));
	plain = identifier_plain(target, first->columns);
	return plain != NULL ? plain : first;
}

Comparer *
identifier_from_arg(const Target *target, FunctionCallInfo fcinfo, int n, const Bitmapset *implied)
{
	Bitmapset *named = columns_as_set(target_arg_columns(target, fcinfo, n, "key_columns"));
	Bitmapset *all = bms_union(named, implied);
	Comparer *identifier;

	if (named == NULL)
		return primary_key(target);
	identifier = identifier_plain(target, named);
	if (identifier == NULL)
		identifier = identifier_plain(target, all);
	if (identifier == NULL)
		identifier = find(target, named);
	if (identifier == NULL)
		identifier = find(target, all);
	return identifier != NULL ? identifier : identifier_require(target, named);
}

static bool
orders_every_row(const Target *target, const Comparer *identifier)
{
	foreach_column (number, identifier->columns)
		if (!target_column(target, number)->not_null)
			return false;
	return target_may_read(target, identifier->columns);
}

Comparer *
identifier_for_locking(const Target *target)
{
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->plain && orders_every_row(target, identifier))
			return identifier;
	}
	return NULL;
}
