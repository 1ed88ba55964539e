/*
 * run.c
 *	  Running a caller's statement or script with JSON parameters.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "common/sql.h"
#include "exec/exec.h"
#include "exec/prepared.h"

Jsonb *
exec_arg_params(FunctionCallInfo fcinfo, int n)
{
	Jsonb *params = arg_jsonb(fcinfo, n);

	if (params == NULL)
	{
		JsonbValue empty = {.type = jbvArray};

		return JsonbValueToJsonb(&empty);
	}
	if (!JB_ROOT_IS_ARRAY(params) || JB_ROOT_IS_SCALAR(params))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("params must be a JSON array"),
				errhint("Pass one element for each of $1, $2 and so on, as in '[100, \"a\"]'."));
	return params;
}

void
exec_place_error(void *source)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery((const char *) source);
	}
}

static void
name_parameter(void *number)
{
	errcontext("parameter $%d", *(int *) number);
}

static void
check_runnable(const Node *statement)
{
	if (IsA(statement, TransactionStmt))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("statement must not control the transaction"),
				errhint("Leave out BEGIN, COMMIT and savepoints: the whole call is atomic."));
	if (IsA(statement, CopyStmt) && ((const CopyStmt *) statement)->filename == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("statement must not copy to or from the client"),
				errhint("Run COPY between idempotency.claim and idempotency.complete."));
}

/* Refuses a script as a whole, before any of it has run. */
static List *
parse_script(const char *source, int param_count)
{
	List *script = raw_parser(source, RAW_PARSE_DEFAULT);
	ListCell *cell;

	if (script == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("statement must not be empty"), errhint("Pass the SQL to run."));
	if (list_length(script) > 1 && param_count > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("params cannot be used with several statements"),
				errhint("Join the statements with WITH, or call a function that runs them."));
	foreach (cell, script)
		check_runnable(lfirst_node(RawStmt, cell)->stmt);
	return script;
}

/* Each statement is analyzed only when those before it have run. */
static uint64
run_script(const char *source, const List *script, DestReceiver *rows)
{
	uint64 count = 0;
	ListCell *cell;

	foreach (cell, script)
	{
		const RawStmt *raw = lfirst_node(RawStmt, cell);
		const char *start = source + raw->stmt_location;
		char *one = raw->stmt_len > 0 ? pnstrdup(start, raw->stmt_len) : pstrdup(start);
		SPIExecuteOptions options = {.dest = raw == llast(script) ? rows : None_Receiver};

		CHECK_FOR_INTERRUPTS();
		count = sql_checked_count(SPI_execute_extended(one, &options));
		pfree(one);
	}
	return count;
}

void
exec_check_param_count(int needed, int given)
{
	if (needed != given)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of params for statement"),
				errdetail("It takes %d, and params has %d.", needed, given),
				errhint("Pass one array element for each of $1, $2 and so on."));
}

ParamListInfo
exec_bind_params(const Oid *types, int count, Jsonb *params)
{
	int number = 0;
	ErrorContextCallback context = {error_context_stack, name_parameter, &number};
	ParamListInfo bound = makeParamList(count);

	error_context_stack = &context;
	for (int i = 0; i < count; i++)
	{
		ParamExternData *param = &bound->params[i];

		number = i + 1;
		param->ptype = types[i];
		param->pflags = PARAM_FLAG_CONST;
		param->value =
			json_to_datum(json_converter_make(param->ptype, -1),
						  getIthJsonbValueFromContainer(&params->root, i), &param->isnull);
	}
	error_context_stack = context.previous;
	return bound;
}

static uint64
run_prepared(Prepared *prepared, Jsonb *params, DestReceiver *rows)
{
	volatile uint64 count = 0;

	PG_TRY();
	{
		SPIExecuteOptions options = {.dest = rows};

		exec_check_param_count(prepared->param_count, JB_ROOT_COUNT(params));
		if (prepared->param_count > 0)
			options.params = exec_bind_params(prepared->param_types, prepared->param_count, params);
		count = sql_checked_count(SPI_execute_plan_extended(prepared->plan, &options));
	}
	PG_FINALLY();
	{
		prepared_return(prepared);
	}
	PG_END_TRY();
	return count;
}

static uint64
run_uncached(const text *statement, Jsonb *params, DestReceiver *rows)
{
	char *source = text_to_cstring(statement);
	int param_count = JB_ROOT_COUNT(params);
	ErrorContextCallback context = {error_context_stack, exec_place_error, source};
	Prepared *prepared = NULL;
	List *script;

	error_context_stack = &context;
	script = parse_script(source, param_count);
	if (list_length(script) == 1)
		prepared = prepared_make(source, linitial_node(RawStmt, script), param_count);
	error_context_stack = context.previous;

	if (prepared == NULL)
		return run_script(source, script, rows);
	return run_prepared(prepared, params, rows);
}

uint64
exec_run(const text *statement, Jsonb *params, DestReceiver *rows)
{
	Prepared *prepared;
	uint64 count;

	if (SPI_connect() != SPI_OK_CONNECT)
		elog(ERROR, "SPI_connect failed");
	prepared = prepared_borrow(statement);
	if (prepared != NULL)
		count = run_prepared(prepared, params, rows);
	else
		count = run_uncached(statement, params, rows);
	if (SPI_finish() != SPI_OK_FINISH)
		elog(ERROR, "SPI_finish failed");
	return count;
}
