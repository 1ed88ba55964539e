/*
 * upsert.c
 *	  Writing rows as absolute state, in the phases of bulk.c.
 *
 * An existing row is compared under its lock, so that the version it was judged against is
 * the one that gets replaced.  Each phase takes all the rows before the next begins, so
 * the order of locks holds across the chunks of a large call too.
 */
#include "postgres.h"

#include "upsert/bulk.h"
#include "upsert/upsert.h"

/* One pass through the phases.  Each spool is the input of a later one. */
typedef struct Round
{
	Upsert *upsert;
	int attempt;
	Comparer *lock_order; /* NULL if that is the order of the identifier */
	Comparer *given_order;
	Spool *existing;
	Spool *contested; /* locked rows whose updates must go in a certain order */
	Spool *missing;	  /* for the next round */
	RangeHistory ranges;
	MemoryContext context;
	Bitmapset *updated_columns;
} Round;

void
upsert_read_args(Upsert *upsert, FunctionCallInfo fcinfo, int n)
{
	static const char *const tie_rules[] = {"error", "keep", "overwrite", NULL};
	List *version;

	upsert->on_tie = (TieRule) arg_option(fcinfo, n + 2, "on_tie", tie_rules);
	upsert->identifier = identifier_from_arg(upsert->target, fcinfo, n, NULL);
	version = target_arg_columns(upsert->target, fcinfo, n + 1, "version");
	if (version != NIL)
		upsert->version = comparer_for_versions(version);
}

static void
try_again(const Round *round, Row *row)
{
	row->stored = NULL;
	spool_add(round->missing, row, row->id_values);
}

/* Returns the Rows that there is work to do for. */
static List *
find_rows(Round *round, List *rows, const Bitmapset *to_order)
{
	Upsert *upsert = round->upsert;
	List *left = NIL;
	ListCell *cell;

	if (upsert->locks_unchanged)
	{
		bulk_read(upsert->target, QUERY_SELECT, rows, to_order);
		return rows;
	}
	range_read(upsert->target, &round->ranges, rows,
			   bms_union(verdict_columns(upsert, rows), to_order));
	foreach (cell, rows)
		if (((Row *) lfirst(cell))->stored == NULL || verdict_reach(upsert, lfirst(cell)) != NULL)
			left = lappend(left, lfirst(cell));
	return left;
}

/* Phase 2, for Rows that have been looked for. */
static void
insert_missing(const Round *round, const List *rows, const Bitmapset *to_order)
{
	Upsert *upsert = round->upsert;
	List *missing = NIL;
	List *taken = NIL;
	ListCell *cell;

	foreach (cell, rows)
		if (((Row *) lfirst(cell))->stored == NULL)
		{
			(void) merge_against_stored(upsert, lfirst(cell));
			missing = lappend(missing, lfirst(cell));
		}
	insert_rows(upsert->target, missing, NULL, round->attempt);
	foreach (cell, missing)
		if (!((Row *) lfirst(cell))->created)
			taken = lappend(taken, lfirst(cell));
	bulk_read(upsert->target, QUERY_SELECT, taken, to_order);

	/* One that is still missing may need a unique value that an update is about to give up. */
	foreach (cell, rows)
	{
		Row *row = lfirst(cell);

		if (row->created)
			upsert->inserted++;
		else if (row->stored == NULL)
			try_again(round, row);
		else
			spool_add(round->existing, row, bulk_locked_as(row, round->lock_order)->id_values);
	}
}

static void
note_columns(Round *round, const Change *change)
{
	MemoryContext chunk = MemoryContextSwitchTo(round->context);

	round->updated_columns = bms_add_members(round->updated_columns, change->written);
	MemoryContextSwitchTo(chunk);
}

static void
announce_update(const Round *round)
{
	query_announce_update(round->upsert->target, round->upsert->identifier, round->updated_columns);
}

/* A policy can keep a row from being locked.  That does not matter if it needs no update. */
static void
settle_unlocked(const Round *round, const List *rows)
{
	Upsert *upsert = round->upsert;
	ListCell *cell;

	if (upsert->target->table->rd_rel->relrowsecurity)
		bulk_read(upsert->target, QUERY_SELECT, rows, verdict_columns(upsert, rows));
	foreach (cell, rows)
		if (((Row *) lfirst(cell))->stored == NULL || verdict_reach(upsert, lfirst(cell)) != NULL)
			try_again(round, lfirst(cell));
}

/* Phase 3.  Locking takes the right to update, which an unchanged row must not depend on. */
static void
update_existing(Round *round, const List *rows)
{
	Upsert *upsert = round->upsert;
	const Target *target = upsert->target;
	List *unlocked = NIL;
	List *changes = NIL;
	ListCell *cell;

	bulk_read(target, bulk_lock_if_allowed(target), rows, verdict_columns(upsert, rows));
	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		Change *change = row->stored != NULL ? verdict_reach(upsert, row) : NULL;

		if (row->stored == NULL)
			unlocked = lappend(unlocked, row);
		if (change == NULL)
			continue;
		note_columns(round, change);
		if (change->contested && round->contested != NULL)
			spool_add(round->contested, row, row_values_for(row, round->given_order));
		else
			changes = lappend(changes, change);
	}
	announce_update(round);
	update_rows(upsert, changes);
	settle_unlocked(round, unlocked);
}

/* These are locked, but our own triggers may have changed them since they were judged. */
static void
update_contested(const Round *round, const List *rows)
{
	Upsert *upsert = round->upsert;
	List *changes = NIL;
	ListCell *cell;

	bulk_read(upsert->target, QUERY_SELECT, rows,
			  bms_join(verdict_columns(upsert, rows), update_order_columns(upsert->target)));
	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		Change *change = row->stored != NULL ? verdict_reach(upsert, row) : NULL;

		if (row->stored == NULL)
			try_again(round, row);
		else if (change != NULL)
			changes = lappend(changes, change);
	}
	update_rows_in_order(upsert, update_order(upsert->target, changes));
}

static void
write_round(Round *round, Spool *pending, bool known_missing)
{
	const Bitmapset *to_order = round->lock_order != NULL ? round->lock_order->columns : NULL;

	round->existing = spool_like(pending, NULL, round->lock_order);
	round->contested = spool_like(pending, NULL, round->given_order);
	round->missing = spool_like(pending, NULL, round->upsert->identifier);

	foreach_chunk (rows, pending)
		insert_missing(round, known_missing ? rows : find_rows(round, rows, to_order), to_order);
	foreach_chunk (rows, round->existing)
		update_existing(round, rows);
	spool_end(round->existing);
	foreach_chunk (rows, round->contested)
		update_contested(round, rows);
	spool_end(round->contested);
}

static void
write_all(Round *round, Spool *winners, bool known_missing)
{
	round->given_order =
		round->upsert->version != NULL ? round->upsert->version : comparer_for_versions(NIL);
	round->attempt = 1;
	write_round(round, winners, known_missing);
	while (spool_count(round->missing) > 0)
	{
		Spool *pending = round->missing;

		if (++round->attempt > LAST_ATTEMPT)
			bulk_report_skipped(round->upsert->target, spool_first(pending), "update");
		write_round(round, pending, false);
		spool_end(pending);
	}
	spool_end(round->missing);
}

/* One row has no order to keep, so it starts with phase 3, whose lock also finds it. */
static void
write_one(Round *round, Spool *winner)
{
	Spool *missing = round->missing = spool_like(winner, NULL, NULL);

	foreach_chunk (rows, winner)
		update_existing(round, rows);
	write_all(round, missing, true);
	spool_end(missing);
}

void
upsert_write(Upsert *upsert, Spool *winners)
{
	const Target *target = upsert->target;
	Round round = {.upsert = upsert, .context = CurrentMemoryContext};

	if (spool_count(winners) == 1 && upsert->locks_unchanged)
	{
		write_one(&round, winners);
		return;
	}

	round.lock_order = identifier_for_locking(target);
	if (round.lock_order == upsert->identifier)
		round.lock_order = NULL;
	upsert->target = query_begin_statement(target);
	write_all(&round, winners, false);
	announce_update(&round);
	query_end_statement();
	upsert->target = target;
}

void
upsert_count(Upsert *upsert, Spool *winners)
{
	RangeHistory ranges = {0};

	foreach_chunk (rows, winners)
	{
		ListCell *cell;

		range_read(upsert->target, &ranges, rows, verdict_columns(upsert, rows));
		foreach (cell, rows)
		{
			Row *row = lfirst(cell);

			if (row->stored != NULL)
				upsert->updated += verdict_reach(upsert, row) != NULL ? 1 : 0;
			else if (merge_leaves_index(row))
				insert_report_outside_index(upsert->target, row);
			else
				upsert->inserted++;
		}
	}
}
