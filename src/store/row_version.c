/*
 * row_version.c
 *	  What other transactions are doing to one version of a row.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/multixact.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"

#include "common/call.h"
#include "common/catalog.h"
#include "store/internal.h"

bool
row_version_is_changing(Relation relation, ItemPointer tid)
{
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool changing = true;

	if (table_tuple_fetch_row_version(relation, tid, SnapshotAny, slot))
	{
		Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
		HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);
		bool is_locked = TransactionIdIsValid(row_version_locker(slot));
		TM_Result result;

		/* This transaction's own locks can add up to a multixact too, across savepoints. */
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		result = HeapTupleSatisfiesUpdate(tuple, GetCurrentCommandId(false), buffer);
		if (tuple->t_data->t_infomask & HEAP_XMAX_IS_MULTI)
			changing = is_locked || result == TM_Updated || result == TM_Deleted;
		else
			changing = result != TM_Ok && !TransactionIdIsCurrentTransactionId(
											  HeapTupleHeaderGetRawXmax(tuple->t_data));
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	ExecDropSingleTupleTableSlot(slot);
	return changing;
}

static bool
is_other_and_open(TransactionId xid)
{
	return TransactionIdIsNormal(xid) && !TransactionIdIsCurrentTransactionId(xid) &&
		   TransactionIdIsInProgress(xid);
}

TransactionId
row_version_locker(TupleTableSlot *slot)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
	HeapTupleHeader header = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;
	TransactionId xmax;
	uint16 flags;
	MultiXactMember *members;
	int count;

	if (header->t_infomask & HEAP_XMAX_INVALID)
		return InvalidTransactionId;
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	xmax = HeapTupleHeaderGetRawXmax(header);
	flags = header->t_infomask;
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (!(flags & HEAP_XMAX_IS_MULTI))
		return is_other_and_open(xmax) ? xmax : InvalidTransactionId;

	count = GetMultiXactIdMembers(xmax, &members, HEAP_LOCKED_UPGRADED(flags),
								  HEAP_XMAX_IS_LOCKED_ONLY(flags));
	for (int i = 0; i < count; i++)
		if (is_other_and_open(members[i].xid))
			return members[i].xid;
	return InvalidTransactionId;
}

/* A shard of it counts too. */
static bool
is_work_table(Relation relation)
{
	return RelationGetNamespace(relation) == catalog_extension_schema() &&
		   store_row_fits(TABLE_WORK, RelationGetDescr(relation), 0);
}

/* Opens the table of a (relation, address) pair from SQL.  It may be a shard. */
static Relation
open_addressed(FunctionCallInfo fcinfo, ItemPointer *tid, bool for_views)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "relation"));
	Relation relation = try_table_open(relid, AccessShareLock);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid),
				errhint("Pass a row's tableoid and ctid."));
	*tid = (ItemPointer) DatumGetPointer(arg_required(fcinfo, 1, "address"));

	/* A view reads the work table as its owner, but calls functions as its reader. */
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		!(for_views && is_work_table(relation)))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(relation));
	if (relation->rd_tableam != GetHeapamTableAmRoutine() || !RelationIsPermanent(relation) ||
		relation->rd_rel->relrowsecurity || !ItemPointerIsValid(*tid) ||
		ItemPointerGetBlockNumber(*tid) >= RelationGetNumberOfBlocks(relation))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("relation \"%s\" has no such row", RelationGetRelationName(relation)));
	return relation;
}

/* To a confined role, others' rows must look just like rows that don't exist. */
static bool
is_hidden(Relation work, ItemPointer tid)
{
	TupleTableSlot *slot;
	bool hidden = true;

	if (!store_confines(GetUserId(), false))
		return false;
	slot = table_slot_create(work, NULL);
	if (table_tuple_fetch_row_version(work, tid, GetActiveSnapshot(), slot))
	{
		WorkRow row;

		store_row_from_tuple(TABLE_WORK, ExecFetchSlotHeapTuple(slot, false, NULL),
							 RelationGetDescr(work), 0, &row);
		hidden = !access_is_granted(GetUserId(), row.id.scope, false);
	}
	ExecDropSingleTupleTableSlot(slot);
	return hidden;
}

SQL_ENTRY_POINT(idempotency_is_changing);

Datum
idempotency_is_changing(PG_FUNCTION_ARGS)
{
	ItemPointer tid;
	Relation relation = open_addressed(fcinfo, &tid, true);
	bool changing = !(is_work_table(relation) && is_hidden(relation, tid)) &&
					row_version_is_changing(relation, tid);

	table_close(relation, AccessShareLock);
	PG_RETURN_BOOL(changing);
}

SQL_ENTRY_POINT(idempotency_rely_on);

Datum
idempotency_rely_on(PG_FUNCTION_ARGS)
{
	ItemPointer tid;
	Relation relation = open_addressed(fcinfo, &tid, false);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool found = table_tuple_fetch_row_version(relation, tid, SnapshotAny, slot);

	if (found)
		durable_rely_on(slot);
	ExecDropSingleTupleTableSlot(slot);
	table_close(relation, AccessShareLock);
	PG_RETURN_BOOL(found);
}
