/*
 * query_executor.c
 *	  Taking one statement on a target through the executor.
 *
 * SPI would do that, but not what an upsert needs here: to check that the statement's
 * table is still the target before it runs, to say which indexes arbitrate, to tell a
 * conflict from a row that a trigger took away, and to leave AFTER triggers for later.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "jit/jit.h"
#include "tcop/utility.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "upsert/query_internal.h"

typedef struct RowReceiver
{
	DestReceiver receiver;
	const Target *target;
	const QueryRun *run;
	MemoryContext context; /* for the Rows */
	bool frees_rows;
} RowReceiver;

void
query_name_statement(void *text)
{
	if (geterrposition() > 0)
		exec_place_error(text);
	else
		errcontext("SQL statement \"%s\"", (const char *) text);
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
	int next = query_is_read(&rows->run->form->query) ? 1 : 0;

	foreach_column (number, rows->run->form->query.returned)
		if (next >= shape->natts ||
			TupleDescAttr(shape, next++)->atttypid != target_column(rows->target, number)->type)
			report_other_table(rows->target);
}

static Row *
read_row(const QueryRun *run, const Layout *layout, TupleTableSlot *slot)
{
	Row *row = row_make((Place){"stored row", 0}, run->form->query.returned);
	int skipped = query_is_read(&run->form->query) ? 1 : 0;
	int next = skipped;

	slot_getallattrs(slot);
	if (skipped > 0)
		row->place.ordinal = run->first + DatumGetInt32(slot->tts_values[0]);
	foreach_column (number, row->columns)
	{
		const Column *column = &layout->columns[number - 1];
		NullableDatum value = column_unless(slot->tts_isnull[next], slot->tts_values[next]);

		if (!value.isnull && !column->by_value)
			value.value = datumCopy(value.value, false, column->length);
		row->values[next++ - skipped] = value;
	}
	return row;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	const RowReceiver *rows = (RowReceiver *) receiver;
	const QueryRun *run = rows->run;
	MemoryContext executor = MemoryContextSwitchTo(rows->context);
	Row *row = read_row(run, rows->target->layout, slot);

	if (run->listed != NULL)
	{
		row_identify_stored(row, unconstify(Comparer *, run->form->query.identifier));
		spool_add(run->listed, row, row->id_values);
	}
	else
		*run->results = lappend(*run->results, row);

	MemoryContextSwitchTo(executor);
	if (rows->frees_rows)
		MemoryContextReset(rows->context);
	return run->limit == 0 || list_length(*run->results) < run->limit;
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

/*
 * Two callers that create the same row can first collide in any unique index, so every index
 * arbitrates.  That is NIL, which PostgreSQL refuses beside a deferrable index, and a
 * partition may have one without its parent's knowing.  SQL could name only one index.
 */
static List *
arbiters(const Target *target, const RowQuery *query)
{
	if (query->kind == QUERY_INSERT_UNLESS_SAME)
		return list_make1_oid(query->identifier->index);
	if (target->layout->has_deferrable_index ||
		target->table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return target->layout->arbiters;
	return NIL;
}

/* A copy, since the plan may be a kept one.  Its costs are not real, so JIT must not go by them. */
static PlannedStmt *
adjusted(const Target *target, const RowQuery *query, const PlannedStmt *planned)
{
	PlannedStmt *copy = memcpy(palloc(sizeof(PlannedStmt)), planned, sizeof(PlannedStmt));

	copy->jitFlags = PGJIT_NONE;
	if (planned->canSetTag && IsA(planned->planTree, ModifyTable) &&
		((ModifyTable *) planned->planTree)->onConflictAction == ONCONFLICT_NOTHING &&
		query_may_conflict(query))
	{
		ModifyTable *insert =
			memcpy(palloc(sizeof(ModifyTable)), planned->planTree, sizeof(ModifyTable));

		insert->arbiterIndexes = arbiters(target, query);
		copy->planTree = &insert->plan;
	}
	return copy;
}

static QueryEffect
run_statement(const Target *target, const QueryRun *run, PlannedStmt *planned, DestReceiver *rows)
{
	const RowQuery *query = &run->form->query;

	/* Citus has plans of its own, and would take the wish for counts to mean EXPLAIN ANALYZE. */
	bool counted = IsA(planned->planTree, ModifyTable);
	QueryDesc *statement =
		CreateQueryDesc(adjusted(target, query, planned), run->source->query_string,
						GetActiveSnapshot(), InvalidSnapshot, rows, run->params, run->given_rows,
						counted ? INSTRUMENT_ROWS : 0);
	QueryEffect effect = {0};

	ExecutorStart(statement, target->postpones_triggers && counted ? EXEC_FLAG_SKIP_TRIGGERS : 0);
	compat_run_to_end(statement);
	ExecutorFinish(statement);

	effect.affected = statement->estate->es_processed;
	effect.triggered = counted && called_before_row_trigger(statement->estate);

	/* ntuples2 is what EXPLAIN ANALYZE shows as "Conflicting Tuples". */
	if (query_may_conflict(query))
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
		if (target->snapshot == NULL)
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
	RowReceiver rows = {{receive_row, check_shape, None_Receiver->rShutdown,
						 None_Receiver->rDestroy, DestTuplestore},
						target,
						run,
						call,
						run->listed != NULL && spool_keeps_copies(run->listed)};
	ErrorContextCallback context = {error_context_stack, query_name_statement,
									unconstify(char *, run->source->query_string)};
	ResourceOwner owner = run->source->is_saved ? CurrentResourceOwner : NULL;
	CachedPlan *plan;
	QueryEffect effect;

	error_context_stack = &context;
	MemoryContextSwitchTo(scratch);
	if (rows.frees_rows)
		rows.context = AllocSetContextCreate(scratch, "idempotency row", ALLOCSET_SMALL_SIZES);
	plan = query_plan(target, run, owner);

	/* After a rule that does something else instead, the statement need not use its table. */
	if (!list_member_oid(run->source->relationOids, target->layout->relid) &&
		(target->layout->stale || !target->relation->rd_rel->relhasrules))
		report_other_table(target);

	effect = run_plan(target, run, plan,
					  run->results != NULL || run->listed != NULL ? &rows.receiver : None_Receiver);
	ReleaseCachedPlan(plan, owner);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(call);
	MemoryContextDelete(scratch);
	return effect;
}
