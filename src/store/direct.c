/*
 * direct.c
 *	  The key protocol on a plain table.
 *
 * Locking rules:
 *
 * - Whoever writes a key's rows holds the key's lock while writing.  After
 *   that the uncommitted rows keep others out, so the lock can go.
 * - Probes use a dirty snapshot, which sees uncommitted rows and takes no
 *   predicate locks.  It can miss a row that is being updated, so a miss counts
 *   only under the key's lock.  A committed, finished row needs no lock.
 * - Nobody waits for a transaction while holding the key's lock.
 * - A claim keeps the lock, and writes nothing until it is finished.  The shared
 *   lock table is small, so past a few dozen claims a row stands in for the lock.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "common/counters.h"
#include "store/heap.h"
#include "store/locks.h"

#define MAX_HELD_LOCKS 32

/* A permit allows this many more.  All permits together cover a third of the lock table. */
#define LOCKS_PER_PERMIT 1000

typedef struct Probe
{
	TransactionId busy;	  /* an open transaction that has written the key */
	TransactionId locker; /* one that has only locked a row, as with SELECT ... FOR UPDATE */
	bool too_new;		  /* committed after this transaction's snapshot */
} Probe;

static int held_locks;
static LOCKTAG permit; /* the last one tried */

/* Replays come in runs, and probing before locking pays only for a replay. */
static bool expect_finished;

static bool
is_too_new(TransactionId inserter)
{
	return IsolationUsesXactSnapshot() && TransactionIdIsNormal(inserter) &&
		   !TransactionIdIsCurrentTransactionId(inserter) &&
		   XidInMVCCSnapshot(inserter, GetTransactionSnapshot());
}

static bool
probe_table(Relation relation, TableId table, Entry *entry, Probe *probe)
{
	SnapshotData dirty;
	Found found;

	InitDirtySnapshot(dirty);
	found = heap_find(relation, table, &entry->id, &dirty, true, entry_row(entry, table),
					  table == TABLE_KEYS ? &entry->row_tid : &entry->work_tid);
	if (!TransactionIdIsValid(found.inserter))
		return false;
	probe->busy = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
	if (TransactionIdIsValid(found.locker))
		probe->locker = found.locker;
	probe->too_new |= is_too_new(found.inserter);
	return true;
}

static Probe
probe_entry(Relation keys, Entry *entry, int flags)
{
	Probe probe = {InvalidTransactionId, InvalidTransactionId, false};

	entry->exists = probe_table(keys, TABLE_KEYS, entry, &probe);
	entry->has_work = false;
	if (entry->exists && entry->locked && row_has_work(&entry->row) &&
		!TransactionIdIsValid(probe.busy))
	{
		Relation work = tables_open(TABLE_WORK, RowExclusiveLock);

		entry->has_work = probe_table(work, TABLE_WORK, entry, &probe);
		table_close(work, NoLock);
	}
	entry->now = GetCurrentTimestamp();
	probe.too_new &= !(flags & LOCK_LATEST);
	return probe;
}

static void
raise_too_new(const StoreKey *id)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("%s changed after this transaction's snapshot", store_key_name(id)),
			errhint("Retry the transaction."));
}

static bool
found_finished(Relation keys, Entry *entry, int flags)
{
	Probe probe = probe_entry(keys, entry, flags);

	if (!entry->exists || TransactionIdIsValid(probe.busy) ||
		!row_is_finished(&entry->row, entry->now))
		return false;
	if (probe.too_new)
		raise_too_new(&entry->id);
	return true;
}

static void
direct_unlock(Entry *entry)
{
	LOCKTAG tag = locks_tag(SPACE_KEY, &entry->id);

	locks_release(&tag, ExclusiveLock);
}

static void
wait_for_lock(void *tag)
{
	locks_take(tag, ExclusiveLock);
}

static void
wait_for_transaction(void *xid)
{
	XactLockTableWait(*(TransactionId *) xid, NULL, NULL, XLTW_None);
}

static bool
direct_lock(Relation keys, Entry *entry, TimestampTz wait, int flags)
{
	bool may_replay = (flags & LOCK_UNLESS_FINISHED) != 0;
	bool waited = false;
	LOCKTAG tag;
	Probe probe;

	if (may_replay && expect_finished && found_finished(keys, entry, flags))
		return true;

	tag = locks_tag(SPACE_KEY, &entry->id);
	for (;;)
	{
		if (locks_try(&tag, ExclusiveLock) == LOCKACQUIRE_NOT_AVAIL)
		{
			if (flags & LOCK_OR_SKIP)
				return false;
			if (may_replay && found_finished(keys, entry, flags))
				return true;
			counters_add(COUNTER_WAITS, !waited);
			waited = true;
			locks_wait(&entry->id, wait, 1, wait_for_lock, &tag);
		}
		entry->locked = true;
		probe = probe_entry(keys, entry, flags);

		/*
		 * A write to a locked row would wait with no regard to "wait", so the locker is waited
		 * for here.  A caller that may turn out to write nothing is only told of it.
		 */
		entry->row_locked = TransactionIdIsValid(probe.locker);
		if (!TransactionIdIsValid(probe.busy) && !may_replay)
			probe.busy = probe.locker;
		if (!TransactionIdIsValid(probe.busy) && !probe.too_new)
			break;

		locks_release(&tag, ExclusiveLock);
		entry->locked = false;
		if (flags & LOCK_OR_SKIP)
			return false;
		if (!TransactionIdIsValid(probe.busy))
			raise_too_new(&entry->id);
		counters_add(COUNTER_WAITS, !waited);
		waited = true;
		locks_wait(&entry->id, wait, 1, wait_for_transaction, &probe.busy);
	}

	if (may_replay)
		expect_finished = entry->exists && row_is_finished(&entry->row, entry->now);
	return true;
}

/*
 * A writer reads the clock under the key's lock.  If the lock is free and the
 * row untouched, every later writer will see a time no earlier than ours.
 */
static bool
may_change(Relation work, Entry *entry)
{
	LOCKTAG tag = locks_tag(SPACE_KEY, &entry->id);

	if (locks_try(&tag, ShareLock) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	locks_release(&tag, ShareLock);
	return heap_is_changing(work, &entry->work_tid);
}

static void
direct_read(Relation keys, Entry *entry, bool durably)
{
	Snapshot snapshot;
	TransactionId inserter;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(durably ? GetLatestSnapshot() : GetTransactionSnapshot());
	inserter =
		heap_find(keys, TABLE_KEYS, &entry->id, snapshot, durably, &entry->row, &entry->row_tid)
			.inserter;
	entry->exists = TransactionIdIsValid(inserter);
	entry->now = GetCurrentTimestamp();
	if (entry->exists && entry->row.state == ROW_UNFINISHED)
	{
		Relation work = tables_open(TABLE_WORK, AccessShareLock);

		inserter = heap_find(work, TABLE_WORK, &entry->id, snapshot, durably, &entry->work,
							 &entry->work_tid)
					   .inserter;
		entry->has_work = TransactionIdIsValid(inserter);
		entry->changing =
			entry->has_work && entry->now >= entry->work.stops_at && may_change(work, entry);
		table_close(work, AccessShareLock);
	}
	UnregisterSnapshot(snapshot);
	if (durably && is_too_new(inserter))
		raise_too_new(&entry->id);
}

static ItemPointer
locate(Relation relation, TableId table, Entry *entry, bool known)
{
	WorkRow orphan;

	if (table == TABLE_KEYS)
		return &entry->row_tid;
	if (!known)
		(void) heap_find(relation, table, &entry->id, SnapshotSelf, false, &orphan,
						 &entry->work_tid);
	return &entry->work_tid;
}

static void
direct_write(Relation relation, TableId table, Entry *entry, bool known)
{
	heap_write(relation, table, entry_row(entry, table), locate(relation, table, entry, known));
}

static void
direct_remove(Relation relation, TableId table, Entry *entry, bool known)
{
	ItemPointer tid = locate(relation, table, entry, known);

	if (ItemPointerIsValid(tid))
		heap_remove(relation, tid);
}

static bool
has_permit(void)
{
	return compat_lock_held(&permit, ExclusiveLock);
}

void
store_expect_holds(int count)
{
	int64 permits = (int64) max_locks_per_xact * MaxBackends / 3 / LOCKS_PER_PERMIT;

	if (count <= MAX_HELD_LOCKS - held_locks || XactReadOnly)
		return;

	/* The lock table serves every database, so a permit belongs to none. */
	for (int i = 0; i < permits && !has_permit(); i++)
	{
		SET_LOCKTAG_ADVISORY(permit, InvalidOid, 0, i, SPACE_BATCH_PERMIT);
		(void) locks_try(&permit, ExclusiveLock);
	}
}

static StoreHold
direct_hold(Entry *entry)
{
	StoreHold hold = {.has_row = true};

	if (held_locks < MAX_HELD_LOCKS ||
		(held_locks < MAX_HELD_LOCKS + LOCKS_PER_PERMIT && has_permit()))
	{
		held_locks++;
		return (StoreHold){.locked = true, .has_row = entry->exists};
	}

	/* An existing row is written as it is: a token must survive a release. */
	hold.has_placeholder = !entry->exists;
	if (hold.has_placeholder)
		entry->row = row_placeholder(entry);
	store_write_row(entry);
	direct_unlock(entry);
	return hold;
}

static void
direct_resume(Relation keys, Entry *entry, StoreHold hold)
{
	if (!hold.locked)
	{
		LOCKTAG tag = locks_tag(SPACE_KEY, &entry->id);

		locks_take(&tag, ExclusiveLock);
		entry->locked = true;
	}

	/* The row is found again, because vacuum may have reused an address kept from before. */
	if (hold.has_row)
		entry->exists = TransactionIdIsValid(heap_find(keys, TABLE_KEYS, &entry->id, SnapshotSelf,
													   false, &entry->row, &entry->row_tid)
												 .inserter);
}

void
store_drop_hold(StoreHold hold, const StoreKey *id, ResourceOwner owner)
{
	if (hold.locked)
	{
		LOCKTAG tag = locks_tag(SPACE_KEY, id);

		locks_release_from(&tag, ExclusiveLock, owner);
	}
	store_hold_lost(hold);
}

void
store_hold_lost(StoreHold hold)
{
	held_locks -= hold.locked;
}

const StoreForm direct_form = {
	.read = direct_read,
	.lock = direct_lock,
	.unlock = direct_unlock,
	.hold = direct_hold,
	.resume = direct_resume,
	.write = direct_write,
	.remove = direct_remove,
};
