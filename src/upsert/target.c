/*
 * target.c
 *	  Opening a caller's table, and remembering its layout between calls.
 *
 * An invalidation only marks a layout.  It is freed by a later call, once no
 * call is using it.  A call keeps its table open and locked, so neither another
 * session nor a trigger can change the columns under it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "citus/citus.h"
#include "upsert/target.h"

#define MAX_LAYOUTS 128

/* Most recently used first. */
static dlist_head layouts = DLIST_STATIC_INIT(layouts);

static void
relation_changed(Datum unused, Oid relid)
{
	dlist_iter each;

	dlist_foreach (each, &layouts)
	{
		Layout *layout = dlist_container(Layout, recent, each.cur);

		if (relid == layout->relid || !OidIsValid(relid))
			layout->stale = true;
	}
}

/* Our statements name schemas, types and operators, whose renaming invalidates no table. */
static void
name_changed(Datum unused, int catalog, uint32 hash)
{
	dlist_iter each;

	dlist_foreach (each, &layouts)
	{
		Layout *layout = dlist_container(Layout, recent, each.cur);

		if (catalog == NAMESPACEOID || layout->names_user_objects)
			layout->stale = true;
	}
}

static void
watch_catalogs(void)
{
	static bool watching = false;

	if (watching)
		return;
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, name_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(TYPEOID, name_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(OPEROID, name_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(COLLOID, name_changed, (Datum) 0);
	watching = true;
}

static void
load_columns(Layout *layout, TupleDesc shape)
{
	layout->column_count = shape->natts;
	layout->columns = palloc0(shape->natts * sizeof(Column));
	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(shape, i);
		Column *column = &layout->columns[i];

		if (attribute->attisdropped)
			continue;
		column->number = i + 1;
		column->name = pstrdup(NameStr(attribute->attname));
		column->name_length = (int) strlen(column->name);
		column->type = attribute->atttypid;
		column->typmod = column->base_typmod = attribute->atttypmod;
		column->collation = attribute->attcollation;
		column->base_type = getBaseTypeAndTypmod(column->type, &column->base_typmod);
		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		column->not_null = attribute->attnotnull;
		column->generated = attribute->attgenerated != '\0';
		column->always_identity = attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;

		layout->all_columns = bms_add_member(layout->all_columns, column->number);
		if (column->type >= FirstNormalObjectId || column->collation >= FirstNormalObjectId)
			layout->names_user_objects = true;
	}
}

static void
drop_unneeded_layouts(void)
{
	dlist_mutable_iter each;
	int kept = 0;

	dlist_foreach_modify (each, &layouts)
	{
		Layout *layout = dlist_container(Layout, recent, each.cur);

		if (layout->users > 0 || (!layout->stale && layout->sql_name != NULL && kept < MAX_LAYOUTS))
		{
			kept++;
			continue;
		}
		dlist_delete(&layout->recent);
		MemoryContextDelete(layout->context);
	}
}

static void
stop_using(void *layout)
{
	((Layout *) layout)->users--;
}

/* Until the current memory context goes away, which is when the call ends, by an error too. */
static Layout *
use_layout(Layout *layout)
{
	MemoryContextCallback *at_end = palloc(sizeof(MemoryContextCallback));

	at_end->func = stop_using;
	at_end->arg = layout;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, at_end);
	layout->users++;
	return layout;
}

static Layout *
load_layout(Relation relation)
{
	MemoryContext context =
		AllocSetContextCreate(CacheMemoryContext, "idempotency target", ALLOCSET_SMALL_SIZES);
	Layout *layout = use_layout(MemoryContextAllocZero(context, sizeof(Layout)));
	MemoryContext caller = MemoryContextSwitchTo(context);

	/*
	 * It is listed at once, to hear of changes during the load.  If the load fails,
	 * sql_name stays NULL.
	 */
	layout->context = context;
	layout->relid = RelationGetRelid(relation);
	dlist_init(&layout->plans);
	dlist_push_head(&layouts, &layout->recent);

	load_columns(layout, RelationGetDescr(relation));
	comparers_load(layout, relation);
	layout->distributed = citus_manages(layout->relid);
	layout->name = target_recorded_name(layout->relid);
	layout->sql_name = quote_qualified_identifier(layout->name.schema, layout->name.table);
	MemoryContextSwitchTo(caller);
	return layout;
}

static Layout *
find_layout(Relation relation)
{
	dlist_iter each;

	dlist_foreach (each, &layouts)
	{
		Layout *layout = dlist_container(Layout, recent, each.cur);

		if (layout->relid == RelationGetRelid(relation) && !layout->stale &&
			layout->sql_name != NULL)
		{
			dlist_move_head(&layouts, &layout->recent);
			return use_layout(layout);
		}
	}
	watch_catalogs();
	drop_unneeded_layouts();
	return load_layout(relation);
}

static void
report_no_table(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation with OID %u does not exist", relid),
			errhint("Pass the name of a table as \"target\"."));
}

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
		report_no_table(relid);
	check_usable(relation);

	SPI_connect();
	target = palloc0(sizeof(Target));
	target->relation = relation;
	target->layout = find_layout(relation);
	target->unique = comparers_copy(target->layout->unique);
	target->converters = palloc0(target->layout->column_count * sizeof(JsonConverter *));
	return target;
}

void
target_close(Target *target)
{
	relation_close(target->relation, NoLock);
	SPI_finish();
}

TableName
target_recorded_name(Oid relid)
{
	Oid schema = get_rel_namespace(relid);
	TableName name = {isTempNamespace(schema) ? "pg_temp" : get_namespace_name(schema),
					  get_rel_name(relid)};

	if (name.schema == NULL || name.table == NULL)
		report_no_table(relid);
	return name;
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
target_find_column(const Target *target, const char *name, int length, const char *place)
{
	const Column *similar;

	for (int i = 0; i < target->layout->column_count; i++)
	{
		const Column *column = &target->layout->columns[i];

		if (column->name_length == length && column->name != NULL &&
			memcmp(column->name, name, length) == 0)
			return column;
	}
	if (place == NULL)
		return NULL;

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
			target_find_column(target, VARDATA_ANY(given), VARSIZE_ANY_EXHDR(given), name);

		CHECK_FOR_INTERRUPTS();
		columns = list_append_unique_ptr(columns, unconstify(Column *, column));
	}
	return columns;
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
