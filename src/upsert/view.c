/*
 * view.c
 *	  Looking through automatically updatable views to the table under them.
 *
 * Statements still name the view, so its privileges, conditions and check option apply
 * by themselves.  Only the table can say which rows are the same, though.
 */
#include "postgres.h"

#include "access/relation.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"

#include "upsert/layout.h"

/* Whether PostgreSQL sends a view's inserts and updates on to the relation under it. */
static bool
passes_writes_on(Relation relation)
{
	const TriggerDesc *triggers = relation->trigdesc;

	if (relation->rd_rel->relkind != RELKIND_VIEW ||
		(triggers != NULL &&
		 (triggers->trig_insert_instead_row || triggers->trig_update_instead_row)))
		return false;
	for (int i = 0; i < relation->rd_rules->numLocks; i++)
	{
		const RewriteRule *rule = relation->rd_rules->rules[i];

		if (rule->isInstead && (rule->event == CMD_INSERT || rule->event == CMD_UPDATE))
			return false;
	}
	return view_query_is_auto_updatable(get_view_query(relation), true) == NULL;
}

static bool
is_in_chain(const List *chain, Oid relid)
{
	ListCell *cell;

	foreach (cell, chain)
		if (RelationGetRelid((Relation) lfirst(cell)) == relid)
			return true;
	return false;
}

List *
view_open_chain(Relation relation, LOCKMODE lock)
{
	List *chain = list_make1(relation);

	while (passes_writes_on(llast(chain)))
	{
		const Query *query = get_view_query(llast(chain));
		const RangeTblRef *from = linitial_node(RangeTblRef, query->jointree->fromlist);
		Oid below = rt_fetch(from->rtindex, query->rtable)->relid;

		/* Views can be made of each other, which any statement on them reports. */
		if (is_in_chain(chain, below))
			break;
		chain = lappend(chain, relation_open(below, lock));
	}
	return chain;
}

/* The column of the relation under a view that one of its columns shows, or 0. */
static int
column_below(Relation view, int number)
{
	const TargetEntry *shown = list_nth(get_view_query(view)->targetList, number - 1);

	return IsA(shown->expr, Var) ? Max(((Var *) shown->expr)->varattno, 0) : 0;
}

int
view_table_column(const List *chain, int level, int number)
{
	for (; number > 0 && level < list_length(chain) - 1; level++)
		number = column_below(list_nth(chain, level), number);
	return number;
}

static Node *
condition_at(const List *chain, int level)
{
	return get_view_query(list_nth(chain, level))->jointree->quals;
}

bool
view_is_filtered(const List *chain)
{
	for (int level = 0; level < list_length(chain) - 1; level++)
		if (condition_at(chain, level) != NULL)
			return true;
	return false;
}

/* The AND terms of a condition on one relation of the chain, as far as the table can say them. */
static List *
terms_in_table(const List *chain, int level, Node *condition)
{
	int count = RelationGetNumberOfAttributes((Relation) list_nth(chain, level));
	int *numbers = palloc0((count + 1) * sizeof(int));
	List *terms = NIL;
	ListCell *cell;

	for (int number = 1; number <= count; number++)
		numbers[number] = view_table_column(chain, level, number);
	foreach (cell, make_ands_implicit((Expr *) condition))
	{
		Expression term;

		if (expression_make(&term, lfirst(cell), numbers))
			terms = lappend(terms, eval_const_expressions(NULL, term.tree));
	}
	return terms;
}

bool
view_implies(const List *chain, Node *condition)
{
	List *wanted = terms_in_table(chain, list_length(chain) - 1, condition);
	List *known = NIL;

	for (int level = 0; level < list_length(chain) - 1; level++)
		known = list_concat(known, terms_in_table(chain, level + 1, condition_at(chain, level)));
	return list_length(wanted) == list_length(make_ands_implicit((Expr *) condition)) &&
		   predicate_implied_by(wanted, known, false);
}

Oid
view_policy_role(const List *chain)
{
	Relation view = list_length(chain) > 1 ? list_nth(chain, list_length(chain) - 2) : NULL;

	return view == NULL || compat_view_runs_as_caller(view) ? InvalidOid : view->rd_rel->relowner;
}

Node *
view_column_default(const List *chain, int number)
{
	ListCell *cell;

	foreach (cell, chain)
	{
		Node *value = build_column_default(lfirst(cell), number);

		if (value != NULL || lnext(chain, cell) == NULL)
			return value;
		number = column_below(lfirst(cell), number);
	}
	pg_unreachable();
}
