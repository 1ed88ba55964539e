/*
 * query_plans.c
 *	  Parsing a query's SQL, and keeping the result for the next call.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parse_expr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "upsert/query_internal.h"

#define MAX_PLANS 256

/* What the parser must know of a statement, also when the server analyzes it again. */
typedef struct ParserInput
{
	const Layout *layout;
	char *alias;
	List *param_types;
	List *trees;
	ParseState *parser;
} ParserInput;

/* What decides a statement's SQL. */
typedef struct Signature
{
	QueryKind kind;
	bool many;
	Oid index;
	Oid index_within;
	List *sets; /* every Bitmapset of its QueryForm */
} Signature;

typedef struct KeptPlan
{
	dlist_node recent;
	dlist_node sibling;
	Layout *layout;
	Signature signature;
	CachedPlanSource *source;
} KeptPlan;

/* Most recently used first. */
static dlist_head kept_plans = DLIST_STATIC_INIT(kept_plans);
static int kept_count = 0;

/* Through the parser, so that the caller needs the right to read the column. */
static Node *
parse_column(int number, void *argument)
{
	const ParserInput *input = argument;
	ColumnRef *column = makeNode(ColumnRef);

	column->fields = list_make2(makeString(pstrdup(input->alias)),
								makeString(pstrdup(input->layout->columns[number - 1].name)));
	column->location = -1;
	return transformExpr(input->parser, (Node *) column, input->parser->p_expr_kind);
}

static Node *
parse_param(ParseState *parser, ParamRef *reference)
{
	ParserInput input = *(ParserInput *) parser->p_ref_hook_state;
	int beyond = reference->number - 1 - list_length(input.param_types);
	Param *param;

	if (reference->number < 1 || beyond >= list_length(input.trees))
		return NULL;
	input.parser = parser;
	if (beyond >= 0)
		return expression_substitute(list_nth(input.trees, beyond), parse_column, &input);

	param = makeNode(Param);
	param->paramkind = PARAM_EXTERN;
	param->paramid = reference->number;
	param->paramtype = list_nth_oid(input.param_types, reference->number - 1);
	param->paramtypmod = -1;
	param->paramcollid = get_typcollation(param->paramtype);
	param->location = reference->location;
	return (Node *) param;
}

static void
set_parser_up(ParseState *parser, void *input)
{
	parser->p_paramref_hook = parse_param;
	parser->p_ref_hook_state = input;
}

static ParserInput *
keep_parser_input(const Target *target, const QueryRun *run, const List *trees,
				  MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	ParserInput *input = palloc0(sizeof(ParserInput));

	input->layout = target->layout;
	input->alias = pstrdup(query_alias(target, run->form));
	input->trees = list_copy(trees);
	for (int i = 0; i < run->params->numParams; i++)
		input->param_types = lappend_oid(input->param_types, run->params->params[i].ptype);
	MemoryContextSwitchTo(caller);
	return input;
}

/*
 * A plan for any values would lock every partition, and could not know how large each
 * heir has grown.  An insert finds its partitions as it runs.
 */
static int
planning_options(const Target *target, const RowQuery *query)
{
	return target->table->rd_rel->relhassubclass && !query_is_insert(query) ? CURSOR_OPT_CUSTOM_PLAN
																			: 0;
}

static CachedPlanSource *
parse(const Target *target, const QueryRun *run)
{
	MemoryContext call = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(call, "idempotency SQL", ALLOCSET_DEFAULT_SIZES);
	ErrorContextCallback context = {error_context_stack, query_name_statement, NULL};
	List *trees = NIL;
	CachedPlanSource *source;
	ParserInput *input;
	RawStmt *raw;

	MemoryContextSwitchTo(scratch);
	context.arg = query_text(target, run->form, run->params->numParams, &trees);
	error_context_stack = &context;
	raw = linitial_node(RawStmt, pg_parse_query(context.arg));
	source = CreateCachedPlan(raw, context.arg, CreateCommandTag(raw->stmt));
	input = keep_parser_input(target, run, trees, source->context);
	CompleteCachedPlan(source,
					   compat_analyze_and_rewrite(raw, context.arg, set_parser_up, input,
												  run->given_rows),
					   NULL, NULL, 0, set_parser_up, input,
					   planning_options(target, &run->form->query), false);
	error_context_stack = context.previous;

	CachedPlanSetParentContext(source, call);
	MemoryContextSwitchTo(call);
	MemoryContextDelete(scratch);
	return source;
}

static void
drop_plan(KeptPlan *kept)
{
	dlist_delete(&kept->recent);
	dlist_delete(&kept->sibling);
	kept_count--;
	DropCachedPlan(kept->source);
}

/* Runs when a layout's memory is freed. */
static void
drop_plans(void *argument)
{
	Layout *layout = argument;

	while (!dlist_is_empty(&layout->plans))
		drop_plan(dlist_head_element(KeptPlan, sibling, &layout->plans));
}

/*
 * Drops the least recently used plan that cannot be running.  This call is between two
 * statements, but an outer call that a trigger made this one from is inside one.
 */
static void
make_room(const Target *target)
{
	dlist_iter each;

	if (kept_count < MAX_PLANS)
		return;
	dlist_reverse_foreach (each, &kept_plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, recent, each.cur);

		if (kept->layout->users == (kept->layout == target->layout ? 1 : 0))
		{
			drop_plan(kept);
			return;
		}
	}
}

static void
keep_plan(const Target *target, const Signature *signature, CachedPlanSource *source)
{
	Layout *layout = target->layout;
	MemoryContext call = MemoryContextSwitchTo(source->context);
	KeptPlan *kept = palloc(sizeof(KeptPlan));
	ListCell *cell;

	*kept = (KeptPlan){.layout = layout, .signature = *signature, .source = source};
	kept->signature.sets = NIL;
	foreach (cell, signature->sets)
		kept->signature.sets = lappend(kept->signature.sets, bms_copy(lfirst(cell)));
	MemoryContextSwitchTo(call);

	make_room(target);
	if (layout->drop_plans.func == NULL)
	{
		layout->drop_plans = (MemoryContextCallback){drop_plans, layout};
		MemoryContextRegisterResetCallback(layout->context, &layout->drop_plans);
	}
	SaveCachedPlan(source);
	dlist_push_head(&kept_plans, &kept->recent);
	dlist_push_head(&layout->plans, &kept->sibling);
	kept_count++;
}

static Signature
signature_of(const QueryForm *form)
{
	const RowQuery *query = &form->query;
	const Comparer *within = query->within != NULL ? query->within->values->identifier : NULL;
	List *sets = list_make5(unconstify(Bitmapset *, query->written),
							unconstify(Bitmapset *, query->returned), query->identifier->columns,
							form->null_parts, form->null_parts_within);

	sets = lappend(sets, within != NULL ? within->columns : NULL);
	sets = lappend(sets, unconstify(Bitmapset *, query->lowered));
	sets = lappend(sets, unconstify(Bitmapset *, query->raised));
	sets = lappend(lappend(sets, form->bounds.fixed), form->bounds.between);
	return (Signature){query->kind, form->many, query->identifier->index,
					   within != NULL ? within->index : InvalidOid, sets};
}

static bool
is_same_statement(const Signature *a, const Signature *b)
{
	bool same = a->kind == b->kind && a->many == b->many && a->index == b->index &&
				a->index_within == b->index_within;

	for (int i = 0; same && i < list_length(a->sets); i++)
		same = bms_equal(list_nth(a->sets, i), list_nth(b->sets, i));
	return same;
}

CachedPlanSource *
query_prepare(const Target *target, const QueryRun *run)
{
	const Selection *within = run->form->query.within;
	CachedPlanSource *source;
	Signature wanted;
	dlist_iter each;

	/* A caller's own SQL may mean something else the next time. */
	if (within != NULL && within->condition != NULL)
		return parse(target, run);

	wanted = signature_of(run->form);
	dlist_foreach (each, &target->layout->plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, sibling, each.cur);

		if (is_same_statement(&kept->signature, &wanted))
		{
			dlist_move_head(&kept_plans, &kept->recent);
			list_free(wanted.sets);
			return kept->source;
		}
	}
	source = parse(target, run);
	keep_plan(target, &wanted, source);
	return source;
}

void
query_release(CachedPlanSource *source)
{
	if (!source->is_saved)
		DropCachedPlan(source);
}
