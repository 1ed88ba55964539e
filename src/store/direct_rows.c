/*
 * direct_rows.c
 *	  Single rows of a plain table, without the executor.
 *
 * The caller has the key's lock, so no other call of ours is changing these rows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "commands/trigger.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/internal.h"

/* What the executor's index routines need in order to write one table. */
typedef struct TableWriter
{
	uint64 generation;
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *slot;
	TupleDesc leading; /* the columns that every key row has */
	List *index_ids;
} TableWriter;

static TableWriter kept_writers[TABLE_COUNT];

/* A scan tests a whole page of entries at once, and texteq would look the collation up for each. */
static Datum
same_bytes(PG_FUNCTION_ARGS)
{
	const text *a = PG_GETARG_TEXT_PP(0);
	const text *b = PG_GETARG_TEXT_PP(1);

	PG_RETURN_BOOL(VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
				   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0);
}

void
bound_text_equal(ScanKey bound, AttrNumber column, const text *value)
{
	static FmgrInfo equals = {.fn_addr = same_bytes,
							  .fn_oid = F_TEXTEQ,
							  .fn_nargs = 2,
							  .fn_strict = true};

	ScanKeyEntryInitializeWithInfo(bound, 0, column, BTEqualStrategyNumber, InvalidOid,
								   C_COLLATION_OID, &equals, PointerGetDatum(value));
}

static Found
read_found(TupleTableSlot *slot, TableId table, Entry *entry, Snapshot snapshot, bool durably)
{
	Found found = {InvalidTransactionId, InvalidTransactionId};
	HeapTuple tuple;

	if (durably)
		durable_rely_on(slot);
	if (snapshot->snapshot_type == SNAPSHOT_DIRTY)
		found.locker = row_version_locker(slot);
	tuple = ExecCopySlotHeapTuple(slot);
	store_row_from_tuple(table, tuple, slot->tts_tupleDescriptor, 0, store_row_of(entry, table));
	found.inserter = HeapTupleHeaderGetXmin(tuple->t_data);
	*(table == TABLE_KEYS ? &entry->row_tid : &entry->work_tid) = slot->tts_tid;
	return found;
}

static Found
search_row(Relation relation, TableId table, Entry *entry, Snapshot snapshot, bool durably)
{
	/* Only writers search in these two ways.  They keep the index locked, to write it next. */
	bool writing =
		snapshot == SnapshotSelf || (snapshot->snapshot_type == SNAPSHOT_DIRTY && durably);
	Relation index =
		index_open(tables_primary_key(relation), writing ? RowExclusiveLock : AccessShareLock);
	IndexScanDesc scan = compat_index_beginscan(relation, index, snapshot, 2);
	TupleTableSlot *slot = NULL;
	Found found = {InvalidTransactionId, InvalidTransactionId};
	ScanKeyData bounds[2];

	bound_text_equal(&bounds[0], 1, entry->id.key);
	bound_text_equal(&bounds[1], 2, entry->id.scope);
	index_rescan(scan, bounds, 2, NULL, 0);

	/* A new key has no index entry, and then needs no slot either. */
	while (!TransactionIdIsValid(found.inserter) &&
		   index_getnext_tid(scan, ForwardScanDirection) != NULL)
	{
		if (slot == NULL)
			slot = table_slot_create(relation, NULL);
		if (index_fetch_heap(scan, slot))
			found = read_found(slot, table, entry, snapshot, durably);
	}

	if (slot != NULL)
		ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
	index_close(index, writing ? NoLock : AccessShareLock);
	return found;
}

Found
direct_find_row(Relation relation, TableId table, Entry *entry, Snapshot snapshot, bool durably)
{
	Found found = {InvalidTransactionId, InvalidTransactionId};

	ItemPointerSetInvalid(table == TABLE_KEYS ? &entry->row_tid : &entry->work_tid);

	/* The walk has the row's page pinned, so no other row can have taken its address. */
	if (table == TABLE_WORK && ItemPointerIsValid(&entry->walked_tid))
	{
		TupleTableSlot *slot = table_slot_create(relation, NULL);

		if (table_tuple_fetch_row_version(relation, &entry->walked_tid, snapshot, slot))
			found = read_found(slot, table, entry, snapshot, durably);
		ExecDropSingleTupleTableSlot(slot);
	}
	return TransactionIdIsValid(found.inserter)
			   ? found
			   : search_row(relation, table, entry, snapshot, durably);
}

static void
writer_build(TableWriter *writer, Relation relation)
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
writer_open(TableWriter *writer, Relation relation, TableId table)
{
	TableWriter *kept = &kept_writers[table];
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
writer_close(TableWriter *writer, bool kept)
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

static const char *
primary_key_name(const TableWriter *writer)
{
	for (int i = 0; i < writer->target->ri_NumIndices; i++)
		if (writer->target->ri_IndexRelationDescs[i]->rd_index->indisprimary)
			return RelationGetRelationName(writer->target->ri_IndexRelationDescs[i]);
	return "";
}

/* The primary key is the backstop, should someone write a key without its lock. */
static void
write_indexes(TableWriter *writer, Relation relation)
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
			strcmp(error->constraint_name, primary_key_name(writer)) != 0)
			PG_RE_THROW();
		FlushErrorState();
		error->sqlerrcode = ERRCODE_T_R_SERIALIZATION_FAILURE;
		error->message = "an idempotency key was stored by a concurrent transaction";
		error->hint = "Retry the transaction.";
		ReThrowError(error);
	}
	PG_END_TRY();
}

/* A key row leaves its last columns out if all are NULL, which keeps its header short. */
static HeapTuple
form_tuple(const TableWriter *writer, TableId table)
{
	const TupleTableSlot *slot = writer->slot;
	TupleDesc shape = table == TABLE_KEYS ? writer->leading : slot->tts_tupleDescriptor;

	for (int i = shape->natts; i < slot->tts_tupleDescriptor->natts; i++)
		if (!slot->tts_isnull[i])
			shape = slot->tts_tupleDescriptor;
	return heap_form_tuple(shape, slot->tts_values, slot->tts_isnull);
}

/* Raises 40001 if plain SQL, which does not take the key's lock, changed the row first. */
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

/*
 * Fires the AFTER ROW triggers for one write.  pg_repack logs changes with such a
 * trigger, and would lose any key that it was not told of.  Either address is
 * invalid if the row had no such version.
 */
static void
fire_triggers(Relation relation, ItemPointer old_tid, ItemPointer new_tid)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ResultRelInfo *target = makeNode(ResultRelInfo);
	TupleTableSlot *slot = table_slot_create(relation, &estate->es_tupleTable);

	InitResultRelInfo(target, relation, 0, NULL, 0);
	if (ItemPointerIsValid(new_tid) &&
		!table_tuple_fetch_row_version(relation, new_tid, SnapshotAny, slot))
		elog(ERROR, "could not find the row that was just written");

	AfterTriggerBeginQuery();
	if (!ItemPointerIsValid(old_tid))
		ExecARInsertTriggers(estate, target, slot, NIL, NULL);
	else if (ItemPointerIsValid(new_tid))
		compat_queue_update_triggers(estate, target, old_tid, slot);
	else
		compat_queue_delete_triggers(estate, target, old_tid);
	AfterTriggerEndQuery(estate);

	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
}

/* This and direct_remove_row start a new command: the current one may have written the row. */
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
direct_remove_row(Relation relation, ItemPointer tid)
{
	ItemPointerData old_tid = *tid;
	TM_FailureData failure;

	CheckCmdReplicaIdentity(relation, CMD_DELETE);
	CommandCounterIncrement();
	check_undisturbed(relation, heap_delete(relation, tid, GetCurrentCommandId(true),
											InvalidSnapshot, true, &failure, false));
	ItemPointerSetInvalid(tid);
	if (relation->trigdesc != NULL)
		fire_triggers(relation, &old_tid, tid);
}

void
direct_write_row(Relation relation, TableId table, const void *row, ItemPointer tid)
{
	TableWriter writer;
	bool kept = writer_open(&writer, relation, table);
	ItemPointerData old_tid = *tid;
	HeapTuple tuple;

	ExecClearTuple(writer.slot);
	store_row_to_values(table, row, RelationGetDescr(relation)->natts, writer.slot->tts_values,
						writer.slot->tts_isnull);
	ExecStoreVirtualTuple(writer.slot);
	tuple = form_tuple(&writer, table);

	if (ItemPointerIsValid(tid))
		replace_tuple(relation, tid, tuple);
	else
		simple_heap_insert(relation, tuple);

	*tid = tuple->t_self;
	writer.slot->tts_tid = tuple->t_self;
	writer.slot->tts_tableOid = RelationGetRelid(relation);

	/* A HOT update needs no index entries, except in a summarizing index that a user has added. */
	if (!HeapTupleIsHeapOnly(tuple))
		write_indexes(&writer, relation);
	else if (!kept)
		compat_insert_summarizing_tuples(writer.target, writer.slot, writer.estate);
	heap_freetuple(tuple);
	writer_close(&writer, kept);
	if (relation->trigdesc != NULL)
		fire_triggers(relation, &old_tid, tid);
}
