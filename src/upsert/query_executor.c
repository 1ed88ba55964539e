/*
 * query_executor.c
 *	  Taking one statement on a target through the planner and the executor.
 *
 * SPI would do that, but not the three things that an upsert needs here: to check
 * that the statement's table is still the target before it runs, to tell a
 * conflict from a row that a trigger took away, and to leave a DELETE's AFTER
 * triggers until other statements have run.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "upsert/query.h"

typedef struct RowReceiver
{
	DestReceiver receiver;
	const Target *target;
	const QueryRun *run;
	MemoryContext context; /* for the Rows */
} RowReceiver;

static void
name_statement(void *text)
{
	if (geterrposition() > 0)
		exec_place_error(text);
	else
		errcontext("SQL statement \"%s\"", (const char *) text);
}

CachedPlanSource *
query_prepare(const Target *target, const RowQuery *query, int count, Oid *types,
			  QueryEnvironment *given_rows)
{
	MemoryContext call = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(call, "idempotency SQL", ALLOCSET_DEFAULT_SIZES);
	ErrorContextCallback context = {error_context_stack, name_statement, NULL};
	CachedPlanSource *source;
	RawStmt *raw;

	MemoryContextSwitchTo(scratch);
	context.arg = query_text(target, query, given_rows != NULL);
	error_context_stack = &context;
	raw = linitial_node(RawStmt, pg_parse_query(context.arg));
	source = CreateCachedPlan(raw, context.arg, CreateCommandTag(raw->stmt));
	CompleteCachedPlan(source,
					   compat_analyze_and_rewrite(raw, context.arg, types, count, given_rows), NULL,
					   types, count, NULL, NULL, 0, false);
	error_context_stack = context.previous;

	CachedPlanSetParentContext(source, call);
	MemoryContextSwitchTo(call);
	MemoryContextDelete(scratch);
	return source;
}

/* Our statements find the table by name, and no lock keeps its schema from being renamed. */
static void
report_other_table(const Target *target)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("table \"%s\" or its schema was renamed during the call", target_name(target)),
			errdetail("The names in %s now mean something else.", target->layout->sql_name),
			errhint("Retry the transaction."));
}

/* Rows are read by the target's column types, so a statement must return no others. */
static void
check_shape(DestReceiver *receiver, int operation, TupleDesc shape)
{
	const RowReceiver *rows = (RowReceiver *) receiver;
	int next = query_is_read(rows->run->query) ? 1 : 0;

	foreach_column (number, rows->run->query->returned)
		if (next >= shape->natts ||
			TupleDescAttr(shape, next++)->atttypid != target_column(rows->target, number)->type)
			report_other_table(rows->target);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	const RowReceiver *rows = (RowReceiver *) receiver;
	const QueryRun *run = rows->run;
	TupleDesc shape = slot->tts_tupleDescriptor;
	Datum *values = palloc(shape->natts * sizeof(Datum));
	bool *nulls = palloc(shape->natts * sizeof(bool));
	MemoryContext executor = MemoryContextSwitchTo(rows->context);
	Row *row = row_make((Place){"stored row", 0}, run->query->returned);
	int skipped = query_is_read(run->query) ? 1 : 0;

	heap_deform_tuple(ExecCopySlotHeapTuple(slot), shape, values, nulls);
	if (skipped > 0)
		row->place.position = run->first + DatumGetInt32(values[0]);
	for (int i = skipped; i < shape->natts; i++)
		row->values[i - skipped] = column_unless(nulls[i], values[i]);
	*run->results = lappend(*run->results, row);

	MemoryContextSwitchTo(executor);
	pfree(values);
	pfree(nulls);
	return true;
}

static void
do_nothing(DestReceiver *receiver)
{
}

static bool
called_before_row_trigger(const EState *estate)
{
	ListCell *cell;

	foreach (cell, estate->es_opened_result_relations)
	{
		const ResultRelInfo *table = lfirst(cell);

		for (int i = 0; table->ri_TrigDesc != NULL && i < table->ri_TrigDesc->numtriggers; i++)
		{
			int type = table->ri_TrigDesc->triggers[i].tgtype;

			if (TRIGGER_FOR_ROW(type) && !TRIGGER_FOR_AFTER(type) &&
				table->ri_TrigInstrument[i].tuplecount > 0)
				return true;
		}
	}
	return false;
}

static QueryEffect
run_statement(const Target *target, const QueryRun *run, PlannedStmt *planned, DestReceiver *rows)
{
	/* Citus has plans of its own, and would take the wish for counts to mean EXPLAIN ANALYZE. */
	bool counted = IsA(planned->planTree, ModifyTable);
	QueryDesc *statement =
		CreateQueryDesc(planned, run->source->query_string, GetActiveSnapshot(), InvalidSnapshot,
						rows, run->params, run->given_rows, counted ? INSTRUMENT_ROWS : 0);
	bool deleting =
		run->query->kind == QUERY_DELETE || run->query->kind == QUERY_DELETE_UNIDENTIFIED;
	QueryEffect effect = {0};

	ExecutorStart(statement, target->postpones_triggers && deleting ? EXEC_FLAG_SKIP_TRIGGERS : 0);
	compat_run_to_end(statement);
	ExecutorFinish(statement);

	effect.affected = statement->estate->es_processed;
	effect.triggered = counted && called_before_row_trigger(statement->estate);

	/* ntuples2 is what EXPLAIN ANALYZE shows as "Conflicting Tuples". */
	if (run->query->kind == QUERY_INSERT_UNLESS_TAKEN)
		effect.conflicts = counted ? (uint64) statement->planstate->instrument->ntuples2
								   : run->count - effect.affected;
	ExecutorEnd(statement);
	FreeQueryDesc(statement);
	return effect;
}

/* A table's rules can turn one statement into several, or none.  At most one gives the answer. */
static QueryEffect
run_plan(const Target *target, const QueryRun *run, const CachedPlan *plan, DestReceiver *rows)
{
	QueryEffect effect = {0};
	ListCell *cell;

	PushCopiedSnapshot(target->snapshot != NULL ? target->snapshot : GetTransactionSnapshot());
	foreach (cell, plan->stmt_list)
	{
		PlannedStmt *planned = lfirst_node(PlannedStmt, cell);

		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
		if (planned->utilityStmt != NULL)
			ProcessUtility(planned, run->source->query_string, true, PROCESS_UTILITY_QUERY,
						   run->params, run->given_rows, None_Receiver, NULL);
		else if (planned->canSetTag)
			effect = run_statement(target, run, planned, rows);
		else
			(void) run_statement(target, run, planned, None_Receiver);
	}
	PopActiveSnapshot();
	CommandCounterIncrement();
	return effect;
}

QueryEffect
query_execute(const Target *target, const QueryRun *run)
{
	MemoryContext call = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(call, "idempotency query", ALLOCSET_DEFAULT_SIZES);
	RowReceiver rows = {{receive_row, check_shape, do_nothing, do_nothing, DestTuplestore},
						target,
						run,
						call};
	ErrorContextCallback context = {error_context_stack, name_statement,
									unconstify(char *, run->source->query_string)};
	ResourceOwner owner = run->source->is_saved ? CurrentResourceOwner : NULL;
	CachedPlan *plan;
	QueryEffect effect;

	error_context_stack = &context;
	MemoryContextSwitchTo(scratch);
	plan = GetCachedPlan(run->source, run->params, owner, run->given_rows);

	/* After a rule that does something else instead, the statement need not use its table. */
	if (!list_member_oid(run->source->relationOids, target->layout->relid) &&
		(target->layout->stale || !target->relation->rd_rel->relhasrules))
		report_other_table(target);

	effect = run_plan(target, run, plan, run->results != NULL ? &rows.receiver : None_Receiver);
	ReleaseCachedPlan(plan, owner);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(call);
	MemoryContextDelete(scratch);
	return effect;
}

void
query_postpone_triggers(Target *target)
{
	AfterTriggerBeginQuery();
	target->postpones_triggers = true;
}

void
query_fire_triggers(Target *target)
{
	EState *estate = CreateExecutorState();
	MemoryContext call = MemoryContextSwitchTo(estate->es_query_cxt);

	target->postpones_triggers = false;
	PushActiveSnapshot(GetTransactionSnapshot());
	AfterTriggerEndQuery(estate);
	PopActiveSnapshot();
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	MemoryContextSwitchTo(call);
	FreeExecutorState(estate);
}
