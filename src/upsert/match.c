/*
 * match.c
 *	  What a table's unique indexes say of the values that get_or_create matches on.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "upsert/match.h"

static Bitmapset *
null_columns(const Row *row)
{
	Bitmapset *nulls = NULL;

	foreach_column (number, row->columns)
		if (row_value(row, number)->isnull)
			nulls = bms_add_member(nulls, number);
	return nulls;
}

/* The columns that are null in every row of a partial index. */
static Bitmapset *
null_in_index(const Comparer *index)
{
	Bitmapset *nulls = NULL;
	ListCell *cell;

	foreach (cell, make_ands_implicit((Expr *) index->predicate.tree))
	{
		const NullTest *test = lfirst(cell);

		if (IsA(test, NullTest) && test->nulltesttype == IS_NULL && IsA(test->arg, Param))
			nulls = bms_add_member(nulls, ((Param *) test->arg)->paramid);
	}
	return nulls;
}

/* Whether an index is on the matching columns, but for null ones that its predicate tests. */
static bool
is_over_match(const Comparer *index, const Row *match)
{
	Bitmapset *tested = bms_int_members(null_in_index(index), null_columns(match));

	return index->flaw == NULL &&
		   bms_equal(bms_add_members(tested, index->columns), match->columns);
}

/* The null columns of a match by which some index tells rows apart all the same. */
static Bitmapset *
meaningful_nulls(const Target *target, const Row *match)
{
	Bitmapset *nulls = NULL;
	ListCell *cell;

	foreach (cell, target->unique)
	{
		const Comparer *index = lfirst(cell);

		if (is_over_match(index, match))
			nulls = bms_join(nulls, null_in_index(index));
		if (index->flaw == NULL && index->nulls_equal &&
			bms_is_subset(index->columns, match->columns))
			nulls = bms_add_members(nulls, index->columns);
	}
	return nulls;
}

Row *
match_read(const Target *target, JsonbContainer *values)
{
	Row *match = row_read(target, values, (Place){"match", 0});
	Bitmapset *nulls = null_columns(match);

	row_identify_stored(match, identifier_by_value(target, match->columns));
	if (nulls != NULL)
		nulls = bms_del_members(nulls, meaningful_nulls(target, match));
	foreach_column (number, nulls)
		row_require_column(match, target_column(target, number), false);
	return match;
}

Comparer *
match_guard(const Target *target, const Row *match)
{
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *index = lfirst(cell);

		if (index->plain && bms_is_subset(index->columns, match->columns) &&
			(index->nulls_equal || !bms_overlap(index->columns, null_columns(match))))
			return index;
	}
	return NULL;
}

/* Adds the defaults of these columns.  False if one of them cannot be known in advance. */
static bool
add_defaults(const Target *target, Row *row, const Bitmapset *columns)
{
	Row *defaults = row_make(row->place, bms_difference(columns, row->columns));

	foreach_column (number, defaults->columns)
	{
		Node *value = target_column_default(target, target_column(target, number));

		if (bms_is_member(number, target->layout->computed) || contain_volatile_functions(value))
			return false;
		*row_value(defaults, number) =
			value != NULL ? expression_constant(value) : column_pointer(NULL);
	}
	row_fill(row, defaults, defaults->columns);
	return true;
}

static bool
has_null_identifier(const Row *row)
{
	for (int i = 0; i < row->identifier->count; i++)
		if (row->id_values[i].isnull)
			return true;
	return false;
}

List *
match_collisions(const Target *target, const Row *match, const Row *row, bool certain)
{
	List *collisions = NIL;
	ListCell *cell;

	foreach (cell, target->unique)
	{
		Comparer *index = lfirst(cell);
		Row *copy;

		if (index == match->identifier || !is_over_match(index, match))
			continue;
		copy = memcpy(palloc(sizeof(Row)), row, sizeof(Row));
		if (add_defaults(target, copy, index->predicate.columns) ? !row_is_indexed(copy, index)
																 : certain)
			continue;
		row_identify_stored(copy, index);
		if (index->nulls_equal || !has_null_identifier(copy))
			collisions = lappend(collisions, copy);
	}
	return collisions;
}

/* Whether values that are equal are also identical, unlike 1.0 and 1, or 'A' and 'a' in citext. */
static bool
has_one_spelling(const Column *column)
{
	const TypeCacheEntry *type = lookup_type_cache(column->base_type, TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
								 BTEQUALIMAGE_PROC);

	return OidIsValid(test) &&
		   DatumGetBool(OidFunctionCall1Coll(test, column->collation,
											 ObjectIdGetDatum(type->btree_opintype)));
}

static bool
can_be_covered(const Target *target, const Row *match)
{
	if (target_has_heirs(target) || target->table->rd_rel->relrowsecurity)
		return false;
	foreach_column (number, match->columns)
		if (!has_one_spelling(target_column(target, number)))
			return false;
	return true;
}

Row *
match_covering(const Target *target, const Row *match)
{
	ListCell *cell;

	foreach (cell, OidIsValid(match->identifier->index) ? NIL : target->unique)
	{
		Comparer *index = lfirst(cell);
		Row *copy;

		if (index->partial || index->deferrable || !is_over_match(index, match) ||
			!can_be_covered(target, match))
			continue;
		copy = memcpy(palloc(sizeof(Row)), match, sizeof(Row));
		row_identify_stored(copy, index);
		if (!has_null_identifier(copy))
			return copy;
	}
	return NULL;
}
