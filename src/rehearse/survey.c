/*
 * survey.c
 *	  Finding the rows that a stretch of this transaction's commands wrote.
 *
 * Whatever writes to a table, be it a trigger or a function, keeps a lock on it.
 * Each locked table is scanned with two snapshots that differ only in their
 * command id, so that the rows which only one of them sees are our own writes,
 * whatever other sessions commit meanwhile.  A table that got new storage has no
 * earlier state to see, until the commands are rolled back.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "common/catalog.h"
#include "rehearse/rehearse.h"

#define WRITE_LOCKS \
	(LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(ExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock))

/* The database at two of this transaction's commands. */
typedef struct Stretch
{
	Snapshot before;
	Snapshot after;
} Stretch;

CommandId
survey_mark(void)
{
	CommandCounterIncrement();
	return GetCurrentCommandId(false);
}

static Snapshot
snapshot_at(Snapshot base, CommandId command)
{
	Snapshot copy;

	PushCopiedSnapshot(base);
	GetActiveSnapshot()->curcid = command;
	copy = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return copy;
}

static Stretch
stretch_begin(CommandId since)
{
	CommandId now = survey_mark();
	Stretch stretch = {.after = snapshot_at(GetLatestSnapshot(), now)};

	stretch.before = snapshot_at(stretch.after, since);
	return stretch;
}

static void
stretch_end(Stretch stretch)
{
	UnregisterSnapshot(stretch.before);
	UnregisterSnapshot(stretch.after);
}

static List *
locked_relations(void)
{
	const LockData *all = GetLockStatusData();
	List *relids = NIL;

	for (int i = 0; i < all->nelements; i++)
	{
		const LockInstanceData *lock = &all->locks[i];

		if (lock->pid == MyProcPid && lock->locktag.locktag_type == LOCKTAG_RELATION &&
			(lock->holdMask & WRITE_LOCKS) != 0 &&
			!IsCatalogRelationOid(lock->locktag.locktag_field2))
			relids = lappend_oid(relids, lock->locktag.locktag_field2);
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

/* The file of a table under a snapshot, or InvalidOid if it had no rows of its own then. */
static Oid
storage_at(Oid relid, Snapshot snapshot)
{
	HeapTuple tuple = catalog_find(RelationRelationId, ClassOidIndexId, Anum_pg_class_oid, F_OIDEQ,
								   ObjectIdGetDatum(relid), snapshot);
	Form_pg_class class = tuple != NULL ? (Form_pg_class) GETSTRUCT(tuple) : NULL;

	if (class == NULL || (class->relkind != RELKIND_RELATION && class->relkind != RELKIND_MATVIEW))
		return InvalidOid;
	return class->relfilenode;
}

/* NULL for what is gone, or holds no rows itself. */
static Relation
open_table(Oid relid)
{
	Relation relation = try_relation_open(relid, AccessShareLock);
	char kind;

	if (relation == NULL)
		return NULL;
	kind = relation->rd_rel->relkind;
	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
	{
		relation_close(relation, AccessShareLock);
		return NULL;
	}
	if (relation->rd_tableam != GetHeapamTableAmRoutine() || citus_manages(relid))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("rehearse cannot see what is written to table \"%s\"",
					   RelationGetRelationName(relation)),
				errdetail("The table is foreign or distributed, or is not stored as a heap."),
				errhint("Rehearse on a copy of the data in ordinary tables."));
	return relation;
}

static Footprint *
footprint_for(Survey *survey, Relation relation)
{
	Oid root = catalog_partition_root(relation);
	char *schema = get_namespace_name(get_rel_namespace(root));
	char *name = get_rel_name(root);
	MemoryContext caller;
	Footprint *footprint;
	ListCell *cell;

	foreach (cell, survey->footprints)
	{
		footprint = lfirst(cell);
		if (strcmp(footprint->schema, schema) == 0 && strcmp(footprint->name, name) == 0)
			return footprint;
	}

	caller = MemoryContextSwitchTo(survey->context);
	footprint = palloc0(sizeof(Footprint));
	footprint->schema = pstrdup(schema);
	footprint->name = pstrdup(name);
	footprint->relid = root;
	footprint->context = survey->context;
	survey->footprints = lappend(survey->footprints, footprint);
	MemoryContextSwitchTo(caller);
	return footprint;
}

static RowFate
fate_of_old(TupleTableSlot *row)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(row, false, NULL);
	ItemPointerData next = tuple->t_data->t_ctid;

	/* Only a deleted row points to itself.  One that changed partition has a marker here. */
	return ItemPointerEquals(&tuple->t_self, &next) ? FATE_DELETED : FATE_UPDATED;
}

/*
 * Finds the rows that only one snapshot sees, where a NULL one sees nothing.
 * Unless they are to be recorded, the first is enough.
 */
static void
scan_table(Survey *survey, Relation relation, Snapshot before, Snapshot after, bool record)
{
	VisibleRows visible = visible_rows_begin(relation);
	TableScanDesc scan = table_beginscan(relation, SnapshotAny, 0, NULL);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	RowReader *reader = NULL;

	while ((record || reader == NULL) && table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		bool was = before != NULL && table_tuple_satisfies_snapshot(relation, row, before);
		bool is = after != NULL && table_tuple_satisfies_snapshot(relation, row, after);
		RowFate fate = FATE_ADDED;

		CHECK_FOR_INTERRUPTS();
		if (was == is)
			continue;
		if (reader == NULL)
		{
			Footprint *footprint = footprint_for(survey, relation);

			footprint->has_policies |= visible.queries != NIL;
			reader = difference_reader(footprint, relation);
		}
		if (was)
			fate = after != NULL ? fate_of_old(row) : FATE_DELETED;
		if (record)
			difference_add_row(reader, row, fate,
							   visible_rows_include(&visible, row, is ? after : before));
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	visible_rows_end();
}

static void
survey_tables(Survey *survey, CommandId since, bool record)
{
	Stretch stretch = stretch_begin(since);
	ListCell *cell;

	foreach (cell, locked_relations())
	{
		Oid relid = lfirst_oid(cell);
		Oid old_storage = storage_at(relid, stretch.before);
		bool replaced = old_storage != storage_at(relid, stretch.after);
		Relation relation = open_table(relid);

		if (record && replaced && OidIsValid(old_storage))
		{
			MemoryContext caller = MemoryContextSwitchTo(survey->context);

			survey->replaced = lappend_oid(survey->replaced, relid);
			MemoryContextSwitchTo(caller);
		}
		if (relation == NULL)
			continue;
		if (replaced)
			footprint_for(survey, relation);
		scan_table(survey, relation, replaced ? NULL : stretch.before, stretch.after, record);
		relation_close(relation, AccessShareLock);
	}
	stretch_end(stretch);
}

void
survey_list_tables(Survey *survey, CommandId since)
{
	survey_tables(survey, since, false);
}

void
survey_record(Survey *survey, CommandId since)
{
	survey_tables(survey, since, true);
}

void
survey_record_replaced(Survey *survey)
{
	ListCell *cell;

	foreach (cell, survey->replaced)
	{
		Relation relation = open_table(lfirst_oid(cell));
		Snapshot snapshot;

		if (relation == NULL)
			continue;
		snapshot = RegisterSnapshot(GetLatestSnapshot());
		scan_table(survey, relation, snapshot, NULL, true);
		UnregisterSnapshot(snapshot);
		relation_close(relation, AccessShareLock);
	}
}
