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

void
durable_rely_on(TupleTableSlot *slot)
{
	HeapTupleHeader header = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;
	Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;

	if (XactReadOnly)
		return;
	relied = true;

	/* The hint is set only once the commit is flushed, or is older than the page. */
	if (!HeapTupleHeaderXminCommitted(header) || XLogNeedsFlush(BufferGetLSNAtomic(buffer)))
	{
		XLogRecPtr commit = TransactionIdGetCommitLSN(HeapTupleHeaderGetXmin(header));

		newest_commit = Max(newest_commit, commit);
	}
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
