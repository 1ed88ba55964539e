/*
 * purge.c
 *	  Deleting expired keys, and freeing the outcomes of spent ones.
 *
 * The sweep only proposes keys.  Each is judged again under its lock, and one
 * that is in use is left for the next run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "admin/admin.h"
#include "common/counters.h"
#include "keys/keys.h"

/* Whoever reuses a deleted key waits for its batch to commit, so batches are short. */
#define LONGEST_BATCH_MS 100
#define PROGRESS_EVERY_MS 5000
#define KEYS_PER_STATEMENT 1000

typedef struct Purge
{
	const PurgeOptions *options;
	int64 removed;
	int64 batch_removed;
	int64 batch_freed;
	TimestampTz batch_began;
	TimestampTz reported;
	StoreSweep sweep;
	bool stopped;
} Purge;

static void
purge_key(Purge *purge, const KeyId *id)
{
	Entry entry;
	KeyState state;

	if (held_find(id) != NULL || !store_lock(id, WAIT_FOREVER, LOCK_OR_SKIP | LOCK_LATEST, &entry))
		return;

	/* A work row without its key stays: a restore may be about to load the key. */
	state = key_state(&entry);
	if (entry.exists && state == KEY_MISSING)
	{
		key_delete(&entry);
		purge->removed++;
		purge->batch_removed++;
	}
	else if (state == KEY_SPENT && entry.row.state != ROW_SPENT && entry.row.state != ROW_REDACTED)
	{
		key_reduce_to(&entry, key_spent_row(&entry));
		purge->batch_freed++;
	}
	store_unlock(&entry);
}

static void
commit_batch(Purge *purge)
{
	MemoryContext caller = CurrentMemoryContext;

	if (purge->options->commit != NULL && !purge->options->commit())
		purge->stopped = true;
	MemoryContextSwitchTo(caller);
	counters_add(COUNTER_PURGED, purge->batch_removed);
	purge->batch_removed = purge->batch_freed = 0;
}

static void
next_batch(Purge *purge)
{
	commit_batch(purge);
	purge->batch_began = GetCurrentTimestamp();

	/* The new transaction is ours, and a stricter isolation level could only make it fail. */
	if (purge->options->commit != NULL && !FirstSnapshotSet)
		XactIsoLevel = XACT_READ_COMMITTED;
}

/* Commits, reports progress or stops, if it is time to.  It runs after each piece of work. */
static void
keep_pace(Purge *purge)
{
	const PurgeOptions *options = purge->options;
	TimestampTz now = GetCurrentTimestamp();

	CHECK_FOR_INTERRUPTS();
	if (purge->batch_removed + purge->batch_freed >= options->batch_size ||
		TimestampDifferenceExceeds(purge->batch_began, now, LONGEST_BATCH_MS))
		next_batch(purge);
	if (TimestampDifferenceExceeds(purge->reported, now, PROGRESS_EVERY_MS))
	{
		ereport(options->progress_level,
				errmsg("expired idempotency keys purged so far: %lld", (long long) purge->removed));
		purge->reported = now;
	}

	/* The time limit is usually checked between steps, but a long step is left half-done. */
	purge->stopped |= now >= options->until && purge->removed > 0 && purge->sweep.long_steps;
}

static void
remove_group(Purge *purge, const List *group)
{
	for (int next = 0; next < list_length(group) && !purge->stopped;)
	{
		int64 room = Min(purge->options->batch_size - purge->batch_removed, KEYS_PER_STATEMENT);
		List *ids = NIL;
		int removed;

		for (; next < list_length(group) && list_length(ids) < room; next++)
			if (held_find(list_nth(group, next)) == NULL)
				ids = lappend(ids, list_nth(group, next));
		if (ids == NIL)
			continue;

		PushActiveSnapshot(GetTransactionSnapshot());
		removed = store_delete_expired(ids);
		PopActiveSnapshot();
		purge->removed += removed;
		purge->batch_removed += removed;
		keep_pace(purge);
	}
}

/* A snapshot lasts for one piece of work, so a long purge does not hold vacuum back. */
static void
purge_step(Purge *purge, MemoryContext per_key)
{
	List *candidates;

	PushActiveSnapshot(GetTransactionSnapshot());
	candidates = store_sweep_step(&purge->sweep);
	PopActiveSnapshot();

	for (int i = 0; i < list_length(candidates) && !purge->stopped; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		PushActiveSnapshot(GetTransactionSnapshot());
		purge_key(purge, list_nth(candidates, i));
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
		keep_pace(purge);
	}

	for (int i = 0; i < list_length(purge->sweep.groups); i++)
		remove_group(purge, list_nth(purge->sweep.groups, i));
	keep_pace(purge);
}

int64
purge_run(const PurgeOptions *options)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext per_step = AllocSetContextCreate(caller, "purge step", ALLOCSET_DEFAULT_SIZES);
	MemoryContext per_key = AllocSetContextCreate(caller, "purge key", ALLOCSET_DEFAULT_SIZES);
	Purge purge = {.options = options, .reported = GetCurrentTimestamp()};

	store_require_writable(NULL);
	PushActiveSnapshot(GetTransactionSnapshot());
	store_sweep_begin(&purge.sweep, options->until != NEVER);
	PopActiveSnapshot();
	next_batch(&purge);

	MemoryContextSwitchTo(per_step);
	while (!purge.sweep.done && !purge.stopped)
	{
		purge_step(&purge, per_key);
		MemoryContextReset(per_step);
		purge.stopped |= GetCurrentTimestamp() >= options->until;
	}
	MemoryContextSwitchTo(caller);

	/* This leaves the caller a transaction of its usual isolation level. */
	commit_batch(&purge);
	MemoryContextDelete(per_key);
	MemoryContextDelete(per_step);
	return purge.removed;
}

static bool
commit_in_procedure(void)
{
	SPI_commit();
	SPI_start_transaction(); /* does nothing since PostgreSQL 14.3 */
	return true;
}

SQL_ENTRY_POINT(idempotency_purge);

Datum
idempotency_purge(PG_FUNCTION_ARGS)
{
	bool may_commit = fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
					  !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
	PurgeOptions options = {
		.batch_size = arg_int_between(fcinfo, 0, "batch_size", DEFAULT_BATCH_SIZE, 1, PG_INT32_MAX),
		.until = arg_given(fcinfo, 1)
					 ? span_after(GetCurrentTimestamp(), arg_duration(fcinfo, 1, "time_limit"))
					 : NEVER,
		.progress_level = NOTICE,
		.commit = may_commit ? commit_in_procedure : NULL,
	};
	int64 removed;

	SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);
	removed = purge_run(&options);
	SPI_finish();
	return result_row(fcinfo, column_value(Int64GetDatum(removed)));
}
