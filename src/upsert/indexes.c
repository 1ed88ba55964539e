/*
 * indexes.c
 *	  Reading from the catalog what keeps a table's rows apart.
 *
 * A Comparer for a unique index uses that index's own expressions, operators and
 * collations, so that two values are the same row here exactly when they are to the index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "upsert/target.h"

typedef struct IndexLoad
{
	Layout *layout;
	const List *chain;
	int *numbers; /* for each column of the table, the target's column that shows it, or 0 */
} IndexLoad;

/*
 * The expressions or the predicate as they were written.  The relcache has them
 * simplified, which loses the COLLATE clauses that the parser must see.
 */
static Node *
stored_tree(Relation index, AttrNumber column)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &isnull);

	return isnull ? NULL : stringToNode(TextDatumGetCString(stored));
}

/* A view may hide a column of the predicate, if its own condition says the same. */
static bool
load_predicate(const IndexLoad *load, Comparer *comparer, Node *predicate)
{
	List *terms = NIL;
	ListCell *cell;

	foreach (cell, make_ands_implicit((Expr *) predicate))
	{
		Expression term;

		if (expression_make(&term, lfirst(cell), load->numbers))
			terms = lappend(terms, lfirst(cell));
		else if (!view_implies(load->chain, lfirst(cell)))
			return false;
	}
	return terms == NIL ||
		   expression_make(&comparer->predicate, (Node *) make_ands_explicit(terms), load->numbers);
}

static bool
load_parts(const IndexLoad *load, Comparer *comparer, Relation index, List *expressions)
{
	int next = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		ComparerPart *part = &comparer->parts[i];
		int number = index->rd_index->indkey.values[i];
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];

		if (number > 0 && load->numbers[number] > 0)
		{
			part->column = &load->layout->columns[load->numbers[number] - 1];
			part->type = part->column->base_type;
			comparer->columns = bms_add_member(comparer->columns, part->column->number);
		}
		else if (number == 0 &&
				 expression_make(&part->expression, list_nth(expressions, next++), load->numbers))
		{
			part->type = getBaseType(exprType(part->expression.tree));
			comparer->columns = bms_add_members(comparer->columns, part->expression.columns);
		}
		else
			return false;

		part->collation = index->rd_indcollation[i];
		part->equals = get_opfamily_member(family, type, type, BTEqualStrategyNumber);
		part->less = get_opfamily_member(family, type, type, BTLessStrategyNumber);
		part->at_least = get_opfamily_member(family, type, type, BTGreaterEqualStrategyNumber);
		part->at_most = get_opfamily_member(family, type, type, BTLessEqualStrategyNumber);
		if (Max(Max(family, part->collation), part->type) >= FirstNormalObjectId)
			load->layout->names_user_objects = true;
		comparer->count++;
	}
	return true;
}

static Comparer *
comparer_of_index(const IndexLoad *load, Relation index, List *expressions, Node *predicate)
{
	Comparer *comparer = comparer_make(IndexRelationGetNumberOfKeyAttributes(index));
	const char *flaw = NULL;

	comparer->index = RelationGetRelid(index);
	comparer->layout = load->layout;
	comparer->primary = index->rd_index->indisprimary;
	comparer->partial = predicate != NULL;
	comparer->deferrable = !index->rd_index->indimmediate;
	comparer->nulls_equal = compat_index_nulls_equal(index);

	if (!load_parts(load, comparer, index, expressions) ||
		!load_predicate(load, comparer, predicate))
		flaw = list_length(load->chain) > 1 ? "needs a column that the view does not show"
											: "is on the whole row";
	else if (!index->rd_index->indisvalid)
		flaw = "is not valid";
	else if (index->rd_rel->relam != BTREE_AM_OID)
		flaw = "is not a B-tree";

	if (flaw != NULL)
		comparer->flaw = psprintf("Index \"%s\" %s.", RelationGetRelationName(index), flaw);
	comparer->plain =
		flaw == NULL && expressions == NIL && !comparer->partial && !comparer->deferrable;
	return comparer;
}

/* An index on the whole row, or on a generated column, may depend on any column. */
static void
note_contested(const IndexLoad *load, Relation index, List *trees)
{
	Layout *layout = load->layout;
	TupleDesc table = RelationGetDescr((Relation) llast(load->chain));
	Bitmapset *used = NULL;

	pull_varattnos((Node *) trees, 1, &used);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		if (index->rd_index->indkey.values[i] > 0)
			used = bms_add_member(used, index->rd_index->indkey.values[i] -
											FirstLowInvalidHeapAttributeNumber);
	foreach_column (member, used)
	{
		int number = member + FirstLowInvalidHeapAttributeNumber;

		if (number <= 0 || TupleDescAttr(table, number - 1)->attgenerated != '\0')
			layout->contested = bms_add_members(layout->contested, layout->all_columns);
		else if (load->numbers[number] > 0)
			layout->contested = bms_add_member(layout->contested, load->numbers[number]);
	}
}

static void
load_index(const IndexLoad *load, Relation index)
{
	Layout *layout = load->layout;
	List *expressions = (List *) stored_tree(index, Anum_pg_index_indexprs);
	Node *predicate = stored_tree(index, Anum_pg_index_indpred);

	if (!index->rd_index->indimmediate)
		layout->has_deferrable_index = true;
	else if (index->rd_index->indisvalid)
	{
		layout->arbiters = lappend_oid(layout->arbiters, RelationGetRelid(index));
		note_contested(load, index, list_make2(expressions, predicate));
	}

	if (index->rd_index->indisunique)
		layout->unique =
			list_insert_nth(layout->unique,
							index->rd_index->indisprimary ? 0 : list_length(layout->unique),
							comparer_of_index(load, index, expressions, predicate));
}

void
indexes_load(Layout *layout, const List *chain)
{
	Relation table = llast(chain);
	IndexLoad load = {layout, chain,
					  palloc0((RelationGetNumberOfAttributes(table) + 1) * sizeof(int))};
	ListCell *cell;

	foreach_column (number, layout->all_columns)
	{
		int in_table = view_table_column(chain, 0, number);

		if (in_table > 0 && load.numbers[in_table] == 0)
			load.numbers[in_table] = number;
	}
	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
			load_index(&load, index);
		index_close(index, AccessShareLock);
	}
}
