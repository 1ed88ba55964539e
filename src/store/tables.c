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
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "store/queue.h"
#include "store/tables.h"

#define MAX_OWN_INDEXES 5

typedef struct Table
{
	const char *name;
	const char *index_names[MAX_OWN_INDEXES];

	bool valid;
	uint64 generation;
	Oid relid;
	Oid index_ids[MAX_OWN_INDEXES];
	bool only_own_indexes;
	bool distributed;
	Oid reader; /* the last role found to have the privilege */
	Oid writer;
} Table;

static Table tables[TABLE_COUNT] = {
	[TABLE_KEYS] = {"keys", {"keys_pkey"}},
	[TABLE_WORK] = {"_work",
					{"_work_pkey", INDEX_BY_PRIORITY, INDEX_BY_TIME, INDEX_BY_LANE, INDEX_BY_STOP}},
	[TABLE_LANE_CHECKS] = {"_lane_checks", {INDEX_LANE_CHECKS}},
};

static void
relation_changed(Datum unused, Oid relid)
{
	for (int i = 0; i < TABLE_COUNT; i++)
		if (!OidIsValid(relid) || relid == tables[i].relid)
		{
			tables[i].valid = false;
			tables[i].generation++;
		}
}

static void
roles_changed(Datum unused, int cache, uint32 hash)
{
	relation_changed(unused, InvalidOid);
}

void
tables_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, roles_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, roles_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, roles_changed, (Datum) 0);
}

bool
store_relation_is_distributed(Oid relid)
{
	Oid catalog_id = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	if (!OidIsValid(catalog_id))
		return false;
	catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog,
							  get_relname_relid("pg_dist_partition_logical_relid_index",
												PG_CATALOG_NAMESPACE),
							  true, NULL, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Probes rely on its columns, their order and their collation. */
static bool
is_keyed_by_name(Relation relation)
{
	static const char *const names[] = {"key", "scope"};
	Relation index = index_open(tables_primary_key(relation), AccessShareLock);
	bool fits = IndexRelationGetNumberOfKeyAttributes(index) == lengthof(names);

	for (size_t i = 0; fits && i < lengthof(names); i++)
		fits =
			index->rd_index->indkey.values[i] == get_attnum(RelationGetRelid(relation), names[i]) &&
			index->rd_indcollation[i] == C_COLLATION_OID;
	index_close(index, AccessShareLock);
	return fits;
}

/* Names what has been done to the table that direct access would skip or misread. */
static const char *
find_alteration(TableId id, Relation relation, bool distributed)
{
	TupleDesc shape = RelationGetDescr(relation);

	if (relation->rd_rel->relrowsecurity)
		return "row security";
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
		if (!distributed || !relation->trigdesc->triggers[i].tgisinternal)
			return "a trigger or foreign key";
	if (relation->rd_rules != NULL)
		return "a rule";
	if (shape->constr != NULL && shape->constr->num_check > 0)
		return "a check constraint";
	if (!row_matches_shape(id, shape))
		return "altered columns";
	if (relation->rd_rel->relam != HEAP_TABLE_AM_OID || !RelationIsPermanent(relation))
		return "storage other than a logged heap";
	if (!OidIsValid(tables_primary_key(relation)))
		return "no primary key";
	if (id != TABLE_LANE_CHECKS && !is_keyed_by_name(relation))
		return "an altered primary key";
	return NULL;
}

static void
learn(TableId id, Relation relation)
{
	Table *table = &tables[id];
	uint64 generation = table->generation;
	List *others = RelationGetIndexList(relation);
	const char *alteration;

	table->reader = table->writer = InvalidOid;
	table->distributed = store_relation_is_distributed(table->relid);
	alteration = find_alteration(id, relation, table->distributed);
	if (alteration != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table idempotency.%s has %s, which is not supported", table->name,
					   alteration),
				errhint("Undo that change. Only indexes and privileges may be added."));

	for (int i = 0; i < MAX_OWN_INDEXES && table->index_names[i] != NULL; i++)
	{
		table->index_ids[i] =
			get_relname_relid(table->index_names[i], RelationGetNamespace(relation));
		others = list_delete_oid(others, table->index_ids[i]);
	}
	table->only_own_indexes = others == NIL;

	/* The lookups above may themselves have brought an invalidation. */
	table->valid = generation == table->generation;
}

static void
check_privilege(Table *table, bool write)
{
	Oid *allowed = write ? &table->writer : &table->reader;
	AclMode needed = write ? ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE : ACL_SELECT;

	if (*allowed == GetUserId())
		return;
	if (pg_class_aclmask(table->relid, GetUserId(), needed, ACLMASK_ALL) != needed)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table idempotency.%s", table->name),
				errhint("Have the extension's owner call idempotency.grant_access for role \"%s\".",
						GetUserNameFromId(GetUserId(), false)));
	*allowed = GetUserId();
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
			RangeVarGetRelid(makeRangeVar("idempotency", pstrdup(table->name), -1), mode, false);

	relation = table_open(table->relid, NoLock);
	if (!table->valid)
		learn(id, relation);
	check_privilege(table, mode != AccessShareLock);
	return relation;
}

Relation
tables_open_index(TableId id, const char *name)
{
	const Table *table = &tables[id];

	for (int i = 0; i < MAX_OWN_INDEXES && table->index_names[i] != NULL; i++)
		if (strcmp(table->index_names[i], name) == 0 && OidIsValid(table->index_ids[i]))
			return index_open(table->index_ids[i], AccessShareLock);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("index idempotency.%s does not exist", name),
			errhint("Create it again, as the extension's install script does."));
}

Oid
tables_primary_key(Relation relation)
{
	if (!relation->rd_indexvalid)
		list_free(RelationGetIndexList(relation));
	return relation->rd_pkindex;
}

bool
tables_distributed(void)
{
	return tables[TABLE_KEYS].distributed;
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
