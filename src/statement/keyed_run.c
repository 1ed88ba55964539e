/*
 * keyed_run.c
 *	  Running a keyed statement once, and replaying it after that.
 *
 * The executor starts as for any statement, which checks the privileges.  Then next_row takes
 * the place of the function that the plan's top node gets its rows from.  Its first call claims
 * the key.  After that it either runs the node and records each row, or returns the stored rows
 * and never runs the node, which is what fires triggers, locks rows and draws defaults.
 *
 * So whoever asked for the rows, and other extensions' hooks, see an ordinary statement.
 * The key is finished when the executor has finished, after AFTER triggers and writing WITHs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "keys/keys.h"
#include "statement/keyed.h"
#include "statement/keyed_rows.h"
#include "statement/row_count.h"

/* One execution of a keyed statement.  It lives in the executor's memory. */
typedef struct Run
{
	QueryDesc *query;
	EState *estate;
	KeyedCall *call;
	const List *arguments;
	ExecProcNodeMtd run_node; /* what next_row has replaced */

	KeyId id;
	int64 expected_rows;
	RowShape shape;

	/* One of these is set once the key has been claimed or found. */
	Recording *recording;
	Replay *replay;
	TupleTableSlot *replayed_row;
	int64 replayed_count;

	dlist_node in_runs;
	MemoryContextCallback on_free;
} Run;

/* There are several when a trigger or a function of one keyed statement runs another. */
static dlist_head runs = DLIST_STATIC_INIT(runs);

static ExecutorStart_hook_type next_start;
static ExecutorFinish_hook_type next_finish;

static Run *
find_run(const EState *estate)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &runs)
	{
		Run *run = dlist_container(Run, in_runs, iterator.cur);

		if (run->estate == estate)
			return run;
	}
	return NULL;
}

static void
forget_run(void *run)
{
	dlist_delete(&((Run *) run)->in_runs);
}

/* Another server's commit is not atomic with the key's. */
static void
refuse_foreign_tables(const List *targets)
{
	ListCell *cell;

	foreach (cell, targets)
		if (lfirst_node(ResultRelInfo, cell)->ri_FdwRoutine != NULL)
			keyed_refuse("The statement writes to a foreign table.");
}

/* Most arguments are constants, which are not worth compiling. */
static NullableDatum
evaluate(Expr *argument, ExprContext *context)
{
	NullableDatum result;

	if (IsA(argument, Const))
		return column_unless(((Const *) argument)->constisnull, ((Const *) argument)->constvalue);
	result.value =
		ExecEvalExprSwitchContext(ExecInitExprWithParams(argument, context->ecxt_param_list_info),
								  context, &result.isnull);
	return result;
}

/* Evaluates the arguments, and checks them as those of any function on keys. */
static KeyCall
read_arguments(Run *run)
{
	LOCAL_FCINFO(fcinfo, KEYED_ARG_COUNT);
	ExprContext *context = CreateExprContext(run->estate);
	KeyCall call = {.origin = ORIGIN_KEYED};

	fcinfo->nargs = (short) Min(list_length(run->arguments), KEYED_ARG_COUNT);
	for (int i = 0; i < fcinfo->nargs; i++)
		fcinfo->args[i] = evaluate(list_nth(run->arguments, i), context);

	call.id = key_arg_id(fcinfo);
	call.wait = key_arg_wait(fcinfo, KEYED_ARG_WAIT);
	key_arg_policy(fcinfo, KEYED_ARG_TTL, &call);
	call.request = arg_jsonb(fcinfo, KEYED_ARG_REQUEST);
	call.digest = keyed_digest(run->call, call.request, run->query->params);
	if (call.request == NULL && call.keeps_request)
		call.request = keyed_request_to_keep(run->call, run->query);
	run->expected_rows = row_count_arg(fcinfo, KEYED_ARG_EXPECT_ROWS);
	return call;
}

static void
claim_or_replay(Run *run, PlanState *node)
{
	KeyCall call = read_arguments(run);
	Outcome stored;
	ClaimAnswer answer = claim_begin(&call, &stored);

	if (citus_keys_are_distributed())
		keyed_refuse("Citus distributes the keys.");
	run->id = call.id;
	run->shape = (RowShape){&run->id, ExecGetResultType(node), run->call->column};
	if (answer == CLAIM_GRANTED)
	{
		refuse_foreign_tables(run->estate->es_opened_result_relations);
		run->recording = recording_begin(&run->shape);
		return;
	}

	/* ExecutorFinish would run the writing WITHs that are on this list. */
	run->estate->es_auxmodifytables = NIL;
	run->replay = replay_begin(&run->shape, stored_jsonb(stored.result));
	run->replayed_row = ExecInitExtraTupleSlot(run->estate, run->shape.columns, &TTSOpsVirtual);
}

/* es_processed is the command tag's count.  A caller may stop before the last row. */
static TupleTableSlot *
next_stored_row(Run *run, PlanState *node)
{
	int64 row_count = replay_row_count(run->replay);
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	if (!run->query->plannedstmt->hasReturning)
		run->estate->es_processed = row_count;
	if (!run->query->plannedstmt->hasReturning || run->replayed_count == row_count)
		return NULL;

	ResetExprContext(node->ps_ExprContext);
	caller = MemoryContextSwitchTo(node->ps_ExprContext->ecxt_per_tuple_memory);
	replay_row(run->replay, run->replayed_count++, run->replayed_row);
	MemoryContextSwitchTo(caller);
	run->estate->es_processed++;
	return run->replayed_row;
}

static TupleTableSlot *
next_row(PlanState *node)
{
	Run *run = find_run(node->state);
	TupleTableSlot *row;

	if (run->recording == NULL && run->replay == NULL)
		claim_or_replay(run, node);
	if (run->replay != NULL)
		return next_stored_row(run, node);

	row = run->run_node(node);
	if (!TupIsNull(row))
		recording_add(run->recording, row, node->ps_ExprContext->ecxt_per_tuple_memory);
	return row;
}

static void
take_over(QueryDesc *query, KeyedCall *call, const List *arguments)
{
	EState *estate = query->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Run *run = palloc0(sizeof(Run));

	if (!IsA(query->planstate, ModifyTableState))
		keyed_refuse(KEYED_OTHER_PLANNER);
	if (!compat_may_execute(call->function, GetUserId()))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(call->function));

	/* The plan was made before our hook was there.  It may be cached, so it is left as it is. */
	if (!call->text_is_read)
	{
		call = (KeyedCall *) DatumGetPointer(datumCopy(PointerGetDatum(call), false, -1));
		keyed_read_text(call, query->plannedstmt, query->sourceText);
	}

	run->query = query;
	run->estate = estate;
	run->call = call;
	run->arguments = arguments;
	run->run_node = query->planstate->ExecProcNodeReal;
	ExecSetExecProcNode(query->planstate, next_row);

	run->on_free = (MemoryContextCallback){.func = forget_run, .arg = run};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &run->on_free);
	dlist_push_head(&runs, &run->in_runs);
	MemoryContextSwitchTo(caller);
}

static pg_noinline void
start_if_keyed(QueryDesc *query, int flags)
{
	const List *arguments;
	KeyedCall *call = keyed_call_of(query->plannedstmt->subplans, &arguments);

	if (call == NULL || (flags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		next_start(query, flags);
		return;
	}

	/*
	 * A read-only transaction may replay, but the executor would refuse to start a write in it,
	 * except for EXPLAIN.  The plan cannot come to run, because claiming a key raises 25006.
	 */
	if (XactReadOnly)
	{
		next_start(query, flags | EXEC_FLAG_EXPLAIN_ONLY);
		query->estate->es_top_eflags = flags | EXEC_FLAG_SKIP_TRIGGERS;
	}
	else
		next_start(query, flags);
	take_over(query, call, arguments);
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (query->plannedstmt->subplans == NIL)
		next_start(query, flags);
	else
		start_if_keyed(query, flags);
}

static pg_noinline void
finish_if_keyed(QueryDesc *query)
{
	EState *estate = query->estate;
	Run *run = find_run(estate);
	int64 row_count = (int64) estate->es_processed;
	Outcome outcome = {0};
	MemoryContext caller;

	if (run == NULL || run->replay != NULL)
	{
		next_finish(query);
		return;
	}
	if (run->recording == NULL)
		elog(ERROR, "a keyed statement was finished without being run");

	row_count_check(&run->id, row_count, run->expected_rows);
	next_finish(query);

	/* Only now is it known which partitions the rows went to. */
	refuse_foreign_tables(estate->es_tuple_routing_result_relations);
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	outcome.result = (Stored *) recording_end(run->recording, row_count);
	claim_finish(&run->id, &outcome);
	MemoryContextSwitchTo(caller);
}

static void
finish_executor(QueryDesc *query)
{
	if (dlist_is_empty(&runs))
		next_finish(query);
	else
		finish_if_keyed(query);
}

void
keyed_run_init(void)
{
	next_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	next_finish = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorStart_hook = start_executor;
	ExecutorFinish_hook = finish_executor;
}
