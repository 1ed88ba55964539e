/*
 * durable.c
 *	  Making a replay as durable as a write.
 *
 * A commit is visible before it is safe if it was asynchronous, or if its wait
 * for the standby was cancelled.  Replaying it would acknowledge work that a
 * crash or a failover can still undo.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "storage/bufmgr.h"

#include "common/transaction.h"
#include "store/internal.h"

/* What the current transaction has replayed. */
typedef struct Reliance
{
	bool any;
	XLogRecPtr newest_commit; /* invalid if all of it is known to be flushed */
} Reliance;

static Reliance *
current_reliance(void)
{
	static uint64 transaction;
	static Reliance reliance;

	if (transaction_is_new(&transaction))
		reliance = (Reliance){false, InvalidXLogRecPtr};
	return &reliance;
}

/* A position in the WAL that covers the row's commit, if that may not be flushed yet. */
static XLogRecPtr
unflushed_commit(HeapTupleHeader header, Buffer buffer)
{
	TransactionId inserter;
	XLogRecPtr page;
	bool hinted;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	inserter = HeapTupleHeaderGetXmin(header);
	hinted = HeapTupleHeaderXminCommitted(header);
	page = BufferGetLSNAtomic(buffer);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/* The committed hint is set only if the commit is flushed, or the page's LSN covers it. */
	if (hinted && !XLogNeedsFlush(page))
		return InvalidXLogRecPtr;

	/* A frozen row no longer says who wrote it, but the freezing came after the commit. */
	return TransactionIdIsNormal(inserter) ? TransactionIdGetCommitLSN(inserter) : page;
}

void
durable_rely_on(TupleTableSlot *slot)
{
	Reliance *reliance = current_reliance();
	XLogRecPtr commit;

	if (XactReadOnly)
		return;
	reliance->any = true;
	commit = unflushed_commit(ExecFetchSlotHeapTuple(slot, false, NULL)->t_data,
							  ((BufferHeapTupleTableSlot *) slot)->buffer);
	reliance->newest_commit = Max(reliance->newest_commit, commit);
}

void
store_before_commit(void)
{
	const Reliance *reliance = current_reliance();
	bool wants_standby =
		SyncRepRequested() && SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';

	/* A commit that has written something flushes, and waits, for all that came before. */
	if (!reliance->any || synchronous_commit == SYNCHRONOUS_COMMIT_OFF ||
		(TransactionIdIsValid(GetTopTransactionIdIfAny()) && XactLastRecEnd != InvalidXLogRecPtr))
		return;

	/* A record makes this commit wait for the standby, which then has the earlier one too. */
	if (wants_standby)
		compat_log_message("idempotency");
	else if (!XLogRecPtrIsInvalid(reliance->newest_commit))
		XLogFlush(reliance->newest_commit);
}
