/*
 * target.c
 *	  Opening a caller's table, and finding its columns.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "upsert/target.h"

static void
check_usable(Relation relation)
{
	char kind = relation->rd_rel->relkind;
	Oid schema = RelationGetNamespace(relation);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table", RelationGetRelationName(relation)),
				errhint("Pass the name of a table as \"target\"."));

	/* The parser checks this, but a plan made for another role has been parsed already. */
	if (!compat_may_use_schema(schema, GetUserId()))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, get_namespace_name(schema));
}

Target *
target_open(Oid relid, LOCKMODE lock)
{
	Relation relation = try_relation_open(relid, lock);
	Target *target;

	if (relation == NULL)
		layout_report_no_table(relid);
	check_usable(relation);

	SPI_connect();
	target = palloc0(sizeof(Target));
	target->relation = relation;
	target->chain = view_open_chain(relation, lock);
	target->table = llast(target->chain);
	target->layout = layout_use(target->chain);
	target->unique = comparers_copy(target->layout->unique);
	target->converters = palloc0(target->layout->column_count * sizeof(JsonConverter *));
	return target;
}

void
target_close(Target *target)
{
	ListCell *cell;

	foreach (cell, target->chain)
		relation_close(lfirst(cell), NoLock);
	SPI_finish();
}

Target *
target_freeze(const Target *target, Snapshot snapshot, const CommandId *command)
{
	Target *frozen = memcpy(palloc(sizeof(Target)), target, sizeof(Target));

	PushCopiedSnapshot(snapshot);
	CommandCounterIncrement();
	GetActiveSnapshot()->curcid = command != NULL ? *command : GetCurrentCommandId(false);
	frozen->snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return frozen;
}

void
target_thaw(Target *frozen)
{
	UnregisterSnapshot(frozen->snapshot);
	pfree(frozen);
}

/* The column that a name means but for its case, quotes or surrounding spaces. */
static const Column *
similar_column(const Target *target, const char *name, int length)
{
	for (; length > 0 && (*name == ' ' || *name == '"'); length--)
		name++;
	while (length > 0 && (name[length - 1] == ' ' || name[length - 1] == '"'))
		length--;
	foreach_column (number, target->layout->all_columns)
	{
		const Column *column = target_column(target, number);

		if (column->name_length == length && pg_strncasecmp(column->name, name, length) == 0)
			return column;
	}
	return NULL;
}

const Column *
target_require_column(const Target *target, const char *name, int length, const char *place)
{
	const Column *similar;
	const Column *column = layout_find_column(target->layout, name, length);

	if (column != NULL)
		return column;
	similar = similar_column(target, name, length);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%.*s\" in %s does not exist in table \"%s\"",
				   pg_mbcliplen(name, length, 2 * NAMEDATALEN), name, place, target_name(target)),
			similar != NULL
				? errhint("Names must be exact. Perhaps you meant \"%s\".", similar->name)
				: errhint("Correct the name, or leave the column out."));
}

List *
target_arg_columns(const Target *target, FunctionCallInfo fcinfo, int n, const char *name)
{
	List *columns = NIL;
	Datum *names;
	int count;

	if (!arg_given(fcinfo, n))
		return NIL;
	names = arg_text_elements(PG_GETARG_ARRAYTYPE_P(n), name, &count);
	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be empty", name),
				errhint("Name at least one column, or pass NULL."));
	for (int i = 0; i < count; i++)
	{
		const text *given = DatumGetTextPP(names[i]);
		const Column *column =
			target_require_column(target, VARDATA_ANY(given), VARSIZE_ANY_EXHDR(given), name);

		CHECK_FOR_INTERRUPTS();
		columns = list_append_unique_ptr(columns, unconstify(Column *, column));
	}
	return columns;
}

Bitmapset *
columns_as_set(const List *columns)
{
	Bitmapset *set = NULL;
	ListCell *cell;

	foreach (cell, columns)
		set = bms_add_member(set, ((const Column *) lfirst(cell))->number);
	return set;
}

JsonConverter *
target_converter(const Target *target, const Column *column)
{
	JsonConverter **converter = &target->converters[column->number - 1];

	if (*converter == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(target->converters));

		*converter = json_converter_make(column->type, column->typmod);
		MemoryContextSwitchTo(caller);
	}
	return *converter;
}

char *
target_column_names(const Target *target, const Bitmapset *columns)
{
	StringInfoData names;

	initStringInfo(&names);
	foreach_column (number, columns)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 quote_identifier(target_column(target, number)->name));
	return names.data;
}

bool
target_may_read(const Target *target, const Bitmapset *columns)
{
	Oid relid = target->layout->relid;

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	foreach_column (number, columns)
		if (pg_attribute_aclcheck(relid, (AttrNumber) number, GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	return true;
}
