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

#include "store/heap.h"

static bool relied;
static XLogRecPtr newest_commit = InvalidXLogRecPtr;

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

	/* The hint is set only once the commit is flushed, or is older than the page. */
	if (hinted && !XLogNeedsFlush(page))
		return InvalidXLogRecPtr;

	/* A frozen row no longer says who wrote it, but the freezing came after the commit. */
	return TransactionIdIsNormal(inserter) ? TransactionIdGetCommitLSN(inserter) : page;
}

void
durable_rely_on(TupleTableSlot *slot)
{
	XLogRecPtr commit;

	if (XactReadOnly)
		return;
	relied = true;
	commit = unflushed_commit(ExecFetchSlotHeapTuple(slot, false, NULL)->t_data,
							  ((BufferHeapTupleTableSlot *) slot)->buffer);
	newest_commit = Max(newest_commit, commit);
}

static void
make_durable(void)
{
	bool wants_standby =
		SyncRepRequested() && SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';

	/* A commit that has written something flushes, and waits, for all that came before. */
	if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF ||
		(TransactionIdIsValid(GetTopTransactionIdIfAny()) && XactLastRecEnd != InvalidXLogRecPtr))
		return;

	if (wants_standby)
		compat_log_message("idempotency");
	else if (!XLogRecPtrIsInvalid(newest_commit))
		XLogFlush(newest_commit);
}

static void
at_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT && relied)
		make_durable();
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
	{
		relied = false;
		newest_commit = InvalidXLogRecPtr;
	}
}

void
durable_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}
