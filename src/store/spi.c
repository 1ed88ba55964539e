/*
 * spi.c
 *	  The SPI form of the store: the key protocol's locking, through SQL.
 *
 * SQL cannot see uncommitted rows, and a lock on one node means nothing on another.
 * So here the key's row is its lock.  A caller takes it with FOR UPDATE if it exists, and
 * otherwise inserts a placeholder with ON CONFLICT DO NOTHING.  Either makes a second
 * caller wait until the first one's transaction ends.
 *
 * Every statement names one key, so that Citus can send it to one shard, and takes times
 * as parameters, so that only this node's clock counts.  A replay is a single read.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "citus/citus.h"
#include "common/counters.h"
#include "common/settings.h"
#include "common/sql.h"
#include "store/internal.h"

#define WHERE_KEY "WHERE scope OPERATOR(pg_catalog.=) $%d AND key OPERATOR(pg_catalog.=) $%d"

/*
 * The order matters.  Those from ACTION_DELETE on write.  Those from ACTION_PLACE on take
 * a whole row as their parameters, and the others take the scope and the key.
 */
typedef enum Action
{
	ACTION_READ,
	ACTION_READ_DURABLY,
	ACTION_LOCK,
	ACTION_LOCK_OR_SKIP,
	ACTION_DELETE,
	ACTION_PLACE,
	ACTION_INSERT,
	ACTION_UPDATE,
	ACTION_COUNT
} Action;

typedef struct KeptAction
{
	SPIPlanPtr plan;   /* planned again, by name, when its table changes or is made anew */
	int table_columns; /* its text depends on them, and an update of the extension may add some */
} KeptAction;

static KeptAction kept_actions[TABLE_COUNT][ACTION_COUNT];

static char *
row_statement_text(Action action, const char *name, TupleDesc shape)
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

	if (action == ACTION_UPDATE)
		return psprintf("UPDATE idempotency.%s SET %s " WHERE_KEY, name, assignments.data, scope,
						scope + 1);
	return psprintf("INSERT INTO idempotency.%s VALUES (%s)%s", name, values.data,
					action == ACTION_PLACE ? " ON CONFLICT (scope, key) DO NOTHING" : "");
}

static char *
statement_text(Action action, TableId table, TupleDesc shape)
{
	const char *name = tables_name(table);
	const char *changing = "idempotency._is_changing(tableoid, ctid)";
	const char *rely = "idempotency._rely_on(tableoid, ctid)";

	switch (action)
	{
		case ACTION_READ:
			return psprintf("SELECT *, %s FROM idempotency.%s " WHERE_KEY,
							table == TABLE_WORK ? changing : "false", name, 1, 2);
		case ACTION_READ_DURABLY:
			/* The planner would drop the call from "... AND false", volatile or not. */
			return psprintf("SELECT *, CASE WHEN %s THEN %s END FROM idempotency.%s " WHERE_KEY,
							rely, table == TABLE_WORK ? changing : "false", name, 1, 2);
		case ACTION_LOCK:
		case ACTION_LOCK_OR_SKIP:
			/* No _rely_on: a row lock is logged, so the commit waits as a write's does. */
			return psprintf("SELECT *, false FROM idempotency.%s " WHERE_KEY " FOR UPDATE%s", name,
							1, 2, action == ACTION_LOCK_OR_SKIP ? " SKIP LOCKED" : "");
		case ACTION_DELETE:
			return psprintf("DELETE FROM idempotency.%s " WHERE_KEY, name, 1, 2);
		default:
			return row_statement_text(action, name, shape);
	}
}

/* The statement that just ran names its table, and no lock keeps a schema from being renamed. */
static void
require_same_table(SPIPlanPtr plan, Relation relation, TableId table)
{
	const CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

	if (!list_member_oid(source->relationOids, RelationGetRelid(relation)) ||
		(SPI_tuptable != NULL && !store_row_fits(table, SPI_tuptable->tupdesc, 1)))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("another table took the name idempotency.%s during the call",
					   tables_name(table)),
				errhint("Retry the transaction."));
}

SqlContext
spi_begin(Relation relation)
{
	SqlContext caller = {.settings = citus_pin_formats()};

	GetUserIdAndSecContext(&caller.user, &caller.security);
	if (store_confines(caller.user, true))
	{
		SetUserIdAndSecContext(relation->rd_rel->relowner, caller.security |
															   SECURITY_LOCAL_USERID_CHANGE |
															   SECURITY_RESTRICTED_OPERATION);
		settings_override("search_path", "pg_catalog, pg_temp");
	}
	return caller;
}

void
spi_end(SqlContext context)
{
	AtEOXact_GUC(true, context.settings);
	SetUserIdAndSecContext(context.user, context.security);
}

/* Returns whether it met a row.  A row that it selected goes into the entry. */
static bool
run(Action action, Relation relation, TableId table, Entry *entry)
{
	TupleDesc shape = RelationGetDescr(relation);
	Datum values[MAX_COLUMNS] = {PointerGetDatum(entry->id.scope), PointerGetDatum(entry->id.key)};
	Oid types[MAX_COLUMNS] = {TEXTOID, TEXTOID};
	bool isnull[MAX_COLUMNS] = {false};
	char nulls[MAX_COLUMNS];
	int count = action < ACTION_PLACE ? 2 : shape->natts;
	KeptAction *kept = &kept_actions[table][action];
	MemoryContext caller = CurrentMemoryContext;
	SqlContext context = spi_begin(relation);
	bool found;

	if (action >= ACTION_PLACE)
		store_row_to_values(table, store_row_of(entry, table), count, values, isnull);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = isnull[i] ? 'n' : ' ';
		if (action >= ACTION_PLACE)
			types[i] = TupleDescAttr(shape, i)->atttypid;
	}

	citus_watch_moves();
	SPI_connect();
	if (kept->table_columns != shape->natts)
		*kept = (KeptAction){sql_keep(statement_text(action, table, shape), count, types),
							 shape->natts};
	found = sql_run_plan(kept->plan, values, nulls) > 0;
	require_same_table(kept->plan, relation, table);
	if (found && SPI_tuptable != NULL)
	{
		HeapTuple tuple = SPI_copytuple(SPI_tuptable->vals[0]);

		MemoryContextSwitchTo(caller);
		store_row_from_tuple(table, tuple, SPI_tuptable->tupdesc, 1, store_row_of(entry, table));
		entry->changing =
			DatumGetBool(SPI_getbinval(tuple, SPI_tuptable->tupdesc, shape->natts + 1, isnull));
	}
	SPI_finish();
	spi_end(context);
	if (action >= ACTION_DELETE)
		citus_check_not_moved(&entry->id);
	return found;
}

static bool
read_work(Action action, Entry *entry)
{
	Relation work = tables_open(TABLE_WORK, AccessShareLock);
	bool found = run(action, work, TABLE_WORK, entry);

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
spi_read(Relation keys, Entry *entry, bool durably)
{
	Action action = durably ? ACTION_READ_DURABLY : ACTION_READ;

	/* The work may finish between the two statements, and then the key is read again. */
	for (int round = 0; round < 3 && !entry->has_work; round++)
	{
		entry->exists = run(action, keys, TABLE_KEYS, entry);
		entry->now = GetCurrentTimestamp();
		if (!store_expects_work(entry))
			return;
		entry->has_work = read_work(action, entry) && is_same_run(entry) &&
						  (entry->work.stage == STAGE_FAILED) == (entry->row.state == ROW_FAILED);
	}
}

typedef struct WaitingAction
{
	Action action;
	Relation relation;
	TableId table;
	Entry *entry;
	bool succeeded;
} WaitingAction;

static void
run_step(void *argument)
{
	WaitingAction *waiting = argument;

	waiting->succeeded = run(waiting->action, waiting->relation, waiting->table, waiting->entry);
}

/* Runs a statement that waits while another transaction has the key. */
static bool
run_waiting(Action action, Relation relation, TableId table, Entry *entry, TimestampTz wait)
{
	WaitingAction waiting = {action, relation, table, entry, false};

	citus_wait(store_wait_for(&entry->id, wait), run_step, &waiting);
	return waiting.succeeded;
}

/* Plain SQL may have locked the work row alone.  False if it was skipped for that. */
static bool
lock_work(Action lock, Entry *entry, TimestampTz wait)
{
	Relation work = tables_open(TABLE_WORK, RowExclusiveLock);

	entry->has_work = run_waiting(lock, work, TABLE_WORK, entry, wait);
	table_close(work, NoLock);
	return entry->has_work || lock != ACTION_LOCK_OR_SKIP || !read_work(ACTION_READ, entry);
}

/*
 * Reads the key, then locks its row or inserts a placeholder.  If neither works, another
 * transaction created or deleted the row in between, and it starts again.
 */
static bool
spi_lock(Relation keys, Entry *entry, TimestampTz wait, int flags)
{
	Action lock = (flags & LOCK_OR_SKIP) ? ACTION_LOCK_OR_SKIP : ACTION_LOCK;

	citus_require_read_committed(&entry->id);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		entry->exists = true;
		if (flags & LOCK_UNLESS_FINISHED)
		{
			entry->exists = run(ACTION_READ_DURABLY, keys, TABLE_KEYS, entry);
			entry->now = GetCurrentTimestamp();
			if (store_is_finished(entry))
				return true;
		}

		entry->exists = entry->exists && run_waiting(lock, keys, TABLE_KEYS, entry, wait);
		if (entry->exists || (flags & LOCK_EXISTING))
			break;
		if (flags & LOCK_OR_SKIP)
			return false;

		entry->now = GetCurrentTimestamp();
		entry->row = store_placeholder(entry);
		entry->has_placeholder = run_waiting(ACTION_PLACE, keys, TABLE_KEYS, entry, wait);
		if (entry->has_placeholder)
			break;

		/* SQL does not say whether it waited, so only a lost race for a new key is counted. */
		counters_add(COUNTER_WAITS, 1);
	}

	if (store_expects_work(entry) && !lock_work(lock, entry, wait))
		return false;
	entry->locked = true;
	entry->now = GetCurrentTimestamp();
	return true;
}

static void
spi_write(Relation relation, TableId table, Entry *entry, bool known)
{
	if (table == TABLE_KEYS)
	{
		known |= entry->has_placeholder;
		entry->has_placeholder = false;
	}

	if (!(known || table == TABLE_WORK) || !run(ACTION_UPDATE, relation, table, entry))
		(void) run(ACTION_INSERT, relation, table, entry);
}

static void
spi_remove(Relation relation, TableId table, Entry *entry, bool known)
{
	if (table == TABLE_KEYS)
		entry->has_placeholder = false;
	(void) run(ACTION_DELETE, relation, table, entry);
}

static void
spi_unlock(Entry *entry)
{
	if (entry->has_placeholder)
	{
		Relation keys = tables_open(TABLE_KEYS, RowExclusiveLock);

		spi_remove(keys, TABLE_KEYS, entry, true);
		table_close(keys, NoLock);
	}
}

static StoreHold
spi_hold(Entry *entry)
{
	return (StoreHold){.has_row = entry->exists || entry->has_placeholder,
					   .has_placeholder = entry->has_placeholder};
}

static void
spi_resume(Relation keys, Entry *entry, StoreHold hold)
{
	entry->exists = hold.has_row;
}

const StoreForm spi_form = {
	.read = spi_read,
	.lock = spi_lock,
	.unlock = spi_unlock,
	.hold = spi_hold,
	.resume = spi_resume,
	.write = spi_write,
	.remove = spi_remove,
	.find_expired = spi_find_expired,
};
