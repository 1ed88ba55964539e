/*
 * comparer.c
 *	  Comparing rows by some of their columns.
 *
 * A Comparer for a unique index uses that index's own operators and collations, so that
 * two values are the same row here exactly when they are to the index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "upsert/target.h"

static Comparer *
make_comparer(int parts)
{
	return palloc0(offsetof(Comparer, parts) + parts * sizeof(ComparerPart));
}

static void
add_part(Comparer *comparer, const Column *column, Oid collation, Oid equals, Oid less)
{
	comparer->parts[comparer->count++] =
		(ComparerPart){.column = column, .collation = collation, .equals = equals, .less = less};
	comparer->columns = bms_add_member(comparer->columns, column->number);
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

static Comparer *
comparer_of_index(Layout *layout, Relation index)
{
	int count = IndexRelationGetNumberOfKeyAttributes(index);
	Comparer *comparer = make_comparer(count);
	const char *flaw = index_flaw(index);

	comparer->index = RelationGetRelid(index);
	comparer->primary = index->rd_index->indisprimary;
	if (flaw != NULL)
		comparer->flaw = psprintf("Index \"%s\" %s.", RelationGetRelationName(index), flaw);

	for (int i = 0; i < count; i++)
	{
		int number = index->rd_index->indkey.values[i];
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];

		if (number <= 0)
			continue;
		add_part(comparer, &layout->columns[number - 1], index->rd_indcollation[i],
				 get_opfamily_member(family, type, type, BTEqualStrategyNumber),
				 get_opfamily_member(family, type, type, BTLessStrategyNumber));
		if (family >= FirstNormalObjectId || index->rd_indcollation[i] >= FirstNormalObjectId)
			layout->names_user_objects = true;
	}
	return comparer;
}

void
comparers_load(Layout *layout, Relation relation)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!index->rd_index->indimmediate)
			layout->has_deferrable_index = true;
		if (index->rd_index->indisprimary)
			layout->unique = lcons(comparer_of_index(layout, index), layout->unique);
		else if (index->rd_index->indisunique)
			layout->unique = lappend(layout->unique, comparer_of_index(layout, index));
		index_close(index, AccessShareLock);
	}
}

List *
comparers_copy(const List *comparers)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, comparers)
	{
		const Comparer *comparer = lfirst(cell);
		Size size = offsetof(Comparer, parts) + comparer->count * sizeof(ComparerPart);

		copies = lappend(copies, memcpy(palloc(size), comparer, size));
	}
	return copies;
}

static void
add_plain_part(Comparer *comparer, const Column *column, bool ordered)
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
	add_part(comparer, column, column->collation, type->eq_opr, type->lt_opr);
}

Comparer *
comparer_for_equality(const Target *target, const Bitmapset *columns)
{
	Comparer *comparer = make_comparer(bms_num_members(columns));

	foreach_column (number, columns)
		add_plain_part(comparer, target_column(target, number), false);
	return comparer;
}

Comparer *
comparer_for_versions(const List *columns)
{
	Comparer *comparer = make_comparer(list_length(columns));
	ListCell *cell;

	foreach (cell, columns)
		add_plain_part(comparer, lfirst(cell), true);
	return comparer;
}

Comparer *
comparer_extended(const Comparer *comparer, const Comparer *more)
{
	Comparer *both = make_comparer(comparer->count + more->count);

	both->index = comparer->index;
	for (int i = 0; i < comparer->count + more->count; i++)
	{
		const ComparerPart *part =
			i < comparer->count ? &comparer->parts[i] : &more->parts[i - comparer->count];

		if (!bms_is_member(part->column->number, both->columns))
			add_part(both, part->column, part->collation, part->equals, part->less);
	}
	return both;
}

static void
prepare_order(ComparerPart *part, MemoryContext context)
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
comparer_compare(Comparer *comparer, const NullableDatum *a, const NullableDatum *b)
{
	for (int i = 0; i < comparer->count; i++)
	{
		ComparerPart *part = &comparer->parts[i];
		int order;

		if (part->order.comparator == NULL)
			prepare_order(part, GetMemoryChunkContext(comparer));
		order = ApplySortComparator(a[i].value, a[i].isnull, b[i].value, b[i].isnull, &part->order);
		if (order != 0)
			return order;
	}
	return 0;
}
