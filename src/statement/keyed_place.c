/*
 * keyed_place.c
 *	  Finding the call of keyed in a statement, and refusing what cannot be protected.
 *
 * The support function looks while the planner is at work.  By then the planner has changed
 * some of the statement, but not yet the clause that has the call.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteDefine.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "citus/citus.h"
#include "common/catalog.h"
#include "compat.h"
#include "statement/keyed.h"
#include "statement/text_form.h"

#define REWRITTEN "A rule rewrites the statement."

/* What a walk over the call's arguments has met. */
typedef struct Arguments
{
	List *params;
	int highest_param;
	int first_location;
	int last_location;
} Arguments;

void
keyed_refuse(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("idempotency.keyed cannot protect this statement"),
			errdetail_internal("%s", reason),
			errhint("Call it once, as the first AND term of an UPDATE's or DELETE's WHERE, or as "
					"an item of RETURNING. For other work, use idempotency.claim."));
}

/* keyed has no fixed OID.  We look at the support function, which only a superuser can attach. */
static bool
is_call(const Node *node)
{
	const FuncExpr *call = (const FuncExpr *) node;
	Oid support;

	if (node == NULL || !IsA(node, FuncExpr) || call->funcresulttype != BOOLOID ||
		call->funcid < FirstNormalObjectId)
		return false;
	support = get_func_support(call->funcid);
	return OidIsValid(support) && strcmp(get_func_name(support), "_keyed_support") == 0;
}

static bool
count_calls(Node *node, void *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, count_calls, count, 0);
	if (is_call(node))
		(*(int *) count)++;
	return expression_tree_walker(node, count_calls, count);
}

bool
keyed_is_called(Query *statement)
{
	int count = 0;

	(void) count_calls((Node *) statement, &count);
	return count > 0;
}

/* The address of the call among a condition's AND terms, or NULL. */
static Node **
find_term(Node **condition)
{
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(*condition))
		return is_call(*condition) ? condition : NULL;
	foreach (cell, ((BoolExpr *) *condition)->args)
	{
		Node **found = find_term((Node **) &lfirst(cell));

		if (found != NULL)
			return found;
	}
	return NULL;
}

static bool
is_join_for_subquery(const Node *node)
{
	return IsA(node, JoinExpr) && (((const JoinExpr *) node)->jointype == JOIN_SEMI ||
								   ((const JoinExpr *) node)->jointype == JOIN_ANTI);
}

/* The address of the call in the statement's own WHERE, or NULL. */
static Node **
find_in_where(Query *statement)
{
	FromExpr *from = statement->jointree;

	if (statement->commandType != CMD_UPDATE && statement->commandType != CMD_DELETE)
		return NULL;

	/* The planner turns IN and EXISTS into joins, whose left side is the original FROM. */
	if (from->quals == NULL && list_length(from->fromlist) == 1)
	{
		Node *left = linitial(from->fromlist);

		if (!is_join_for_subquery(left))
			return NULL;
		while (is_join_for_subquery(left))
			left = ((JoinExpr *) left)->larg;
		if (!IsA(left, FromExpr))
			return NULL;
		from = (FromExpr *) left;
	}
	return find_term(&from->quals);
}

void
keyed_move_first(Query *statement)
{
	Node **term = find_in_where(statement);
	Node *call;

	if (term == NULL)
		return;
	call = *term;
	*term = makeBoolConst(true, false);
	statement->jointree->quals = make_and_qual(call, statement->jointree->quals);
}

static FuncExpr *
find_only_call(Query *statement, int *column)
{
	Node **term = find_in_where(statement);
	Node *call = term != NULL ? *term : NULL;
	int count = 0;
	ListCell *cell;

	*column = 0;
	foreach (cell, statement->returningList)
		if (is_call((Node *) lfirst_node(TargetEntry, cell)->expr))
		{
			call = (Node *) lfirst_node(TargetEntry, cell)->expr;
			*column = foreach_current_index(cell) + 1;
		}

	(void) count_calls((Node *) statement, &count);
	if (count > 1)
		keyed_refuse(KEYED_CALLED_TWICE);
	if (call == NULL)
		keyed_refuse(KEYED_MISPLACED);
	return (FuncExpr *) call;
}

/* The relation that the statement names, which for a view is not the one that it writes. */
static Oid
named_target(const Query *statement)
{
	const RangeTblEntry *named = linitial_node(RangeTblEntry, statement->rtable);

	/* A view with an INSTEAD OF trigger has become a subquery, and has a second entry. */
	if (named->rtekind != RTE_RELATION)
		named = rt_fetch(statement->resultRelation, statement->rtable);
	return named->relid;
}

/* The relation that a view passes a command on to, if it is automatically updatable. */
static Oid
view_base(Relation view, CmdType command)
{
	const TriggerDesc *triggers = view->trigdesc;
	Query *query = get_view_query(view);
	int base;

	if (triggers != NULL && (command == CMD_INSERT	 ? triggers->trig_insert_instead_row
							 : command == CMD_UPDATE ? triggers->trig_update_instead_row
													 : triggers->trig_delete_instead_row))
		return InvalidOid;
	if (view_query_is_auto_updatable(query, false) != NULL)
		return InvalidOid;
	base = linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex;
	return rt_fetch(base, query->rtable)->relid;
}

/* A rule's actions are statements of their own, which a repeat would run again. */
static void
check_target(Oid relid, CmdType command)
{
	Relation relation = table_open(relid, RowExclusiveLock);
	const RuleLock *rules = relation->rd_rules;
	Oid base;

	check_stack_depth();
	for (int i = 0; rules != NULL && i < rules->numLocks; i++)
		if (rules->rules[i]->event == command && rules->rules[i]->enabled != RULE_DISABLED)
			keyed_refuse(REWRITTEN);
	base = relation->rd_rel->relkind == RELKIND_VIEW ? view_base(relation, command) : InvalidOid;
	table_close(relation, NoLock);

	if (OidIsValid(base))
		check_target(base, command);
	else if (citus_manages(relid))
		keyed_refuse("Citus manages the statement's table.");
}

static void
check_target_of(const Query *statement)
{
	if (statement->querySource != QSRC_ORIGINAL)
		keyed_refuse(REWRITTEN);
	check_target(named_target(statement), statement->commandType);
}

static void
check_returning(const Query *statement)
{
	ListCell *cell;

	foreach (cell, statement->returningList)
	{
		const TargetEntry *item = lfirst_node(TargetEntry, cell);
		Oid type = exprType((Node *) item->expr);

		if (!text_form_is_readable(type))
			keyed_refuse(psprintf("Column \"%s\" has type %s, whose values cannot be read back.",
								  item->resname, format_type_be(type)));
	}
}

static bool
survey_arguments(Node *node, void *context)
{
	Arguments *arguments = context;
	int location = exprLocation(node);

	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, SubLink) ||
		compat_depends_on_returned_row(node))
		keyed_refuse(KEYED_ARGUMENT_VARIES);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
	{
		arguments->params = lappend(arguments->params, node);
		arguments->highest_param = Max(arguments->highest_param, ((Param *) node)->paramid);
	}
	if (location >= 0)
	{
		arguments->first_location = Min(arguments->first_location, location);
		arguments->last_location = Max(arguments->last_location, location);
	}
	return expression_tree_walker(node, survey_arguments, context);
}

/* Notes what the statement uses outside its call.  The planner may have folded some of it away. */
static bool
survey_rest(Node *node, void *context)
{
	KeyedCall *call = context;

	if (node == NULL || is_call(node))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, survey_rest, context, 0);
	if (IsA(node, CurrentOfExpr))
		call->uses_cursor = true;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN &&
		((Param *) node)->paramid <= call->param_count)
		call->params[((Param *) node)->paramid - 1].seen_elsewhere = true;
	return expression_tree_walker(node, survey_rest, context);
}

static void
check_each_argument(const FuncExpr *found, KeyedCall *call)
{
	ListCell *cell;

	foreach (cell, found->args)
	{
		const Node *argument = lfirst(cell);
		int position = foreach_current_index(cell);

		if (IsA(argument, NamedArgExpr))
		{
			position = ((const NamedArgExpr *) argument)->argnumber;
			argument = (Node *) ((const NamedArgExpr *) argument)->arg;
		}

		/* The planner has put the value of a function in FROM in place of its column. */
		if (IsA(argument, Const) && exprLocation(argument) < 0)
			keyed_refuse(KEYED_ARGUMENT_VARIES);

		/* Every repeat has the same scope and key, so it cannot matter whether those count. */
		if (position < KEYED_ARG_REQUEST && IsA(argument, Param) &&
			((const Param *) argument)->paramkind == PARAM_EXTERN)
			call->params[((const Param *) argument)->paramid - 1].seen_elsewhere = false;
	}
}

static void
name_target(Oid relid, KeyedCall *call)
{
	namestrcpy(&call->target_schema, catalog_recorded_schema(relid));
	namestrcpy(&call->target_name, get_rel_name(relid));
}

KeyedCall *
keyed_describe(Query *statement)
{
	int column;
	FuncExpr *found = find_only_call(statement, &column);
	Arguments arguments = {.first_location = found->location, .last_location = found->location};
	KeyedCall *call;
	Size size;
	ListCell *cell;

	check_target_of(statement);

	/* A parse tree that was read from the catalog has no locations. */
	if (found->location < 0)
		keyed_refuse(KEYED_NO_SOURCE);
	(void) survey_arguments((Node *) found->args, &arguments);
	check_returning(statement);

	size = offsetof(KeyedCall, params) + arguments.highest_param * sizeof(ArgumentParam);
	call = palloc0(size);
	SET_VARSIZE(call, size);
	call->function = found->funcid;
	call->column = column;
	name_target(named_target(statement), call);
	call->location = found->location;
	call->lowest_location = arguments.first_location;
	call->highest_location = arguments.last_location;
	call->param_count = arguments.highest_param;
	foreach (cell, arguments.params)
	{
		const Param *param = lfirst_node(Param, cell);

		call->params[param->paramid - 1].location = Max(param->location, 0);
		call->params[param->paramid - 1].is_row = type_is_rowtype(param->paramtype);
	}
	(void) survey_rest((Node *) statement, call);
	check_each_argument(found, call);
	return call;
}
