/*
 * select.c
 *	  A caller's query or condition, which may use only some of the call's params.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "parser/parser.h"

#include "common/sql.h"
#include "exec/exec.h"

/* The one statement in some text, if it is a SELECT, or else NULL. */
static RawStmt *
parse_select(const char *text, RawParseMode mode)
{
	ErrorContextCallback context = {error_context_stack, exec_place_error,
									unconstify(char *, text)};
	List *script;

	error_context_stack = &context;
	script = raw_parser(text, mode);
	error_context_stack = context.previous;
	if (list_length(script) != 1 || !IsA(linitial_node(RawStmt, script)->stmt, SelectStmt))
		return NULL;
	return linitial(script);
}

/* Infers the types of the parameters as PREPARE does. */
static Query *
analyze(RawStmt *raw, const char *text, Jsonb *params, ParamListInfo *bound)
{
	ErrorContextCallback context = {error_context_stack, exec_place_error,
									unconstify(char *, text)};
	Oid *types = NULL;
	int count = 0;
	Query *query;

	error_context_stack = &context;
	query = compat_analyze_with_open_params(raw, text, &types, &count);
	error_context_stack = context.previous;

	if (count > (int) JB_ROOT_COUNT(params))
		exec_check_param_count(count, JB_ROOT_COUNT(params));
	for (int i = 0; i < count; i++)
		if (types[i] == InvalidOid)
			types[i] = JSONBOID; /* unused here, and any value fits that */
	*bound = exec_bind_params(types, count, params);
	return query;
}

ParamListInfo
exec_bind_select(const char *source, Jsonb *params)
{
	RawStmt *raw = parse_select(source, RAW_PARSE_DEFAULT);
	ParamListInfo bound = NULL;
	const Query *query = raw != NULL ? analyze(raw, source, params, &bound) : NULL;

	if (query == NULL || query->commandType != CMD_SELECT || query->hasModifyingCTE)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source must be one SELECT that writes nothing"),
				errhint("To load a whole table, pass 'TABLE name' or 'SELECT * FROM name'."));
	return bound;
}

/* What parses by itself has balanced parentheses and quotes, so it cannot leave ours. */
ParamListInfo
exec_bind_condition(const char *table, const char *condition, Jsonb *params)
{
	const RawStmt *alone = parse_select(condition, RAW_PARSE_PLPGSQL_EXPR);
	char *text = psprintf("SELECT FROM %s WHERE (%s\n)", table, condition);
	ParamListInfo bound;

	if (alone == NULL || list_length(((SelectStmt *) alone->stmt)->targetList) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delete_within must be one condition"),
				errhint("Pass what would follow WHERE, 'true' for the whole table, or NULL to "
						"delete nothing."));
	(void) analyze(parse_select(text, RAW_PARSE_DEFAULT), text, params, &bound);
	return bound;
}

void
exec_select(const char *source, ParamListInfo params, DestReceiver *rows)
{
	/* Without parallel workers, which would forbid much that a domain's check may do in "rows". */
	SPIPlanPtr plan = SPI_prepare_params(source, params->parserSetup, params->parserSetupArg, 0);

	(void) sql_checked_count(
		SPI_execute_plan_extended(plan, &(SPIExecuteOptions){.params = params, .dest = rows}));
}
