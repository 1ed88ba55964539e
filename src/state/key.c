/*
 * key.c
 *	  The keys that identify and order a target's rows.
 *
 * A unique key compares with its index's own operators and collations, so that
 * two values are the same row here exactly when they are to the index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "state/target.h"

static Key *
make_key(int parts)
{
	return palloc0(offsetof(Key, parts) + parts * sizeof(KeyPart));
}

static void
add_part(Key *key, const Column *column, Oid collation, Oid equals, Oid less)
{
	key->parts[key->count++] =
		(KeyPart){.column = column, .collation = collation, .equals = equals, .less = less};
	key->columns = bms_add_member(key->columns, column->number);
}

static const char *
index_flaw(Relation index)
{
	if (!index->rd_index->indisvalid)
		return "is not valid";
	if (!index->rd_index->indimmediate)
		return "is deferrable";
	if (RelationGetIndexPredicate(index) != NIL)
		return "is partial";
	if (RelationGetIndexExpressions(index) != NIL)
		return "is on an expression";
	if (index->rd_rel->relam != BTREE_AM_OID)
		return "is not a B-tree";
	return NULL;
}

static Key *
load_key(Layout *layout, Relation index)
{
	int count = IndexRelationGetNumberOfKeyAttributes(index);
	Key *key = make_key(count);
	const char *flaw = index_flaw(index);

	key->index = RelationGetRelid(index);
	key->primary = index->rd_index->indisprimary;
	if (flaw != NULL)
		key->flaw = psprintf("Index \"%s\" %s.", RelationGetRelationName(index), flaw);

	for (int i = 0; i < count; i++)
	{
		int number = index->rd_index->indkey.values[i];
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];

		if (number <= 0)
			continue;
		add_part(key, &layout->columns[number - 1], index->rd_indcollation[i],
				 get_opfamily_member(family, type, type, BTEqualStrategyNumber),
				 get_opfamily_member(family, type, type, BTLessStrategyNumber));
		if (family >= FirstNormalObjectId || index->rd_indcollation[i] >= FirstNormalObjectId)
			layout->names_user_objects = true;
	}
	return key;
}

void
keys_load(Layout *layout, Relation relation)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!index->rd_index->indimmediate)
			layout->has_deferrable_index = true;
		if (index->rd_index->indisprimary)
			layout->keys = lcons(load_key(layout, index), layout->keys);
		else if (index->rd_index->indisunique)
			layout->keys = lappend(layout->keys, load_key(layout, index));
		index_close(index, AccessShareLock);
	}
}

List *
keys_copy(const List *keys)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		const Key *key = lfirst(cell);
		Size size = offsetof(Key, parts) + key->count * sizeof(KeyPart);

		copies = lappend(copies, memcpy(palloc(size), key, size));
	}
	return copies;
}

Key *
key_find(const Target *target, const Bitmapset *columns)
{
	ListCell *cell;

	foreach (cell, target->keys)
	{
		Key *key = lfirst(cell);

		if (key->flaw == NULL && bms_equal(key->columns, columns))
			return key;
	}
	return NULL;
}

Key *
key_within(const Target *target, const Bitmapset *columns)
{
	ListCell *cell;

	foreach (cell, target->keys)
	{
		Key *key = lfirst(cell);

		if (key->flaw == NULL && bms_is_subset(key->columns, columns))
			return key;
	}
	return NULL;
}

Key *
key_require(const Target *target, const Bitmapset *columns)
{
	Key *found = key_find(target, columns);
	StringInfoData detail;
	ListCell *cell;

	if (found != NULL)
		return found;

	initStringInfo(&detail);
	foreach (cell, target->keys)
	{
		const Key *key = lfirst(cell);

		if (detail.len > 0)
			appendStringInfoChar(&detail, ' ');
		if (key->flaw != NULL)
			appendStringInfoString(&detail, key->flaw);
		else
			appendStringInfo(&detail, "There is one on (%s).",
							 target_column_names(target, key->columns));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg("table \"%s\" has no usable unique index on (%s)", target_name(target),
				   target_column_names(target, columns)),
			detail.len > 0 ? errdetail_internal("%s", detail.data) : 0,
			errhint("Match on exactly the columns of a unique index, or create one on these."));
}

Key *
key_from_arg(const Target *target, FunctionCallInfo fcinfo, int n, const Bitmapset *implied)
{
	List *named = target_arg_columns(target, fcinfo, n, "key_columns");
	Bitmapset *columns = NULL;
	Key *key;
	ListCell *cell;

	if (named == NIL)
	{
		key = target->keys != NIL ? linitial(target->keys) : NULL;
		if (key == NULL || !key->primary)
			ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					errmsg("table \"%s\" has no primary key", target_name(target)),
					errhint("Pass the columns of a unique index as \"key_columns\"."));
		return key_require(target, key->columns);
	}

	foreach (cell, named)
		columns = bms_add_member(columns, ((Column *) lfirst(cell))->number);
	key = key_find(target, columns);
	if (key == NULL)
		key = key_find(target, bms_union(columns, implied));
	return key != NULL ? key : key_require(target, columns);
}

static void
add_plain_part(Key *key, const Column *column, bool ordered)
{
	const TypeCacheEntry *type =
		lookup_type_cache(column->base_type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);

	if (!OidIsValid(ordered ? type->lt_opr : type->eq_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				ordered ? errmsg("column \"%s\" cannot be a version", column->name)
						: errmsg("column \"%s\" cannot be matched", column->name),
				errdetail("Its type %s has no %s operator.", format_type_be(column->type),
						  ordered ? "ordering" : "equality"),
				errhint("Use other columns."));
	add_part(key, column, column->collation, type->eq_opr, type->lt_opr);
}

Key *
key_for_matching(const Target *target, const Bitmapset *columns)
{
	Key *key = key_find(target, columns);

	if (key != NULL)
		return key;
	key = make_key(bms_num_members(columns));
	foreach_column (number, columns)
		add_plain_part(key, target_column(target, number), false);
	return key;
}

Key *
key_for_ordering(const List *columns)
{
	Key *key = make_key(list_length(columns));
	ListCell *cell;

	foreach (cell, columns)
		add_plain_part(key, lfirst(cell), true);
	return key;
}

Key *
key_extended(const Key *key, const Key *more)
{
	Key *both = make_key(key->count + more->count);

	both->index = key->index;
	for (int i = 0; i < key->count + more->count; i++)
	{
		const KeyPart *part = i < key->count ? &key->parts[i] : &more->parts[i - key->count];

		if (!bms_is_member(part->column->number, both->columns))
			add_part(both, part->column, part->collation, part->equals, part->less);
	}
	return both;
}

static bool
orders_every_row(const Target *target, const Key *key)
{
	Oid relid = target->layout->relid;
	bool readable = pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	for (int i = 0; i < key->count; i++)
	{
		const Column *column = key->parts[i].column;

		if (!column->not_null)
			return false;
		if (!readable && pg_attribute_aclcheck(relid, (AttrNumber) column->number, GetUserId(),
											   ACL_SELECT) != ACLCHECK_OK)
			return false;
	}
	return true;
}

Key *
key_for_locking(const Target *target)
{
	ListCell *cell;

	foreach (cell, target->keys)
	{
		Key *key = lfirst(cell);

		if (key->flaw == NULL && orders_every_row(target, key))
			return key;
	}
	return NULL;
}

static void
prepare_order(KeyPart *part, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	SortSupportData order = {.ssup_cxt = context,
							 .ssup_collation = part->collation,
							 .ssup_nulls_first = true};

	PrepareSortSupportFromOrderingOp(part->less, &order);
	part->order = order;
	MemoryContextSwitchTo(caller);
}

int
key_compare(Key *key, const NullableDatum *a, const NullableDatum *b)
{
	for (int i = 0; i < key->count; i++)
	{
		KeyPart *part = &key->parts[i];
		int order;

		if (part->order.comparator == NULL)
			prepare_order(part, GetMemoryChunkContext(key));
		order = ApplySortComparator(a[i].value, a[i].isnull, b[i].value, b[i].isnull, &part->order);
		if (order != 0)
			return order;
	}
	return 0;
}
