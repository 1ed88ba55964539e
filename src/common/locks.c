/*
 * locks.c
 *	  Locks on names, how many a transaction may keep, and waits with a bound.
 *
 * All sessions share one lock table, sized for about 64 locks each.  So a transaction
 * keeps only a few of each kind, and its callers then manage without: a claim writes a
 * placeholder row, and one lock stands for all of a table's values.
 * A large batch of claims may exceed the budget if it gets one of the server's few permits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/guc.h"

#include "common/errors.h"
#include "common/locks.h"
#include "common/settings.h"
#include "common/transaction.h"
#include "compat.h"

#define KEPT_LOCKS_PER_SPACE 32

/* A permit allows this many more keys.  All permits together cover a third of the lock table. */
#define LOCKS_PER_PERMIT 1000

static LOCKTAG permit; /* the last one tried */

static uint64
hash_text(const text *value, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(value),
							   (int) VARSIZE_ANY_EXHDR(value), seed);
}

uint64
locks_hash(const text *first, const text *second)
{
	return hash_text(second, hash_text(first, 0));
}

LOCKTAG
locks_tag(LockSpace space, uint64 hash)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash, space);
	return tag;
}

/* The subtransaction's resource owner gets the lock, so a later statement can release it. */
static LockAcquireResult
acquire(const LOCKTAG *tag, LOCKMODE mode, bool only_try)
{
	ResourceOwner caller = CurrentResourceOwner;
	LockAcquireResult result;

	CurrentResourceOwner = CurTransactionResourceOwner;
	result = LockAcquire(tag, mode, false, only_try);
	CurrentResourceOwner = caller;
	return result;
}

LockAcquireResult
locks_try(const LOCKTAG *tag, LOCKMODE mode)
{
	return acquire(tag, mode, true);
}

void
locks_take(const LOCKTAG *tag, LOCKMODE mode)
{
	(void) acquire(tag, mode, false);
}

void
locks_release_from(const LOCKTAG *tag, LOCKMODE mode, ResourceOwner owner)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = owner;
	LockRelease(tag, mode, false);
	CurrentResourceOwner = caller;
}

void
locks_release(const LOCKTAG *tag, LOCKMODE mode)
{
	locks_release_from(tag, mode, CurTransactionResourceOwner);
}

int
locks_holder(const LOCKTAG *tag)
{
	int count;
	const VirtualTransactionId *holders = GetLockConflicts(tag, ShareLock, &count);
	const PGPROC *process = count > 0 ? compat_process_of(holders[0]) : NULL;

	return process != NULL ? process->pid : 0;
}

/* How many locks of a space this transaction has counted as kept. */
static int *
kept_locks(LockSpace space)
{
	static uint64 transaction;
	static int counts[SPACE_END - SPACE_KEY];

	if (transaction_is_new(&transaction))
		memset(counts, 0, sizeof(counts));
	return &counts[space - SPACE_KEY];
}

static bool
has_permit(void)
{
	return compat_lock_held(&permit, ExclusiveLock);
}

bool
locks_spend(LockSpace space)
{
	int *kept = kept_locks(space);

	if (*kept >= KEPT_LOCKS_PER_SPACE &&
		(space != SPACE_KEY || *kept >= KEPT_LOCKS_PER_SPACE + LOCKS_PER_PERMIT || !has_permit()))
		return false;
	(*kept)++;
	return true;
}

void
locks_refund(LockSpace space)
{
	(*kept_locks(space))--;
}

void
locks_expect_keys(int count)
{
	int64 permits = (int64) max_locks_per_xact * MaxBackends / 3 / LOCKS_PER_PERMIT;

	if (count <= KEPT_LOCKS_PER_SPACE - *kept_locks(SPACE_KEY) || XactReadOnly)
		return;

	/* The lock table serves every database, so a permit belongs to none. */
	for (int i = 0; i < permits && !has_permit(); i++)
	{
		SET_LOCKTAG_ADVISORY(permit, InvalidOid, 0, i, SPACE_BATCH_PERMIT);
		(void) locks_try(&permit, ExclusiveLock);
	}
}

/* The session's own timeout stands, if it is shorter. */
static void
shorten_lock_timeout(TimestampTz wait, int grace_ms)
{
	int64 left = Max((wait - GetCurrentTimestamp()) / 1000 + 1, grace_ms);

	if (left < (LockTimeout > 0 ? LockTimeout : PG_INT32_MAX))
		settings_override("lock_timeout", psprintf("%d", (int) left));
}

/*
 * This is a real lock wait under a shorter lock_timeout, so that deadlock
 * detection and pg_blocking_pids see it.
 */
void
locks_wait(KeyWait wait, int grace_ms, void (*step)(void *), void *argument)
{
	int level;
	MemoryContext caller = CurrentMemoryContext;

	if (wait.until == WAIT_FOREVER)
	{
		step(argument);
		return;
	}

	level = NewGUCNestLevel();
	shorten_lock_timeout(wait.until, grace_ms);
	PG_TRY();
	{
		step(argument);

		/* The timer may have fired just as the lock was granted. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE || GetCurrentTimestamp() < wait.until)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
				errmsg("%s is in progress", key_id_name(wait.id)),
				wait.holder != 0
					? errdetail("Another open transaction holds it, in process %d.", wait.holder)
					: errdetail("Another open transaction holds it."),
				errhint("Try again later, or pass a longer wait."));
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
}
