/*
 * direct.c
 *	  The direct form of the store: the key protocol's locking, on a plain table.
 *
 * keys/README.md takes a reader through a claim.  The rules are:
 *
 * 1. Whoever writes a key's rows has the key's lock while writing.  After that, its
 *    uncommitted rows make others wait for its transaction, so the lock can go.
 * 2. A search uses a dirty snapshot, which shows uncommitted rows and takes no predicate
 *    locks.  It can miss a row that is being updated at that moment, so "no row" is
 *    believed only under the key's lock.  A finished row is believed without it.
 * 3. Nobody waits for a transaction while having the key's lock, since that transaction
 *    may need the lock again before it can end.
 * 4. A claim keeps the lock, and writes nothing until it is finished.  Past the lock
 *    budget it writes a placeholder row instead, and lets the lock go.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "common/counters.h"
#include "store/internal.h"

#define FIRST_NAP_US 10
#define LONGEST_NAP_US 100000

/* What a search of a key's rows found that stands in a writer's way. */
typedef struct Probe
{
	TransactionId busy;	  /* an open transaction that has written the key */
	TransactionId locker; /* one that has only locked a row, as with SELECT ... FOR UPDATE */
	bool too_new;		  /* committed after this transaction's snapshot */
} Probe;

/*
 * Whether the last key was a replay.  Replays come in runs, and looking for a finished
 * row before locking saves time only if there is one.
 */
static bool expect_finished;

/* Above READ COMMITTED, a replay must not report work that this transaction cannot see. */
static bool
is_too_new(TransactionId inserter)
{
	return IsolationUsesXactSnapshot() && TransactionIdIsNormal(inserter) &&
		   !TransactionIdIsCurrentTransactionId(inserter) &&
		   XidInMVCCSnapshot(inserter, GetTransactionSnapshot());
}

static bool
probe_table(Relation relation, TableId table, Entry *entry, Probe *probe, bool durably)
{
	SnapshotData dirty;
	Found found;

	InitDirtySnapshot(dirty);
	found = direct_find_row(relation, table, entry, &dirty, durably);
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

	entry->exists = probe_table(keys, TABLE_KEYS, entry, &probe, true);
	entry->has_work = false;
	if (entry->locked && store_expects_work(entry) && !TransactionIdIsValid(probe.busy))
	{
		Relation work = tables_open(TABLE_WORK, RowExclusiveLock);

		entry->has_work = probe_table(work, TABLE_WORK, entry, &probe, true);
		table_close(work, NoLock);
	}
	entry->now = GetCurrentTimestamp();
	probe.too_new &= !(flags & LOCK_LATEST);
	return probe;
}

static void
raise_too_new(const KeyId *id)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("%s changed after this transaction's snapshot", key_id_name(id)),
			errhint("Retry the transaction."));
}

/* Looks for a committed outcome without the lock, which a replay does not need. */
static bool
found_finished(Relation keys, Entry *entry, int flags)
{
	Probe probe = probe_entry(keys, entry, flags);

	if (TransactionIdIsValid(probe.busy) || !store_is_finished(entry))
		return false;
	if (probe.too_new)
		raise_too_new(&entry->id);
	return true;
}

static void
direct_unlock(Entry *entry)
{
	LOCKTAG tag = store_key_tag(&entry->id);

	locks_release(&tag, ExclusiveLock);
}

int
direct_holder(Relation keys, const KeyId *id)
{
	LOCKTAG tag = store_key_tag(id);
	int holder = locks_holder(&tag);
	Entry entry = {.id = *id};
	Probe probe = {InvalidTransactionId, InvalidTransactionId, false};
	TransactionId xid;

	if (holder != 0)
		return holder;
	if (probe_table(keys, TABLE_KEYS, &entry, &probe, false) && !TransactionIdIsValid(probe.busy))
	{
		Relation work = tables_open(TABLE_WORK, AccessShareLock);

		(void) probe_table(work, TABLE_WORK, &entry, &probe, false);
		table_close(work, AccessShareLock);
	}
	xid = TransactionIdIsValid(probe.busy) ? probe.busy : probe.locker;
	return TransactionIdIsValid(xid) ? BackendXidGetPid(SubTransGetTopmostTransaction(xid)) : 0;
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

/*
 * For a caller that skips busy keys.  Nobody keeps the lock of an unfinished lease or task beyond
 * one call, and that call may be a duplicate that only looks.  Skipping the task would then hide
 * it from a worker for no reason.  So this naps and says to try again, for a limited time.
 */
static bool
nap_for_lock(Relation keys, Entry *entry, int *nap_us)
{
	Probe probe = probe_entry(keys, entry, 0);

	if (!entry->exists || entry->row.state != ROW_UNFINISHED || TransactionIdIsValid(probe.busy) ||
		*nap_us > LONGEST_NAP_US)
		return false;
	pg_usleep(*nap_us);
	*nap_us *= 2;
	CHECK_FOR_INTERRUPTS();
	return true;
}

/*
 * Returns an entry that no other open transaction has written, with the key's lock unless
 * it is a replay.  Of two claims of one key, the second therefore stops here: at the lock while
 * the first is doing its work, and at the first's uncommitted row after that.  It goes on
 * when the first has committed, and finds its outcome, or has given up, and finds nothing.
 */
static bool
direct_lock(Relation keys, Entry *entry, TimestampTz wait, int flags)
{
	bool may_replay = (flags & LOCK_UNLESS_FINISHED) != 0;
	bool waited = false;
	int nap_us = FIRST_NAP_US;
	LOCKTAG tag;
	Probe probe;

	if (may_replay && expect_finished && found_finished(keys, entry, flags))
		return true;

	tag = store_key_tag(&entry->id);
	for (;;)
	{
		if (locks_try(&tag, ExclusiveLock) == LOCKACQUIRE_NOT_AVAIL)
		{
			if ((flags & LOCK_OR_SKIP) && nap_for_lock(keys, entry, &nap_us))
				continue;
			if (flags & LOCK_OR_SKIP)
				return false;
			if (may_replay && found_finished(keys, entry, flags))
				return true;
			counters_add(COUNTER_WAITS, !waited);
			waited = true;
			locks_wait(store_wait_for(&entry->id, wait), 1, wait_for_lock, &tag);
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

		/* The other transaction may need this lock again, so let go before waiting for it. */
		locks_release(&tag, ExclusiveLock);
		entry->locked = false;
		if (flags & LOCK_OR_SKIP)
			return false;
		if (!TransactionIdIsValid(probe.busy))
			raise_too_new(&entry->id);
		counters_add(COUNTER_WAITS, !waited);
		waited = true;
		locks_wait(store_wait_for(&entry->id, wait), 1, wait_for_transaction, &probe.busy);
	}

	if (may_replay)
		expect_finished = store_is_finished(entry);
	return true;
}

/*
 * Whether a task whose stop time has passed may yet turn out to have finished in time.
 * Its worker reads the clock while it has the key's lock, and then writes the row.  So if
 * the lock is free and the row untouched, any later worker will see that it is too late.
 */
static bool
may_change(Relation work, Entry *entry)
{
	LOCKTAG tag = store_key_tag(&entry->id);

	if (locks_try(&tag, ShareLock) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	locks_release(&tag, ShareLock);
	return row_version_is_changing(work, &entry->work_tid);
}

static void
direct_read(Relation keys, Entry *entry, bool durably)
{
	Snapshot snapshot;
	TransactionId inserter;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(durably ? GetLatestSnapshot() : GetTransactionSnapshot());
	inserter = direct_find_row(keys, TABLE_KEYS, entry, snapshot, durably).inserter;
	entry->exists = TransactionIdIsValid(inserter);
	entry->now = GetCurrentTimestamp();
	if (store_expects_work(entry))
	{
		Relation work = tables_open(TABLE_WORK, AccessShareLock);

		inserter = direct_find_row(work, TABLE_WORK, entry, snapshot, durably).inserter;
		entry->has_work = TransactionIdIsValid(inserter);
		entry->changing =
			entry->has_work && entry->now >= entry->work.stops_at && may_change(work, entry);
		table_close(work, AccessShareLock);
	}
	UnregisterSnapshot(snapshot);
	if (durably && is_too_new(inserter))
		raise_too_new(&entry->id);
}

/* The address of the row that a write replaces, which is invalid if there is none. */
static ItemPointer
locate(Relation relation, TableId table, Entry *entry, bool known)
{
	if (table == TABLE_KEYS)
		return &entry->row_tid;
	if (!known)
	{
		Entry orphan = {.id = entry->id};

		(void) direct_find_row(relation, table, &orphan, SnapshotSelf, false);
		entry->work_tid = orphan.work_tid;
	}
	return &entry->work_tid;
}

static void
direct_write(Relation relation, TableId table, Entry *entry, bool known)
{
	direct_write_row(relation, table, store_row_of(entry, table),
					 locate(relation, table, entry, known));
}

static void
direct_remove(Relation relation, TableId table, Entry *entry, bool known)
{
	ItemPointer tid = locate(relation, table, entry, known);

	if (ItemPointerIsValid(tid))
		direct_remove_row(relation, tid);
}

static StoreHold
direct_hold(Entry *entry)
{
	Relation keys;

	if (locks_spend(SPACE_KEY))
		return (StoreHold){.locked = true, .has_row = entry->exists};

	/* An existing row is written again as it is, because a token must survive a release. */
	if (!entry->exists)
		entry->row = store_placeholder(entry);
	keys = tables_open(TABLE_KEYS, RowExclusiveLock);
	direct_write(keys, TABLE_KEYS, entry, true);
	table_close(keys, NoLock);
	direct_unlock(entry);
	return (StoreHold){.has_row = true, .has_placeholder = !entry->exists};
}

static void
direct_resume(Relation keys, Entry *entry, StoreHold hold)
{
	if (!hold.locked)
	{
		LOCKTAG tag = store_key_tag(&entry->id);

		locks_take(&tag, ExclusiveLock);
		entry->locked = true;
	}

	/* The row is found again, because vacuum may have reused an address kept from before. */
	if (hold.has_row)
		entry->exists = TransactionIdIsValid(
			direct_find_row(keys, TABLE_KEYS, entry, SnapshotSelf, false).inserter);
}

const StoreForm direct_form = {
	.read = direct_read,
	.lock = direct_lock,
	.unlock = direct_unlock,
	.hold = direct_hold,
	.resume = direct_resume,
	.write = direct_write,
	.remove = direct_remove,
	.find_expired = direct_find_expired,
};
