/*
 * comparer.c
 *	  Comparing rows by some of their values.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "upsert/target.h"

Comparer *
comparer_make(int parts)
{
	return palloc0(offsetof(Comparer, parts) + parts * sizeof(ComparerPart));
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
	comparer->parts[comparer->count++] = (ComparerPart){.column = column,
														.type = column->base_type,
														.collation = column->collation,
														.equals = type->eq_opr,
														.less = type->lt_opr};
	comparer->columns = bms_add_member(comparer->columns, column->number);
}

Comparer *
comparer_for_equality(const Target *target, const Bitmapset *columns)
{
	Comparer *comparer = comparer_make(bms_num_members(columns));

	foreach_column (number, columns)
		add_plain_part(comparer, target_column(target, number), false);
	return comparer;
}

Comparer *
comparer_for_versions(const List *columns)
{
	Comparer *comparer = comparer_make(list_length(columns));
	ListCell *cell;

	foreach (cell, columns)
		add_plain_part(comparer, lfirst(cell), true);
	return comparer;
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
comparer_compare_part(Comparer *comparer, int n, const NullableDatum *a, const NullableDatum *b)
{
	ComparerPart *part = &comparer->parts[n];

	if (part->order.comparator == NULL)
		prepare_order(part, GetMemoryChunkContext(comparer));
	return ApplySortComparator(a[n].value, a[n].isnull, b[n].value, b[n].isnull, &part->order);
}

int
comparer_compare(Comparer *comparer, const NullableDatum *a, const NullableDatum *b)
{
	for (int i = 0; i < comparer->count; i++)
	{
		int order = comparer_compare_part(comparer, i, a, b);

		if (order != 0)
			return order;
	}
	return 0;
}
