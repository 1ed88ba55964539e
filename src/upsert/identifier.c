/*
 * identifier.c
 *	  Choosing the unique index by which a call finds or locks a target's rows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/target.h"

Comparer *
identifier_find(const Target *target, const Bitmapset *columns)
{
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->flaw == NULL && bms_equal(identifier->columns, columns))
			return identifier;
	}
	return NULL;
}

Comparer *
identifier_within(const Target *target, const Bitmapset *columns)
{
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->flaw == NULL && bms_is_subset(identifier->columns, columns))
			return identifier;
	}
	return NULL;
}

Comparer *
identifier_require(const Target *target, const Bitmapset *columns)
{
	Comparer *found = identifier_find(target, columns);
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

Comparer *
identifier_from_arg(const Target *target, FunctionCallInfo fcinfo, int n, const Bitmapset *implied)
{
	List *named = target_arg_columns(target, fcinfo, n, "key_columns");
	Bitmapset *columns = NULL;
	Comparer *identifier;
	ListCell *cell;

	if (named == NIL)
	{
		identifier = target->unique != NIL ? linitial(target->unique) : NULL;
		if (identifier == NULL || !identifier->primary)
			ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					errmsg("table \"%s\" has no primary key", target_name(target)),
					errhint("Pass the columns of a unique index as \"key_columns\"."));
		return identifier_require(target, identifier->columns);
	}

	foreach (cell, named)
		columns = bms_add_member(columns, ((Column *) lfirst(cell))->number);
	identifier = identifier_find(target, columns);
	if (identifier == NULL)
		identifier = identifier_find(target, bms_union(columns, implied));
	return identifier != NULL ? identifier : identifier_require(target, columns);
}

static bool
orders_every_row(const Target *target, const Comparer *identifier)
{
	Oid relid = target->layout->relid;
	bool readable = pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	for (int i = 0; i < identifier->count; i++)
	{
		const Column *column = identifier->parts[i].column;

		if (!column->not_null)
			return false;
		if (!readable && pg_attribute_aclcheck(relid, (AttrNumber) column->number, GetUserId(),
											   ACL_SELECT) != ACLCHECK_OK)
			return false;
	}
	return true;
}

Comparer *
identifier_for_locking(const Target *target)
{
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *identifier = lfirst(cell);

		if (identifier->flaw == NULL && orders_every_row(target, identifier))
			return identifier;
	}
	return NULL;
}
