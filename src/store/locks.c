/*
 * locks.c
 *	  Locks on names, and waits with a bound.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/proc.h"

#include "common/errors.h"
#include "common/settings.h"
#include "store/locks.h"

static uint64
hash_text(const text *value, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(value),
							   (int) VARSIZE_ANY_EXHDR(value), seed);
}

uint64
locks_hash(const StoreKey *names)
{
	return hash_text(names->key, hash_text(names->scope, 0));
}

LOCKTAG
locks_tag(LockSpace space, const StoreKey *names)
{
	uint64 hash = locks_hash(names);
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash, space);
	return tag;
}

/* The statement's own resource owner would be gone before the lock is released. */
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
locks_wait(const StoreKey *id, TimestampTz wait, int grace_ms, void (*step)(void *), void *argument)
{
	int level;
	MemoryContext caller = CurrentMemoryContext;

	if (wait == WAIT_FOREVER)
	{
		step(argument);
		return;
	}

	level = NewGUCNestLevel();
	shorten_lock_timeout(wait, grace_ms);
	PG_TRY();
	{
		step(argument);

		/* The timer may have fired just as the lock was granted. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE || GetCurrentTimestamp() < wait)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
				errmsg("%s is in progress", store_key_name(id)),
				errdetail("Another open transaction holds it."),
				errhint("Try again later, or pass a longer wait."));
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
}
