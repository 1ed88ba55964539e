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
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "utils/plancache.h"

#include "common/call.h"
#include "statement/keyed.h"

static post_parse_analyze_hook_type next_after_analysis;
static planner_hook_type next_planner;

SQL_ENTRY_POINT(idempotency_keyed_support);

Datum
idempotency_keyed_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	PlannerInfo *root;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);

	/* A default, a constraint or an index has no statement, and a subquery has a parent. */
	root = request->root;
	if (root == NULL || root->parse == NULL || root->parent_root != NULL)
		keyed_refuse(KEYED_MISPLACED);
	if (keyed_call_of(root->glob->subplans, NULL) != NULL)
		keyed_refuse(KEYED_CALLED_TWICE);
	keyed_add_subplan(root, keyed_describe(root->parse), request->fcall->args);
	PG_RETURN_POINTER(makeBoolConst(true, false));
}

SQL_ENTRY_POINT(idempotency_keyed);

/* Reached only if the planner did not take the call out, so that such a case fails safely. */
Datum
idempotency_keyed(PG_FUNCTION_ARGS)
{
	keyed_refuse(KEYED_MISPLACED);
}

/* Whether a text has "keyed".  It looks first for the y, the rarest letter, as "y" or as "Y". */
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

/* The rewriter can drop the call, or replace the statement with NOTIFY, before the planner looks.
 */
static void
after_analysis(ParseState *parser, Query *statement, JumbleState *jumble)
{
	if (statement->resultRelation > 0 && may_name_keyed(statement, parser->p_sourcetext) &&
		keyed_is_called(statement))
		(void) keyed_describe(statement);
	if (next_after_analysis != NULL)
		next_after_analysis(parser, statement, jumble);
}

static PlannedStmt *
plan_statement(Query *statement, const char *source, int options, ParamListInfo params)
{
	const KeyedCall *as_written;
	PlannedStmt *plan;
	KeyedCall *call;

	if (!may_name_keyed(statement, source) || !keyed_is_called(statement))
		return next_planner(statement, source, options, params);

	as_written = keyed_describe(statement);
	keyed_move_first(statement);
	plan = next_planner(statement, source, options, params);
	call = keyed_call_of(plan->subplans, NULL);
	if (call == NULL)
		keyed_refuse(KEYED_OTHER_PLANNER);

	/* By the time that the support function looked, the planner had folded parameters away. */
	for (int i = 0; i < Min(call->param_count, as_written->param_count); i++)
		call->params[i].seen_elsewhere = as_written->params[i].seen_elsewhere;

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
	keyed_subplan_init();

	/* A plan from before the hooks may have lost its call unseen. */
	ResetPlanCache();
}
