/*
 * prune.c
 *	  Deleting the rows of a selection that a call did not give, and writing those that it did.
 *
 * The others are deleted first, since a new row may need one of their unique values.  But a
 * row that stays may refer to one that goes, until it is updated, and a constraint may hold
 * only once the new rows are there.  So if deleting takes such a row along, or fails, it is undone
 * and done again, with its foreign keys and AFTER triggers held back until the rows are written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/transaction.h"
#include "upsert/bulk.h"
#include "upsert/upsert.h"

typedef struct Pruning
{
	Upsert *upsert;
	const Selection *within;
	Spool *others;
	Spool *winners;
	bool others_gone;
	MemoryContext carried;
	const Row *last_deleted; /* in that context */
} Pruning;

/* Rows with a null in their identifier can look alike.  One of those matches them all. */
static List *
without_repeats(Pruning *call, const List *rows)
{
	const Row *previous = call->last_deleted;
	List *distinct = NIL;
	MemoryContext chunk;
	ListCell *cell;

	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		row->place.ordinal = 0;
		if (previous == NULL || row_compare(previous, row) != 0)
			distinct = lappend(distinct, row);
		previous = row;
	}

	MemoryContextReset(call->carried);
	chunk = MemoryContextSwitchTo(call->carried);
	call->last_deleted =
		row_copy(call->upsert->target, llast(rows), call->upsert->identifier->columns);
	MemoryContextSwitchTo(chunk);
	return distinct;
}

static List *
still_there(const Pruning *call, const Target *target, const List *rows)
{
	RowQuery query = {.kind = QUERY_SELECT,
					  .identifier = call->upsert->identifier,
					  .within = call->within};
	Bitmapset *places = NULL;
	List *found = NIL;
	List *left = NIL;
	ListCell *cell;

	query_run(target, &query, rows, &found);
	foreach (cell, found)
		places = bms_add_member(places, (int) ((Row *) lfirst(cell))->place.ordinal);
	foreach (cell, rows)
		if (bms_is_member(foreach_current_index(cell), places))
			left = lappend(left, lfirst(cell));
	return left;
}

/*
 * Matches on the selection too, so that a row which has just left it is spared.  A caller's
 * condition may look at other rows, so it sees them as they were at "start", as in one DELETE.
 */
static QueryEffect
run_delete(const Pruning *call, const Target *target, const List *rows, CommandId start)
{
	RowQuery query = {.kind = QUERY_DELETE,
					  .identifier = call->upsert->identifier,
					  .within = call->within};
	Target *frozen;
	QueryEffect effect;

	if (call->within->condition == NULL)
		return query_run(target, &query, rows, NULL);
	frozen = target_freeze(target, GetTransactionSnapshot(), &start);
	effect = query_run(frozen, &query, rows, NULL);
	target_thaw(frozen);
	return effect;
}

static void
delete_rows(Pruning *call, const Target *target, const List *others, CommandId start)
{
	List *rows = without_repeats(call, others);

	for (int attempt = 1; rows != NIL; attempt++)
	{
		QueryEffect effect = run_delete(call, target, rows, start);

		call->upsert->deleted += (int64) effect.affected;
		if (effect.affected == (uint64) list_length(others))
			break;

		/*
		 * Either someone else was quicker, or the rows are still there.  A trigger or a
		 * rule that marks a row in place of deleting it must not be given that row twice.
		 */
		rows = still_there(call, target, rows);
		if (rows != NIL &&
			(attempt == LAST_ATTEMPT || effect.triggered || target->layout->has_rules))
			bulk_report_skipped(target, linitial(rows), "delete");
	}
}

static CommandId
next_command(void)
{
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

/* Leaves its statement open, with cascades waiting.  Returns the command at which it began. */
static CommandId
begin_deleting(Pruning *call)
{
	const Target *together = query_begin_statement(call->upsert->target);
	CommandId start = next_command();

	call->upsert->deleted = 0;
	call->last_deleted = NULL;
	foreach_chunk (rows, call->others)
		delete_rows(call, together, rows, start);
	return start;
}

/* Whether deleting a row can do more than that.  Foreign keys act through triggers too. */
static bool
may_cascade(const Target *target)
{
	ListCell *cell;

	foreach (cell, target->chain)
	{
		const TriggerDesc *triggers = ((Relation) lfirst(cell))->trigdesc;

		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
			if (TRIGGER_FOR_DELETE(triggers->triggers[i].tgtype))
				return true;
	}
	return target->layout->has_rules || target->table->rd_rel->relhassubclass;
}

static bool
is_harmed(const Target *target, const Row *row, const Row *was)
{
	CHECK_FOR_INTERRUPTS();
	if (was == NULL || row->stored == NULL)
		return was != NULL;
	foreach_column (number, was->columns)
		if (bms_is_member(number, row->columns) &&
			!values_identical(target_column(target, number), row_value(was, number),
							  row_value(row->stored, number)))
			return true;
	return false;
}

static const Row *
first_harmed(const Target *before, const Target *after, const List *rows, const Bitmapset *columns)
{
	List *was = NIL;
	ListCell *cell;

	bulk_read(before, QUERY_SELECT, rows, columns);
	foreach (cell, rows)
		was = lappend(was, ((Row *) lfirst(cell))->stored);
	bulk_read(after, QUERY_SELECT, rows, columns);
	foreach (cell, rows)
		if (is_harmed(after, lfirst(cell), list_nth(was, foreach_current_index(cell))))
			return lfirst(cell);
	return NULL;
}

static void
report_harmed(const Target *target, const Row *row)
{
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("deleting the other rows of table \"%s\" would %s row %s", target_name(target),
				   row->stored == NULL ? "delete" : "change", row_describe(target, row)),
			errdetail("It was given as %s, and a foreign key or a trigger ties it to a row that "
					  "was not given.",
					  place_name(row->place)),
			errhint("Give that row too, or give this one a reference to a row that stays."));
}

typedef enum HarmCheck
{
	ASK_IF_DELETED,
	RAISE_IF_DELETED,
	RAISE_IF_CHANGED /* in a column that was given */
} HarmCheck;

/*
 * Whether this transaction has left the given rows alone since a command.  The two
 * snapshots differ only in that, so what other transactions do cannot count.
 */
static bool
unharmed_since(const Pruning *call, CommandId command, HarmCheck check)
{
	Target *after = target_freeze(call->upsert->target, GetTransactionSnapshot(), NULL);
	Target *before = target_freeze(after, after->snapshot, &command);
	bool unharmed = true;

	foreach_chunk (rows, call->winners)
	{
		const Bitmapset *columns =
			check == RAISE_IF_CHANGED ? verdict_columns(call->upsert, rows) : NULL;
		const Row *harmed = unharmed ? first_harmed(before, after, rows, columns) : NULL;

		if (harmed != NULL && check != ASK_IF_DELETED)
			report_harmed(after, harmed);
		unharmed = unharmed && harmed == NULL;
	}
	target_thaw(before);
	target_thaw(after);
	return unharmed;
}

static bool
delete_if_harmless(void *argument)
{
	Pruning *call = argument;
	CommandId start = begin_deleting(call);

	query_end_statement();
	call->others_gone = unharmed_since(call, start, ASK_IF_DELETED);
	return call->others_gone;
}

static void
write_before_cascading(Pruning *call)
{
	CommandId start = begin_deleting(call);

	/* BEFORE triggers and rules cannot be held back, so what they did is checked at once. */
	(void) unharmed_since(call, start, RAISE_IF_DELETED);
	upsert_write(call->upsert, call->winners);

	start = next_command();
	query_end_statement();
	(void) unharmed_since(call, start, RAISE_IF_CHANGED);
}

void
prune_and_write(Upsert *upsert, const Selection *within, Spool *others, Spool *winners)
{
	Pruning call = {upsert,
					within,
					others,
					winners,
					spool_count(others) == 0,
					AllocSetContextCreate(CurrentMemoryContext, "idempotency row",
										  ALLOCSET_SMALL_SIZES)};

	if (!call.others_gone && (spool_count(winners) == 0 || !may_cascade(upsert->target)))
	{
		(void) begin_deleting(&call);
		query_end_statement();
		call.others_gone = true;
	}
	if (!call.others_gone)
	{
		ErrorData *error = subtransaction_try(delete_if_harmless, &call);

		if (error != NULL && subtransaction_was_disturbed(error))
			ReThrowError(error);
	}

	if (call.others_gone)
		upsert_write(upsert, winners);
	else
		write_before_cascading(&call);
}
