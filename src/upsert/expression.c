/*
 * expression.c
 *	  An index's expressions and predicate, apart from any one table or statement.
 *
 * They stay trees from the catalog to the plan.  As text, their functions would be looked
 * up again by name, on the caller's search path.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "upsert/row.h"

typedef struct Renumbering
{
	const int *numbers;
	Bitmapset *used;
	bool failed;
} Renumbering;

typedef struct Substitution
{
	Node *(*replace)(int, void *);
	void *argument;
} Substitution;

static Node *
columns_to_params(Node *node, void *context)
{
	Renumbering *renumbering = context;
	const Var *column = (Var *) node;
	Param *param;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink) ||
		(IsA(node, Var) && (column->varattno <= 0 || renumbering->numbers[column->varattno] == 0)))
	{
		renumbering->failed = true;
		return node;
	}
	if (!IsA(node, Var))
		return expression_tree_mutator(node, columns_to_params, context);

	param = makeNode(Param);
	param->paramkind = PARAM_EXEC;
	param->paramid = renumbering->numbers[column->varattno];
	param->paramtype = column->vartype;
	param->paramtypmod = column->vartypmod;
	param->paramcollid = column->varcollid;
	param->location = -1;
	renumbering->used = bms_add_member(renumbering->used, param->paramid);
	return (Node *) param;
}

bool
expression_make(Expression *expression, Node *tree, const int *numbers)
{
	Renumbering renumbering = {.numbers = numbers};

	tree = columns_to_params(tree, &renumbering);
	*expression = (Expression){.tree = tree, .columns = renumbering.used};
	return !renumbering.failed;
}

static Node *
replace_params(Node *node, void *context)
{
	const Substitution *substitution = context;

	if (node != NULL && IsA(node, Param))
		return substitution->replace(((Param *) node)->paramid, substitution->argument);
	return expression_tree_mutator(node, replace_params, context);
}

Node *
expression_substitute(Node *tree, Node *(*replace)(int, void *), void *argument)
{
	return replace_params(tree, &(Substitution){replace, argument});
}

static void
prepare(Expression *expression, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	int highest = Max(bms_prev_member(expression->columns, -1), 0);

	expression->context = CreateStandaloneExprContext();
	expression->context->ecxt_param_exec_vals = palloc0((highest + 1) * sizeof(ParamExecData));
	expression->state =
		ExecInitExpr(expression_planner(copyObject((Expr *) expression->tree)), NULL);
	MemoryContextSwitchTo(caller);
}

NullableDatum
expression_evaluate(Expression *expression, MemoryContext context, const Row *row)
{
	NullableDatum result;

	if (expression->state == NULL)
		prepare(expression, context);
	foreach_column (number, expression->columns)
	{
		const NullableDatum *value = row_value(row, number);

		expression->context->ecxt_param_exec_vals[number] =
			(ParamExecData){.value = value->value, .isnull = value->isnull};
	}
	result.value = ExecEvalExpr(expression->state, expression->context, &result.isnull);
	return result;
}

NullableDatum
expression_constant(Node *tree)
{
	EState *executor = CreateExecutorState();
	NullableDatum result;
	int16 length;
	bool by_value;

	result.value = ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *) tree, executor),
											 GetPerTupleExprContext(executor), &result.isnull);
	get_typlenbyval(exprType(tree), &length, &by_value);
	if (!result.isnull)
		result.value = datumCopy(result.value, by_value, length);
	FreeExecutorState(executor);
	return result;
}
