/*
 * keyed_plan.c
 *	  Taking the call of keyed out of a statement, and leaving it in the plan.
 *
 * The work is done by keyed's support function, which the planner calls when it simplifies
 * the call.  That loads the library, so it works in a session's first statement too.
 *
 * The planner does not simplify a call that it can prove to be needless, as in "false AND
 * keyed(...)", and the statement would then run unprotected.  So once the library is loaded,
 * a hook looks for the call first, and puts it where the planner must meet it.
 *
 * A plan has no field for extensions.  The call goes in a subplan that no node refers to, so
 * the server copies it, tracks what it depends on and prepares its expressions as usual.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/planner.h"
#include "optimizer/subselect.h"
#include "parser/analyze.h"

#include "common/call.h"
#include "statement/keyed.h"

/* Marks the bytea constant that holds a KeyedCall.  SQL cannot give a bytea a type modifier. */
#define CALL_TYPMOD 0x4B455944

static post_parse_analyze_hook_type next_after_analysis;
static planner_hook_type next_planner;

KeyedCall *
keyed_call_of(const List *subplans, int *position)
{
	ListCell *cell;

	foreach (cell, subplans)
	{
		const Plan *plan = lfirst(cell);
		const Const *first;

		if (plan == NULL || !IsA(plan, Result) || plan->targetlist == NIL)
			continue;
		first = (const Const *) linitial_node(TargetEntry, plan->targetlist)->expr;
		if (IsA(first, Const) && first->consttype == BYTEAOID && first->consttypmod == CALL_TYPMOD)
		{
			*position = foreach_current_index(cell);
			return (KeyedCall *) DatumGetPointer(first->constvalue);
		}
	}
	return NULL;
}

static bool
is_null_constant(const Node *node)
{
	return IsA(node, Const) && ((const Const *) node)->constisnull;
}

/* Plans "SELECT call, arguments" as a subquery of the statement. */
static void
add_subplan(PlannerInfo *root, KeyedCall *call, const List *arguments)
{
	Query *select = makeNode(Query);
	SubLink *link = makeNode(SubLink);
	List *columns =
		lcons(makeConst(BYTEAOID, CALL_TYPMOD, InvalidOid, -1, PointerGetDatum(call), false, false),
			  list_copy(arguments));
	ListCell *cell;

	/* Most arguments are left to their defaults, and each column costs time in every run. */
	while (is_null_constant(llast(columns)))
		columns = list_delete_last(columns);

	select->commandType = CMD_SELECT;
	select->jointree = makeFromExpr(NIL, NULL);
	foreach (cell, columns)
		select->targetList =
			lappend(select->targetList,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) select;
	link->location = -1;
	(void) SS_process_sublinks(root, (Node *) link, false);

	/* That also made it an InitPlan, but keyed_run.c runs it and no node needs its value. */
	root->init_plans = list_delete_last(root->init_plans);
}

SQL_ENTRY_POINT(idempotency_keyed_support);

Datum
idempotency_keyed_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	PlannerInfo *root;
	int position;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);

	/* A default, a constraint or an index has no statement, and a subquery has a parent. */
	root = request->root;
	if (root == NULL || root->parse == NULL || root->parent_root != NULL)
		keyed_refuse(KEYED_MISPLACED);
	if (keyed_call_of(root->glob->subplans, &position) != NULL)
		keyed_refuse(KEYED_CALLED_TWICE);
	add_subplan(root, keyed_describe(root->parse), request->fcall->args);
	PG_RETURN_POINTER(makeBoolConst(true, false));
}

SQL_ENTRY_POINT(idempotency_keyed);

/* Reached only if the planner did not take the call out, so that such a case fails safely. */
Datum
idempotency_keyed(PG_FUNCTION_ARGS)
{
	keyed_refuse(KEYED_MISPLACED);
	PG_RETURN_NULL();
}

/* Whether a text has the word "keyed", with this case of its rarest letter. */
static bool
has_word(const char *start, const char *end, char y)
{
	for (const char *next = start; (next = memchr(next, y, end - next)) != NULL; next++)
		if (next - start >= 2 && pg_strncasecmp(next - 2, "keyed", strlen("keyed")) == 0)
			return true;
	return false;
}

/* Spares nearly every statement a walk over its tree, which costs far more than this. */
static bool
may_name_keyed(const Query *statement, const char *source)
{
	const char *start;
	size_t length;

	if (source == NULL || statement->stmt_location < 0)
		return true;
	start = source + statement->stmt_location;
	length = statement->stmt_len > 0 ? statement->stmt_len : strlen(start);

	/* U&"..." can spell a name with escapes. */
	return has_word(start, start + length, 'y') || has_word(start, start + length, 'Y') ||
		   memchr(start, '&', length) != NULL;
}

/* A rule can replace a statement with NOTIFY, and the planner would then see nothing of it. */
static void
after_analysis(ParseState *parser, Query *statement, JumbleState *jumble)
{
	if (statement->resultRelation > 0 && may_name_keyed(statement, parser->p_sourcetext) &&
		keyed_is_called(statement))
		keyed_check_target(statement);
	if (next_after_analysis != NULL)
		next_after_analysis(parser, statement, jumble);
}

static PlannedStmt *
plan_statement(Query *statement, const char *source, int options, ParamListInfo params)
{
	PlannedStmt *plan;
	KeyedCall *call;
	int position;

	if (!may_name_keyed(statement, source) || !keyed_is_called(statement))
		return next_planner(statement, source, options, params);

	(void) keyed_describe(statement);
	keyed_move_first(statement);
	plan = next_planner(statement, source, options, params);
	call = keyed_call_of(plan->subplans, &position);
	if (call == NULL)
		keyed_refuse(KEYED_OTHER_PLANNER);

	/* The support function is not given the text.  Reading it here spares every run that work. */
	if (source != NULL)
		keyed_read_text(call, plan, source);
	return plan;
}

void
keyed_plan_init(void)
{
	next_after_analysis = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_statement;
}
