/*
 * layout.c
 *	  Remembering a target's layout between calls.
 *
 * An invalidation only marks a layout.  It is freed by a later call, once no
 * call is using it.  A call keeps its table open and locked, so neither another
 * session nor a trigger can change the columns under it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "citus/citus.h"
#include "common/catalog.h"
#include "upsert/layout.h"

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

		if (!OidIsValid(relid) || list_member_oid(layout->relids, relid))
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

static int
column_name_order(const void *first, const void *second)
{
	const Column *a = lfirst((const ListCell *) first);
	const Column *b = lfirst((const ListCell *) second);

	if (a->name_length != b->name_length)
		return a->name_length - b->name_length;
	return memcmp(a->name, b->name, a->name_length);
}

const Column *
layout_find_column(const Layout *layout, const char *name, int length)
{
	Column wanted = {.name = name, .name_length = length};
	ListCell cell = {.ptr_value = &wanted};
	const ListCell *found = NULL;

	if (layout->by_name != NIL)
		found = bsearch(&cell, layout->by_name->elements, list_length(layout->by_name),
						sizeof(ListCell), column_name_order);
	return found != NULL ? lfirst(found) : NULL;
}

static void
load_column(Layout *layout, const List *chain, Form_pg_attribute attribute)
{
	Column *column = &layout->columns[attribute->attnum - 1];
	int in_table = view_table_column(chain, 0, attribute->attnum);
	Form_pg_attribute stored =
		in_table > 0 ? TupleDescAttr(RelationGetDescr((Relation) llast(chain)), in_table - 1)
					 : attribute;

	column->number = attribute->attnum;
	column->name = pstrdup(NameStr(attribute->attname));
	column->name_length = (int) strlen(column->name);
	column->name_in_table = pstrdup(NameStr(stored->attname));
	column->type = attribute->atttypid;
	column->typmod = column->base_typmod = attribute->atttypmod;
	column->collation = attribute->attcollation;
	column->base_type = getBaseTypeAndTypmod(column->type, &column->base_typmod);
	column->length = attribute->attlen;
	column->by_value = attribute->attbyval;
	column->not_null = stored->attnotnull;
	column->always_identity = stored->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;

	layout->by_name = lappend(layout->by_name, column);
	layout->all_columns = bms_add_member(layout->all_columns, column->number);
	if (in_table == 0 || stored->attgenerated != '\0')
		layout->computed = bms_add_member(layout->computed, column->number);
	if (column->type >= FirstNormalObjectId || column->collation >= FirstNormalObjectId)
		layout->names_user_objects = true;
}

static void
load_columns(Layout *layout, const List *chain)
{
	TupleDesc shape = RelationGetDescr((Relation) linitial(chain));

	layout->column_count = shape->natts;
	layout->columns = palloc0(shape->natts * sizeof(Column));
	for (int i = 0; i < shape->natts; i++)
		if (!TupleDescAttr(shape, i)->attisdropped)
			load_column(layout, chain, TupleDescAttr(shape, i));
	if (layout->by_name != NIL)
		qsort(layout->by_name->elements, list_length(layout->by_name), sizeof(ListCell),
			  column_name_order);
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
load_layout(const List *chain)
{
	MemoryContext context =
		AllocSetContextCreate(CacheMemoryContext, "idempotency target", ALLOCSET_SMALL_SIZES);
	Layout *layout = use_layout(MemoryContextAllocZero(context, sizeof(Layout)));
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;

	foreach (cell, chain)
	{
		Relation relation = lfirst(cell);

		layout->relids = lappend_oid(layout->relids, RelationGetRelid(relation));
		if (relation->rd_rel->relkind == RELKIND_VIEW && RelationIsSecurityView(relation))
			layout->has_barrier = true;
		for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
			layout->has_rules |= relation->rd_rules->rules[i]->event != CMD_SELECT;
	}

	/*
	 * It is listed at once, to hear of changes during the load.  If the load fails,
	 * sql_name stays NULL.
	 */
	layout->context = context;
	layout->relid = linitial_oid(layout->relids);
	dlist_init(&layout->plans);
	dlist_push_head(&layouts, &layout->recent);

	load_columns(layout, chain);
	indexes_load(layout, chain);
	layout->filtered = view_is_filtered(chain);
	layout->distributed = citus_manages(llast_oid(layout->relids));
	layout->name = layout_recorded_name(layout->relid);
	layout->sql_name = quote_qualified_identifier(layout->name.schema, layout->name.table);
	MemoryContextSwitchTo(caller);
	return layout;
}

Layout *
layout_use(const List *chain)
{
	Oid relid = RelationGetRelid((Relation) linitial(chain));
	dlist_iter each;

	dlist_foreach (each, &layouts)
	{
		Layout *layout = dlist_container(Layout, recent, each.cur);

		if (layout->relid == relid && !layout->stale && layout->sql_name != NULL)
		{
			dlist_move_head(&layouts, &layout->recent);
			return use_layout(layout);
		}
	}
	watch_catalogs();
	drop_unneeded_layouts();
	return load_layout(chain);
}

void
layout_report_no_table(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation with OID %u does not exist", relid),
			errhint("Pass the name of a table as \"target\"."));
}

TableName
layout_recorded_name(Oid relid)
{
	TableName name = {catalog_recorded_schema(relid), get_rel_name(relid)};

	if (name.schema == NULL || name.table == NULL)
		layout_report_no_table(relid);
	return name;
}
