/*
 * keyed_subplan.c
 *	  Carrying the call of keyed from the planner to the executor.
 *
 * A plan has no field for extensions.  So the call goes in a custom scan, among the subplans,
 * where it stays when the plan is cached or copied.  No node refers to it, so it is never run,
 * and EXPLAIN does not show it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/subselect.h"

#include "statement/keyed.h"

static void
begin_nothing(CustomScanState *node, EState *estate, int flags)
{
}

static TupleTableSlot *
return_nothing(CustomScanState *node)
{
	return NULL;
}

static void
do_nothing(CustomScanState *node)
{
}

static Node *
create_state(CustomScan *scan)
{
	static const CustomExecMethods methods = {.CustomName = "idempotency.keyed",
											  .BeginCustomScan = begin_nothing,
											  .ExecCustomScan = return_nothing,
											  .EndCustomScan = do_nothing,
											  .ReScanCustomScan = do_nothing};
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {"idempotency.keyed", create_state};

void
keyed_subplan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
}

/* A subplan needs the planner's state for a subquery, so this plans "(SELECT true)". */
static ListCell *
make_room(PlannerInfo *root)
{
	Query *select = makeNode(Query);
	SubLink *link = makeNode(SubLink);

	select->commandType = CMD_SELECT;
	select->jointree = makeFromExpr(NIL, NULL);
	select->targetList =
		list_make1(makeTargetEntry((Expr *) makeBoolConst(true, false), 1, NULL, false));
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) select;
	link->location = -1;
	(void) SS_process_sublinks(root, (Node *) link, false);

	/* That also made it an InitPlan, which the statement's top node would refer to. */
	root->init_plans = list_delete_last(root->init_plans);
	return list_last_cell(root->glob->subplans);
}

void
keyed_add_subplan(PlannerInfo *root, KeyedCall *call, List *arguments)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = &scan_methods;
	scan->custom_exprs = arguments;
	scan->custom_private =
		list_make1(makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(call), false, false));
	lfirst(make_room(root)) = scan;
}

KeyedCall *
keyed_call_of(const List *subplans, const List **arguments)
{
	ListCell *cell;

	foreach (cell, subplans)
	{
		const CustomScan *scan = lfirst(cell);

		if (scan == NULL || !IsA(scan, CustomScan) || scan->methods != &scan_methods)
			continue;
		if (arguments != NULL)
			*arguments = scan->custom_exprs;
		return (KeyedCall *) DatumGetPointer(
			linitial_node(Const, scan->custom_private)->constvalue);
	}
	return NULL;
}
