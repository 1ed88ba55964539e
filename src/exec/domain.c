/*
 * domain.c
 *	  Checking a value against a domain, as a cast to it would.
 *
 * The server's domain_check refuses a domain over a type with no binary input, such as isbn.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "exec/json_input.h"

DomainCheck *
domain_check_make(Oid domain, Oid base)
{
	DomainCheck *check = palloc0(sizeof(DomainCheck));
	CoerceToDomain *cast = makeNode(CoerceToDomain);
	Param *value = makeNode(Param);

	value->paramkind = PARAM_EXEC;
	value->paramtype = base;
	value->paramtypmod = cast->resulttypmod = -1;
	value->paramcollid = cast->resultcollid = get_typcollation(domain);
	cast->arg = (Expr *) value;
	cast->resulttype = domain;

	check->state = ExecInitExpr((Expr *) cast, NULL);
	check->context = CreateStandaloneExprContext();
	check->context->ecxt_param_exec_vals = &check->value;
	return check;
}

void
domain_check_run(DomainCheck *check, Datum value, bool isnull)
{
	check->value = (ParamExecData){.value = value, .isnull = isnull};
	(void) ExecEvalExprSwitchContext(check->state, check->context, &isnull);
	ReScanExprContext(check->context);
}
