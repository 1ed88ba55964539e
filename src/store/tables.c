/*
 * tables.c
 *	  Finding the extension's tables, and checking that they may be used.
 *
 * What is learned from the catalog is kept until an invalidation arrives.  It
 * is trusted only under a lock on the table, since locking is what brings the
 * invalidations in.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "citus/citus.h"
#include "common/catalog.h"
#include "store/internal.h"

#define SCHEMA "idempotency"

typedef struct Table
{
	const char *name;
	bool valid;
	uint64 generation;
	Oid relid;
	bool only_own_indexes;
	Oid role; /* the last one that used it */
	AclMode privileges;
} Table;

/* In "columns", "-" stands for an expression. */
typedef struct WalkedIndex
{
	const char *name;
	const char *columns;
	TableId table;
	Oid id;
} WalkedIndex;

static Table tables[TABLE_COUNT] = {
	[TABLE_KEYS] = {"keys"},
	[TABLE_WORK] = {"_work"},
	[TABLE_LANE_CHECKS] = {"_lane_checks"},
};

static WalkedIndex indexes[INDEX_COUNT] = {
	[INDEX_BY_PRIORITY] = {"_work_by_priority", "queue stage priority - submitted_at due_at",
						   TABLE_WORK},
	[INDEX_BY_TIME] = {"_work_by_time", "queue stage due_at", TABLE_WORK},
	[INDEX_BY_LANE] = {"_work_by_lane", "queue lane holds_lane submitted_at run_id", TABLE_WORK},
	[INDEX_BY_STOP] = {"_work_by_stop", "queue stops_at", TABLE_WORK},
	[INDEX_LANE_CHECKS] = {"_lane_checks_pkey", "queue lane id", TABLE_LANE_CHECKS},
};

static void
relation_changed(Datum unused, Oid relid)
{
	for (int i = 0; i < TABLE_COUNT; i++)
		if (!OidIsValid(relid) || relid == tables[i].relid)
		{
			tables[i].valid = false;
			tables[i].generation++;
			if (i == TABLE_KEYS)
				citus_keys_table_changed();
		}
}

static void
privileges_changed(Datum unused, int cache, uint32 hash)
{
	relation_changed(unused, InvalidOid);
}

void
store_init(void)
{
	scope_map_init();
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, privileges_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, privileges_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, privileges_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, privileges_changed, (Datum) 0);
}

/* Scans rely on an index's columns, their order and their collation, not just on its name. */
static bool
index_fits(Relation relation, Oid index_id, const char *columns)
{
	Relation index;
	StringInfoData found;
	bool fits;

	if (!list_member_oid(RelationGetIndexList(relation), index_id))
		return false;
	index = index_open(index_id, AccessShareLock);
	fits = index->rd_index->indisvalid && index->rd_rel->relam == BTREE_AM_OID;
	initStringInfo(&found);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		AttrNumber column = index->rd_index->indkey.values[i];

		appendStringInfo(&found, "%s%s", i > 0 ? " " : "",
						 column > 0 ? NameStr(*attnumAttName(relation, column)) : "-");
		fits &=
			!OidIsValid(index->rd_indcollation[i]) || index->rd_indcollation[i] == C_COLLATION_OID;
	}
	index_close(index, AccessShareLock);
	return fits && strcmp(found.data, columns) == 0;
}

/* InvalidOid unless the table has a usable index of that name. */
static Oid
find_index(Relation relation, const WalkedIndex *index)
{
	Oid index_id = get_relname_relid(index->name, RelationGetNamespace(relation));

	return index_fits(relation, index_id, index->columns) ? index_id : InvalidOid;
}

static Oid
function_owner(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

/*
 * Direct writes fire only triggers that watch each row afterwards, as pg_repack's does.
 * A trigger runs as every caller, and as a superuser in the purge worker, so none of
 * its code may come from a role that merely has the TRIGGER privilege.
 */
static bool
can_fire(Relation relation, const Trigger *trigger)
{
	return !trigger->tgisinternal && TRIGGER_FOR_ROW(trigger->tgtype) &&
		   TRIGGER_FOR_AFTER(trigger->tgtype) && !trigger->tgdeferrable && trigger->tgnattr == 0 &&
		   trigger->tgoldtable == NULL && trigger->tgnewtable == NULL && trigger->tgqual == NULL &&
		   has_privs_of_role(function_owner(trigger->tgfoid), relation->rd_rel->relowner);
}

/* Names what has been done to the table that direct access would skip or misread. */
static const char *
find_alteration(TableId id, Relation relation, bool distributed)
{
	TupleDesc shape = RelationGetDescr(relation);

	if (relation->rd_rel->relrowsecurity)
		return "row security";
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &relation->trigdesc->triggers[i];

		if (!can_fire(relation, trigger) && !(distributed && trigger->tgisinternal))
			return "a trigger or foreign key";
	}
	if (relation->rd_rules != NULL)
		return "a rule";
	if (shape->constr != NULL && shape->constr->num_check > 0)
		return "a check constraint";
	if (!store_row_fits(id, shape, 0))
		return "altered columns";
	if (relation->rd_rel->relam != HEAP_TABLE_AM_OID || !RelationIsPermanent(relation))
		return "storage other than a logged heap";
	if (!OidIsValid(tables_primary_key(relation)))
		return "no primary key";
	if (id != TABLE_LANE_CHECKS && !index_fits(relation, tables_primary_key(relation), "key scope"))
		return "an altered primary key";
	return NULL;
}

/* Checks a table and finds its indexes, after an invalidation or on first use. */
static void
learn(TableId id, Relation relation)
{
	Table *table = &tables[id];
	uint64 generation = table->generation;
	List *others = RelationGetIndexList(relation);
	bool distributed = citus_manages(table->relid);
	const char *alteration;

	/*
	 * A table in another schema that took the name knows none of the stored keys, so their
	 * work would run again.
	 */
	if (RelationGetNamespace(relation) != catalog_extension_schema())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table idempotency.%s does not belong to the extension", table->name),
				errhint("Give the extension's schema the name idempotency again."));

	table->role = InvalidOid;
	if (id == TABLE_KEYS)
		citus_set_keys_distributed(distributed);
	alteration = find_alteration(id, relation, distributed);
	if (alteration != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table idempotency.%s has %s, which is not supported", table->name,
					   alteration),
				errhint("Undo that change. Only indexes and privileges may be added."));

	others = list_delete_oid(others, tables_primary_key(relation));
	for (int i = 0; i < INDEX_COUNT; i++)
		if (indexes[i].table == id)
		{
			indexes[i].id = find_index(relation, &indexes[i]);
			others = list_delete_oid(others, indexes[i].id);
		}
	table->only_own_indexes = others == NIL;

	/* The lookups above may themselves have brought an invalidation. */
	table->valid = generation == table->generation;
}

bool
tables_are_privileged(TableId id, LOCKMODE mode)
{
	AclMode needed = mode == AccessShareLock ? ACL_SELECT : WRITER_PRIVILEGES;

	return tables[id].role == GetUserId() && (tables[id].privileges & needed) == needed;
}

static void
check_privilege(TableId id, Relation relation, LOCKMODE mode)
{
	Table *table = &tables[id];

	if (table->role != GetUserId())
	{
		/* A view or a prepared statement calls us without the check that the parser makes. */
		if (!compat_may_use_schema(RelationGetNamespace(relation), GetUserId()))
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, SCHEMA);
		table->privileges =
			pg_class_aclmask(table->relid, GetUserId(), WRITER_PRIVILEGES, ACLMASK_ALL);
		table->role = GetUserId();
	}
	if (!tables_are_privileged(id, mode) && !store_confines(GetUserId(), mode != AccessShareLock))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table idempotency.%s", table->name),
				errhint("Have the extension's owner call idempotency.grant_access for role \"%s\".",
						GetUserNameFromId(GetUserId(), false)));
}

Relation
tables_open(TableId id, LOCKMODE mode)
{
	Table *table = &tables[id];
	Relation relation;

	if (table->valid)
	{
		LockRelationOid(table->relid, mode);
		if (!table->valid)
			UnlockRelationOid(table->relid, mode);
	}
	if (!table->valid)
		table->relid =
			RangeVarGetRelid(makeRangeVar(SCHEMA, pstrdup(table->name), -1), mode, false);

	relation = table_open(table->relid, NoLock);
	if (!table->valid)
		learn(id, relation);
	check_privilege(id, relation, mode);
	return relation;
}

void
store_check_keys(void)
{
	table_close(tables_open(TABLE_KEYS, AccessShareLock), AccessShareLock);
}

Relation
tables_open_index(Relation relation, WalkIndex index)
{
	WalkedIndex *walked = &indexes[index];

	/* Renaming a rebuilt index into place does not invalidate its table, so a miss may be stale. */
	if (!OidIsValid(walked->id))
	{
		AcceptInvalidationMessages();
		walked->id = find_index(relation, walked);
	}
	if (OidIsValid(walked->id))
		return index_open(walked->id, AccessShareLock);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("index idempotency.%s does not exist", walked->name),
			errdetail(
				"An index of that name does not count if it is invalid or has other columns."),
			errhint("Create it again, as the extension's install script does."));
}

Oid
tables_primary_key(Relation relation)
{
	if (!relation->rd_indexvalid)
		list_free(RelationGetIndexList(relation));
	return relation->rd_pkindex;
}

uint64
tables_generation(TableId id)
{
	return tables[id].valid ? tables[id].generation + 1 : 0;
}

bool
tables_only_own_indexes(TableId id)
{
	return tables[id].valid && tables[id].only_own_indexes;
}

const char *
tables_name(TableId id)
{
	return tables[id].name;
}
