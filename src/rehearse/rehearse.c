/*
 * rehearse.c
 *	  Running a statement twice, to see what the second run changes.
 *
 * The second run is in a subtransaction of the first, and both are rolled back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"

#include "common/sql.h"
#include "common/transaction.h"
#include "exec/exec.h"
#include "rehearse/rehearse.h"

SQL_ENTRY_POINT(idempotency_rehearse);

typedef struct Rehearsal
{
	const text *statement;
	Jsonb *params;
	Survey survey;
	List *callers_temp_tables;
	bool running_again;
	ErrorData *second_error;
} Rehearsal;

static void
set_all_constraints(bool deferred)
{
	ConstraintsSetStmt *command = makeNode(ConstraintsSetStmt);

	command->deferred = deferred;
	AfterTriggerSetState(command);
}

static List *
list_temp_tables(void)
{
	List *tables = NIL;
	Oid schema;
	Oid toast_schema;
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	GetTempNamespaceState(&schema, &toast_schema);
	if (!OidIsValid(schema))
		return NIL;
	catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		tables = lappend_oid(tables, ((Form_pg_class) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

/* Closes the cursors that this run opened, which would keep its tables from being dropped. */
static void
close_cursors(void)
{
	SPI_connect();
	(void) sql_run("SELECT name FROM pg_catalog.pg_cursors WHERE NOT is_holdable", 0, NULL, NULL);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		Portal cursor =
			GetPortalByName(SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));

		if (cursor != NULL && cursor->createSubid == GetCurrentSubTransactionId())
			PortalDrop(cursor, false);
	}
	SPI_finish();
}

/*
 * Drops or empties the statement's own ON COMMIT tables.  The caller's are first
 * relieved of their ON COMMIT actions, until the rehearsal is rolled back: the second
 * run may read them, and no rollback would undo their emptying.
 */
static void
end_temp_tables(const Rehearsal *rehearsal)
{
	ListCell *cell;

	foreach (cell, rehearsal->callers_temp_tables)
		remove_on_commit_action(lfirst_oid(cell));
	PreCommit_on_commit_actions();
	CommandCounterIncrement();
}

/* Each run ends as a commit would, with its deferred constraints and triggers. */
static void
run(const Rehearsal *rehearsal)
{
	exec_run(rehearsal->statement, rehearsal->params, None_Receiver);
	CommandCounterIncrement();
	set_all_constraints(false);
	close_cursors();
	end_temp_tables(rehearsal);
}

static bool
run_second(void *argument)
{
	Rehearsal *rehearsal = argument;
	CommandId start = survey_mark();

	set_all_constraints(true);
	rehearsal->running_again = true;
	run(rehearsal);
	rehearsal->running_again = false;
	survey_record(&rehearsal->survey, start);
	return false;
}

static bool
run_both(void *argument)
{
	Rehearsal *rehearsal = argument;
	CommandId start = survey_mark();
	ErrorData *error;

	run(rehearsal);
	survey_list_tables(&rehearsal->survey, start);

	error = subtransaction_try(run_second, rehearsal);
	if (error == NULL)
		survey_record_replaced(&rehearsal->survey);
	else if (rehearsal->running_again && !subtransaction_was_disturbed(error))
		rehearsal->second_error = error;
	else
		ReThrowError(error);
	return false;
}

static void
add_sentence(StringInfo detail, const char *sentence)
{
	appendStringInfo(detail, "%s%s", detail->len > 0 ? "; " : "", sentence);
}

static void
describe(StringInfo detail, const Footprint *footprint, const Difference *difference)
{
	ListCell *cell;

	if (footprint->unreadable &&
		(difference->changed > 0 || (difference->added > 0 && difference->removed > 0)))
		add_sentence(detail,
					 footprint->has_policies
						 ? "rows were rewritten that row security hides, so they were not compared"
						 : "rows were rewritten, and comparing them needs the SELECT privilege");
	foreach (cell, difference->moved)
	{
		if (foreach_current_index(cell) == 0)
			add_sentence(detail, "columns that moved: ");
		else
			appendStringInfoString(detail, ", ");
		appendStringInfoString(detail, quote_identifier(lfirst(cell)));
	}
}

static void
return_row(FunctionCallInfo fcinfo, const Rehearsal *rehearsal, const Footprint *footprint)
{
	const ErrorData *error = rehearsal->second_error;
	Difference difference = {0};
	Oid relid = InvalidOid;
	StringInfoData detail;

	initStringInfo(&detail);
	if (error != NULL)
		appendStringInfo(&detail, "the second run failed with SQLSTATE %s: %s",
						 unpack_sql_state(error->sqlerrcode), error->message);
	if (footprint != NULL)
	{
		difference = difference_of(footprint);
		describe(&detail, footprint, &difference);

		/* The rollback has undone any renaming, and has brought back a table that was replaced. */
		relid =
			get_rel_name(footprint->relid) != NULL
				? footprint->relid
				: get_relname_relid(footprint->name, get_namespace_oid(footprint->schema, true));
		if (!OidIsValid(relid))
			add_sentence(&detail, psprintf("the statement creates table %s",
										   quote_identifier(footprint->name)));
	}

	result_set_add(fcinfo,
				   column_value(BoolGetDatum(error == NULL && difference.added == 0 &&
											 difference.removed == 0 && difference.changed == 0)),
				   column_unless(!OidIsValid(relid), ObjectIdGetDatum(relid)),
				   column_value(Int64GetDatum(difference.added)),
				   column_value(Int64GetDatum(difference.removed)),
				   column_value(Int64GetDatum(difference.changed)),
				   column_pointer(detail.len > 0 ? cstring_to_text(detail.data) : NULL));
}

static int
compare_names(const ListCell *first, const ListCell *second)
{
	const Footprint *a = lfirst(first);
	const Footprint *b = lfirst(second);
	int order = strcmp(a->schema, b->schema);

	return order != 0 ? order : strcmp(a->name, b->name);
}

Datum
idempotency_rehearse(PG_FUNCTION_ARGS)
{
	Rehearsal rehearsal = {.statement = DatumGetTextPP(arg_required(fcinfo, 0, "statement")),
						   .survey.context = CurrentMemoryContext};
	ErrorData *error;
	ListCell *cell;

	rehearsal.params = exec_arg_params(fcinfo, 1);
	rehearsal.callers_temp_tables = list_temp_tables();
	result_set_begin(fcinfo);
	error = subtransaction_try(run_both, &rehearsal);
	if (error != NULL)
		ReThrowError(error);

	list_sort(rehearsal.survey.footprints, compare_names);
	foreach (cell, rehearsal.survey.footprints)
		return_row(fcinfo, &rehearsal, lfirst(cell));
	if (rehearsal.survey.footprints == NIL)
		return_row(fcinfo, &rehearsal, NULL);
	return (Datum) 0;
}
