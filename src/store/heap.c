/*
 * heap.c
 *	  Single rows of a plain table, without the executor.
 *
 * Callers see to it that nobody else is changing a row that they replace.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/call.h"
#include "store/heap.h"

/* What the executor's index routines need in order to write one table. */
typedef struct Writer
{
	uint64 generation;
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *slot;
	TupleDesc leading; /* the columns that every key row has */
	List *index_ids;
} Writer;

static Writer kept_writers[TABLE_COUNT];

void
heap_key_text(ScanKey key, AttrNumber column, const text *value)
{
	ScanKeyEntryInitialize(key, 0, column, BTEqualStrategyNumber, InvalidOid, C_COLLATION_OID,
						   F_TEXTEQ, PointerGetDatum(value));
}

TransactionId
heap_find(Relation relation, TableId table, const StoreKey *id, Snapshot snapshot, bool durably,
		  void *row, ItemPointer tid)
{
	/* Only writers look past a snapshot.  They keep the lock, so their next call finds it held. */
	bool writing = !IsMVCCSnapshot(snapshot);
	Relation index =
		index_open(tables_primary_key(relation), writing ? RowExclusiveLock : AccessShareLock);
	IndexScanDesc scan = compat_index_beginscan(relation, index, snapshot, 2);
	TupleTableSlot *slot = NULL;
	TransactionId inserter = InvalidTransactionId;
	ScanKeyData keys[2];

	heap_key_text(&keys[0], 1, id->key);
	heap_key_text(&keys[1], 2, id->scope);
	index_rescan(scan, keys, 2, NULL, 0);

	/* A new key has no index entry, and then needs no slot either. */
	ItemPointerSetInvalid(tid);
	while (index_getnext_tid(scan, ForwardScanDirection) != NULL)
	{
		HeapTuple tuple;

		if (slot == NULL)
			slot = table_slot_create(relation, NULL);
		if (!index_fetch_heap(scan, slot))
			continue;
		if (durably)
			durable_rely_on(slot);
		tuple = ExecCopySlotHeapTuple(slot);
		row_from_tuple(table, tuple, RelationGetDescr(relation), row);
		inserter = HeapTupleHeaderGetXmin(tuple->t_data);
		*tid = slot->tts_tid;
		break;
	}

	if (slot != NULL)
		ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
	index_close(index, writing ? NoLock : AccessShareLock);
	return inserter;
}

static void
writer_build(Writer *writer, Relation relation)
{
	TupleDesc shape;
	MemoryContext caller;

	writer->estate = CreateExecutorState();
	caller = MemoryContextSwitchTo(writer->estate->es_query_cxt);
	shape = CreateTupleDescCopy(RelationGetDescr(relation));
	writer->slot = MakeSingleTupleTableSlot(shape, &TTSOpsVirtual);
	writer->leading = CreateTemplateTupleDesc(Min(shape->natts, KEY_LEADING_COLUMNS));
	for (AttrNumber column = 1; column <= writer->leading->natts; column++)
		TupleDescCopyEntry(writer->leading, column, shape, column);

	writer->target = makeNode(ResultRelInfo);
	InitResultRelInfo(writer->target, relation, 0, NULL, 0);
	ExecOpenIndices(writer->target, false);
	writer->index_ids = NIL;
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
		writer->index_ids = lappend_oid(writer->index_ids,
										RelationGetRelid(writer->target->ri_IndexRelationDescs[i]));
	MemoryContextSwitchTo(caller);
}

/*
 * Building a writer costs more than the write.  So it is kept, unless a user
 * has added an index: its functions or access method may not expect to outlive
 * a statement.  Returns whether it is kept.
 */
static bool
writer_open(Writer *writer, Relation relation, TableId table)
{
	Writer *kept = &kept_writers[table];
	uint64 generation = tables_generation(table);

	if (generation != 0 && kept->generation == generation)
	{
		*writer = *kept;
		writer->target->ri_RelationDesc = relation;
		for (int i = 0; i < writer->target->ri_NumIndices; i++)
			writer->target->ri_IndexRelationDescs[i] =
				index_open(list_nth_oid(writer->index_ids, i), RowExclusiveLock);
		return true;
	}

	writer_build(writer, relation);
	writer->generation = generation;
	if (!tables_only_own_indexes(table))
		return false;
	if (kept->estate != NULL)
		FreeExecutorState(kept->estate);
	MemoryContextSetParent(writer->estate->es_query_cxt, CacheMemoryContext);
	*kept = *writer;
	return true;
}

static void
writer_close(Writer *writer, bool kept)
{
	if (!kept)
	{
		ExecCloseIndices(writer->target);
		FreeExecutorState(writer->estate);
		return;
	}

	/* Keeping the locks makes the next write in this transaction find them held. */
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
		index_close(writer->target->ri_IndexRelationDescs[i], NoLock);
	ResetPerTupleExprContext(writer->estate);
}

/* The primary key is the backstop, should someone write a key without its lock. */
static void
write_indexes(Writer *writer, Relation relation)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		if (compat_insert_index_tuples(writer->target, writer->slot, writer->estate) != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("deferrable constraints on table idempotency.%s are not supported",
						   RelationGetRelationName(relation)));
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION || error->constraint_name == NULL ||
			strcmp(error->constraint_name, "keys_pkey") != 0)
			PG_RE_THROW();
		FlushErrorState();
		error->sqlerrcode = ERRCODE_T_R_SERIALIZATION_FAILURE;
		error->message = "an idempotency key was stored by a concurrent transaction";
		error->hint = "Retry the transaction.";
		ReThrowError(error);
	}
	PG_END_TRY();
}

/* A tuple may stop short of its last columns, which then read as NULL. */
static HeapTuple
form_tuple(const Writer *writer, TableId table)
{
	const TupleTableSlot *slot = writer->slot;
	TupleDesc shape = table == TABLE_KEYS ? writer->leading : slot->tts_tupleDescriptor;

	for (int i = shape->natts; i < slot->tts_tupleDescriptor->natts; i++)
		if (!slot->tts_isnull[i])
			shape = slot->tts_tupleDescriptor;
	return heap_form_tuple(shape, slot->tts_values, slot->tts_isnull);
}

/* Plain SQL can change a row without the key's lock. */
static void
check_undisturbed(Relation relation, TM_Result result)
{
	if (result == TM_Updated || result == TM_Deleted)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("a row of table idempotency.%s was changed by a concurrent transaction",
					   RelationGetRelationName(relation)),
				errhint("Retry the transaction."));
	if (result != TM_Ok)
		elog(ERROR, "unexpected result of changing a row: %d", (int) result);
}

/* Each of these starts a command, since the old version may be from the current one. */
static void
replace_tuple(Relation relation, ItemPointer tid, HeapTuple tuple)
{
	TM_FailureData failure;
	LockTupleMode mode;

	CheckCmdReplicaIdentity(relation, CMD_UPDATE);
	CommandCounterIncrement();
	check_undisturbed(relation, compat_heap_update(relation, tid, tuple, GetCurrentCommandId(true),
												   InvalidSnapshot, true, &failure, &mode));
}

void
heap_remove(Relation relation, ItemPointer tid)
{
	TM_FailureData failure;

	CheckCmdReplicaIdentity(relation, CMD_DELETE);
	CommandCounterIncrement();
	check_undisturbed(relation, heap_delete(relation, tid, GetCurrentCommandId(true),
											InvalidSnapshot, true, &failure, false));
	ItemPointerSetInvalid(tid);
}

void
heap_write(Relation relation, TableId table, const void *row, ItemPointer tid)
{
	Writer writer;
	bool kept = writer_open(&writer, relation, table);
	HeapTuple tuple;

	ExecClearTuple(writer.slot);
	row_to_values(table, row, writer.slot->tts_values, writer.slot->tts_isnull);
	ExecStoreVirtualTuple(writer.slot);
	tuple = form_tuple(&writer, table);

	if (ItemPointerIsValid(tid))
		replace_tuple(relation, tid, tuple);
	else
		simple_heap_insert(relation, tuple);

	*tid = tuple->t_self;
	writer.slot->tts_tid = tuple->t_self;
	writer.slot->tts_tableOid = RelationGetRelid(relation);

	/* Summarizing indexes, which only a user adds, want an entry even then. */
	if (!HeapTupleIsHeapOnly(tuple))
		write_indexes(&writer, relation);
	else if (!kept)
		compat_insert_summarizing_tuples(writer.target, writer.slot, writer.estate);
	heap_freetuple(tuple);
	writer_close(&writer, kept);
}

bool
heap_is_changing(Relation relation, ItemPointer tid)
{
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool changing = true;

	if (table_tuple_fetch_row_version(relation, tid, SnapshotAny, slot))
	{
		Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
		HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		changing = HeapTupleSatisfiesUpdate(tuple, GetCurrentCommandId(false), buffer) != TM_Ok &&
				   ((tuple->t_data->t_infomask & HEAP_XMAX_IS_MULTI) != 0 ||
					!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(tuple->t_data)));
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	ExecDropSingleTupleTableSlot(slot);
	return changing;
}

/* Opens the table of a (relation, address) pair from SQL.  It may be a shard. */
static Relation
open_addressed(FunctionCallInfo fcinfo, ItemPointer *tid)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "relation"));
	Relation relation = try_table_open(relid, AccessShareLock);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid),
				errhint("Pass a row's tableoid and ctid."));
	*tid = (ItemPointer) DatumGetPointer(arg_required(fcinfo, 1, "address"));
	if (pg_class_aclcheck(RelationGetRelid(relation), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(relation));
	if (relation->rd_tableam != GetHeapamTableAmRoutine() || !RelationIsPermanent(relation) ||
		relation->rd_rel->relrowsecurity || !ItemPointerIsValid(*tid) ||
		ItemPointerGetBlockNumber(*tid) >= RelationGetNumberOfBlocks(relation))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("relation \"%s\" has no such row", RelationGetRelationName(relation)));
	return relation;
}

SQL_ENTRY_POINT(idempotency_is_changing);

Datum
idempotency_is_changing(PG_FUNCTION_ARGS)
{
	ItemPointer tid;
	Relation relation = open_addressed(fcinfo, &tid);
	bool changing = heap_is_changing(relation, tid);

	table_close(relation, AccessShareLock);
	PG_RETURN_BOOL(changing);
}

SQL_ENTRY_POINT(idempotency_rely_on);

Datum
idempotency_rely_on(PG_FUNCTION_ARGS)
{
	ItemPointer tid;
	Relation relation = open_addressed(fcinfo, &tid);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	bool found = table_tuple_fetch_row_version(relation, tid, SnapshotAny, slot);

	if (found)
		durable_rely_on(slot);
	ExecDropSingleTupleTableSlot(slot);
	table_close(relation, AccessShareLock);
	PG_RETURN_BOOL(found);
}
