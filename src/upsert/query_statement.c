/*
 * query_statement.c
 *	  Making several writes count as one statement.
 *
 * Foreign keys, deferrable constraints and AFTER triggers all act through one queue, which
 * each statement fires as it ends.  A statement can instead leave its entries to the one
 * around it, as those of a cascading foreign key do.  Here, that one is the call.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/snapmgr.h"

#include "upsert/query_internal.h"

const Target *
query_begin_statement(const Target *target)
{
	Target *together = memcpy(palloc(sizeof(Target)), target, sizeof(Target));

	together->postpones_triggers = true;
	AfterTriggerBeginQuery();
	return together;
}

void
query_end_statement(void)
{
	EState *estate = CreateExecutorState();
	MemoryContext call = MemoryContextSwitchTo(estate->es_query_cxt);

	PushActiveSnapshot(GetTransactionSnapshot());
	AfterTriggerEndQuery(estate);
	PopActiveSnapshot();
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	MemoryContextSwitchTo(call);
	FreeExecutorState(estate);
}

static bool
has_statement_trigger_on_columns(const Target *target)
{
	const TriggerDesc *triggers = target->table->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (!TRIGGER_FOR_ROW(triggers->triggers[i].tgtype) && triggers->triggers[i].tgnattr > 0)
			return true;
	return false;
}

/* It is an UPDATE of no rows. */
void
query_announce_update(const Target *target, const Comparer *identifier, const Bitmapset *columns)
{
	QueryForm form = {.query = {.kind = QUERY_UPDATE, .identifier = identifier, .written = columns},
					  .many = true};

	if (target->postpones_triggers && !target->layout->distributed && !bms_is_empty(columns) &&
		has_statement_trigger_on_columns(target))
		(void) query_run_together(target, &(QueryRun){.form = &form});
}
