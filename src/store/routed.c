/*
 * routed.c
 *	  The key protocol through SQL, which Citus routes to the key's shard.
 *
 * SQL cannot see uncommitted rows, and a lock on one node means nothing on
 * another.  So the key's row is its lock: FOR UPDATE if it exists, and a
 * placeholder inserted with ON CONFLICT DO NOTHING if it does not.  Every
 * statement names one key, and takes times as parameters.  A replay is one read,
 * and anything more goes through cluster_wait, which ties the nodes' commits.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/counters.h"
#include "store/cluster.h"
#include "store/tables.h"

#define WHERE_KEY "WHERE scope OPERATOR(pg_catalog.=) $%d AND key OPERATOR(pg_catalog.=) $%d"

/* Those before STATEMENT_PLACE take the scope and key, and the others a whole row.
 * Those from STATEMENT_DELETE on write. */
typedef enum Statement
{
	STATEMENT_READ,
	STATEMENT_READ_DURABLY,
	STATEMENT_LOCK,
	STATEMENT_LOCK_OR_SKIP,
	STATEMENT_DELETE,
	STATEMENT_PLACE,
	STATEMENT_INSERT,
	STATEMENT_UPDATE,
	STATEMENT_COUNT
} Statement;

typedef struct KeptStatement
{
	SPIPlanPtr plan;   /* planned again, by name, when its table changes or is made anew */
	int table_columns; /* its text depends on them, and an update of the extension may add some */
} KeptStatement;

static KeptStatement kept_statements[TABLE_COUNT][STATEMENT_COUNT];

static char *
row_statement_text(Statement statement, const char *name, TupleDesc shape)
{
	StringInfoData values;
	StringInfoData assignments;
	int scope = 0;

	initStringInfo(&values);
	initStringInfo(&assignments);
	for (int i = 1; i <= shape->natts; i++)
	{
		const char *column = NameStr(TupleDescAttr(shape, i - 1)->attname);

		appendStringInfo(&values, "%s$%d", i > 1 ? ", " : "", i);
		if (strcmp(column, "scope") == 0)
			scope = i;
		else if (strcmp(column, "key") != 0)
			appendStringInfo(&assignments, "%s%s = $%d", assignments.len > 0 ? ", " : "",
							 quote_identifier(column), i);
	}

	if (statement == STATEMENT_UPDATE)
		return psprintf("UPDATE idempotency.%s SET %s " WHERE_KEY, name, assignments.data, scope,
						scope + 1);
	return psprintf("INSERT INTO idempotency.%s VALUES (%s)%s", name, values.data,
					statement == STATEMENT_PLACE ? " ON CONFLICT (scope, key) DO NOTHING" : "");
}

static char *
statement_text(Statement statement, TableId table, TupleDesc shape)
{
	const char *name = tables_name(table);
	const char *changing = "idempotency._is_changing(tableoid, ctid)";
	const char *rely = "idempotency._rely_on(tableoid, ctid)";

	switch (statement)
	{
		case STATEMENT_READ:
			return psprintf("SELECT *, %s FROM idempotency.%s " WHERE_KEY,
							table == TABLE_WORK ? changing : "false", name, 1, 2);
		case STATEMENT_READ_DURABLY:
			/* The planner would drop the call from "... AND false", volatile or not. */
			return psprintf("SELECT *, CASE WHEN %s THEN %s END FROM idempotency.%s " WHERE_KEY,
							rely, table == TABLE_WORK ? changing : "false", name, 1, 2);
		case STATEMENT_LOCK:
		case STATEMENT_LOCK_OR_SKIP:
			/* A row lock is logged, so this transaction commits as a writer. */
			return psprintf("SELECT *, false FROM idempotency.%s " WHERE_KEY " FOR UPDATE%s", name,
							1, 2, statement == STATEMENT_LOCK_OR_SKIP ? " SKIP LOCKED" : "");
		case STATEMENT_DELETE:
			return psprintf("DELETE FROM idempotency.%s " WHERE_KEY, name, 1, 2);
		default:
			return row_statement_text(statement, name, shape);
	}
}

SPIPlanPtr
routed_prepare(const char *text, int count, Oid *types)
{
	SPIPlanPtr plan = SPI_prepare(text, count, types);

	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", text, SPI_result_code_string(SPI_result));
	return plan;
}

/* The statement that just ran names its table, and no lock keeps a schema from being renamed. */
static void
require_same_table(SPIPlanPtr plan, Relation relation, TableId table)
{
	const CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

	if (!list_member_oid(source->relationOids, RelationGetRelid(relation)) ||
		(SPI_tuptable != NULL && !row_matches_shape(table, SPI_tuptable->tupdesc, 1)))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("another table took the name idempotency.%s during the call",
					   tables_name(table)),
				errhint("Retry the transaction."));
}

/* Returns whether it met a row.  A row that it selected goes into the entry. */
static bool
run(Statement statement, Relation relation, TableId table, Entry *entry)
{
	TupleDesc shape = RelationGetDescr(relation);
	Datum values[MAX_COLUMNS] = {PointerGetDatum(entry->id.scope), PointerGetDatum(entry->id.key)};
	Oid types[MAX_COLUMNS] = {TEXTOID, TEXTOID};
	bool isnull[MAX_COLUMNS] = {false};
	char nulls[MAX_COLUMNS];
	int count = statement < STATEMENT_PLACE ? 2 : shape->natts;
	KeptStatement *kept = &kept_statements[table][statement];
	MemoryContext caller = CurrentMemoryContext;
	int level = cluster_pin_formats();
	bool found;

	if (statement >= STATEMENT_PLACE)
		row_to_values(table, entry_row(entry, table), values, isnull);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = isnull[i] ? 'n' : ' ';
		if (statement >= STATEMENT_PLACE)
			types[i] = TupleDescAttr(shape, i)->atttypid;
	}

	moves_note_placements();
	SPI_connect();
	if (kept->table_columns != shape->natts)
		*kept =
			(KeptStatement){routed_prepare(statement_text(statement, table, shape), count, types),
							shape->natts};
	if (SPI_execute_plan(kept->plan, values, nulls, false, 0) < 0)
		elog(ERROR, "could not run a statement on idempotency.%s", tables_name(table));
	require_same_table(kept->plan, relation, table);
	found = SPI_processed > 0;
	if (found && SPI_tuptable != NULL)
	{
		HeapTuple tuple = SPI_copytuple(SPI_tuptable->vals[0]);

		MemoryContextSwitchTo(caller);
		row_from_tuple(table, tuple, SPI_tuptable->tupdesc, entry_row(entry, table));
		entry->changing =
			DatumGetBool(SPI_getbinval(tuple, SPI_tuptable->tupdesc, shape->natts + 1, isnull));
	}
	SPI_finish();
	AtEOXact_GUC(true, level);
	if (statement >= STATEMENT_DELETE)
		moves_check_written(&entry->id);
	return found;
}

static bool
read_work(Statement statement, Entry *entry)
{
	Relation work = tables_open(TABLE_WORK, AccessShareLock);
	bool found = run(statement, work, TABLE_WORK, entry);

	table_close(work, NoLock);
	return found;
}

static bool
is_same_run(const Entry *entry)
{
	return entry->row.run_id != NULL &&
		   memcmp(entry->row.run_id, entry->work.run_id, UUID_LEN) == 0;
}

static void
routed_read(Relation keys, Entry *entry, bool durably)
{
	Statement statement = durably ? STATEMENT_READ_DURABLY : STATEMENT_READ;

	/* The work may finish between the two statements, and then the key is read again. */
	for (int round = 0; round < 3 && !entry->has_work; round++)
	{
		entry->exists = run(statement, keys, TABLE_KEYS, entry);
		entry->now = GetCurrentTimestamp();
		if (!entry->exists || entry->row.state != ROW_UNFINISHED)
			return;
		entry->has_work =
			read_work(statement, entry) && entry->work.stage != STAGE_FAILED && is_same_run(entry);
	}
}

typedef struct Attempt
{
	Statement statement;
	Relation relation;
	TableId table;
	Entry *entry;
	bool succeeded;
} Attempt;

static void
run_attempt(void *argument)
{
	Attempt *attempt = argument;

	attempt->succeeded = run(attempt->statement, attempt->relation, attempt->table, attempt->entry);
}

/* Runs a statement that waits while another transaction has the key. */
static bool
run_waiting(Statement statement, Relation relation, TableId table, Entry *entry, TimestampTz wait)
{
	Attempt attempt = {statement, relation, table, entry, false};

	cluster_wait(&entry->id, wait, run_attempt, &attempt);
	return attempt.succeeded;
}

/* Plain SQL may have locked the work row alone.  False if it was skipped for that. */
static bool
lock_work(Statement lock, Entry *entry, TimestampTz wait)
{
	Relation work = tables_open(TABLE_WORK, RowExclusiveLock);

	entry->has_work = run_waiting(lock, work, TABLE_WORK, entry, wait);
	table_close(work, NoLock);
	return entry->has_work || lock != STATEMENT_LOCK_OR_SKIP || !read_work(STATEMENT_READ, entry);
}

static bool
routed_lock(Relation keys, Entry *entry, TimestampTz wait, int flags)
{
	Statement lock = (flags & LOCK_OR_SKIP) ? STATEMENT_LOCK_OR_SKIP : STATEMENT_LOCK;

	cluster_require_read_committed(&entry->id);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		entry->exists = true;
		if (flags & LOCK_UNLESS_FINISHED)
		{
			entry->exists = run(STATEMENT_READ_DURABLY, keys, TABLE_KEYS, entry);
			entry->now = GetCurrentTimestamp();
			if (entry->exists && row_is_finished(&entry->row, entry->now))
				return true;
		}

		entry->exists = entry->exists && run_waiting(lock, keys, TABLE_KEYS, entry, wait);
		if (entry->exists || (flags & LOCK_EXISTING))
			break;
		if (flags & LOCK_OR_SKIP)
			return false;

		entry->now = GetCurrentTimestamp();
		entry->row = row_placeholder(entry);
		entry->has_placeholder = run_waiting(STATEMENT_PLACE, keys, TABLE_KEYS, entry, wait);
		if (entry->has_placeholder)
			break;

		/* This is all that SQL shows of a wait: another transaction got the key first. */
		counters_add(COUNTER_WAITS, 1);
	}

	if (entry->exists && row_has_work(&entry->row) && !lock_work(lock, entry, wait))
		return false;
	entry->locked = true;
	entry->now = GetCurrentTimestamp();
	return true;
}

static void
routed_write(Relation relation, TableId table, Entry *entry, bool known)
{
	if (table == TABLE_KEYS)
	{
		known |= entry->has_placeholder;
		entry->has_placeholder = false;
	}

	if (!(known || table == TABLE_WORK) || !run(STATEMENT_UPDATE, relation, table, entry))
		(void) run(STATEMENT_INSERT, relation, table, entry);
}

static void
routed_remove(Relation relation, TableId table, Entry *entry, bool known)
{
	if (table == TABLE_KEYS)
		entry->has_placeholder = false;
	(void) run(STATEMENT_DELETE, relation, table, entry);
}

static void
routed_unlock(Entry *entry)
{
	if (entry->has_placeholder)
	{
		Relation keys = tables_open(TABLE_KEYS, RowExclusiveLock);

		routed_remove(keys, TABLE_KEYS, entry, true);
		table_close(keys, NoLock);
	}
}

static StoreHold
routed_hold(Entry *entry)
{
	return (StoreHold){.has_row = entry->exists || entry->has_placeholder,
					   .has_placeholder = entry->has_placeholder};
}

static void
routed_resume(Relation keys, Entry *entry, StoreHold hold)
{
	entry->exists = hold.has_row;
}

const StoreForm routed_form = {
	.read = routed_read,
	.lock = routed_lock,
	.unlock = routed_unlock,
	.hold = routed_hold,
	.resume = routed_resume,
	.write = routed_write,
	.remove = routed_remove,
};
