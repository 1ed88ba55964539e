/*
 * scope_map.c
 *	  This backend's copy of the policies and the grants, found by scope.
 *
 * Every call needs them, so each table is read whole and kept.  A trigger on it sends the
 * server's own invalidation message for the table.  Other sessions get that when the change
 * commits, and the writer gets it at once, and again if it rolls back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/call.h"
#include "common/catalog.h"
#include "store/internal.h"

typedef struct ScopeName
{
	const char *bytes;
	int length;
} ScopeName;

typedef struct ScopeRows
{
	ScopeName name;
	List *rows;
	char status;
} ScopeRows;

#define SH_PREFIX scopes
#define SH_ELEMENT_TYPE ScopeRows
#define SH_KEY_TYPE ScopeName
#define SH_KEY name
#define SH_HASH_KEY(table, name) hash_bytes((const unsigned char *) (name).bytes, (name).length)
#define SH_EQUAL(table, a, b) \
	((a).length == (b).length && memcmp((a).bytes, (b).bytes, (a).length) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static ScopeCatalog catalog = {1, 1, 1};
static bool oids_are_current;

static void
relation_changed(Datum unused, Oid relid)
{
	/* While the OIDs are missing or being looked up, any relation could turn out to be ours. */
	bool any = !OidIsValid(relid) || !OidIsValid(catalog.confined);

	if (any || relid == catalog.policies)
		catalog.policies_version++;
	if (any || relid == catalog.grants || relid == catalog.confined)
		catalog.grants_version++;
	if (any || relid == catalog.keys || relid == catalog.confined)
	{
		catalog.privileges_version++;
		oids_are_current = false;
	}
}

static void
role_changed(Datum unused, int cache, uint32 hash)
{
	catalog.privileges_version++;
}

void
scope_map_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, role_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, role_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, role_changed, (Datum) 0);
}

const ScopeCatalog *
scope_catalog(void)
{
	AcceptInvalidationMessages();
	while (!oids_are_current)
	{
		uint64 version = catalog.privileges_version;
		Oid schema;

		catalog.confined = InvalidOid;
		schema = catalog_extension_schema();
		catalog.keys = get_relname_relid("keys", schema);
		catalog.policies = get_relname_relid("_policies", schema);
		catalog.grants = get_relname_relid("_grants", schema);
		catalog.confined = get_relname_relid("_confined", schema);
		oids_are_current = version == catalog.privileges_version;
	}
	return &catalog;
}

bool
store_is_updated(void)
{
	return OidIsValid(scope_catalog()->policies);
}

static void
add_row(ScopeMap *map, HeapTuple tuple, TupleDesc shape)
{
	MemoryContext caller = MemoryContextSwitchTo(map->context);
	void *row = palloc(map->row_size);
	const text *scope;
	ScopeRows *entry;
	bool found;

	store_row_from_tuple(map->table, heap_copytuple(tuple), shape, 0, row);
	scope = *(text **) row; /* both kinds of row begin with it */
	if (map->scopes == NULL)
		map->scopes = scopes_create(map->context, 64, NULL);
	entry = scopes_insert(map->scopes,
						  (ScopeName){VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope)}, &found);
	entry->rows = lappend(found ? entry->rows : NIL, row);
	MemoryContextSwitchTo(caller);
}

/*
 * Reads the latest commits whatever the isolation level, as for a catalog.  The scan leaves the
 * snapshot out, since under SERIALIZABLE it would then take a predicate lock.
 */
static void
read_table(ScopeMap *map, Relation relation)
{
	Snapshot latest = RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(relation)));
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	TableScanDesc scan = table_beginscan(relation, SnapshotAny, 0, NULL);

	if (!store_row_fits(map->table, RelationGetDescr(relation), 0))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table idempotency.%s has altered columns, which is not supported",
					   RelationGetRelationName(relation)),
				errhint("Undo that change. Only indexes and privileges may be added."));
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
		if (table_tuple_satisfies_snapshot(relation, slot, latest))
			add_row(map, ExecFetchSlotHeapTuple(slot, false, NULL), RelationGetDescr(relation));
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(latest);
}

void
scope_map_read(ScopeMap *map, Oid relid)
{
	Relation relation;

	if (map->context == NULL)
		map->context =
			AllocSetContextCreate(CacheMemoryContext, "idempotency scopes", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(map->context);
	map->scopes = NULL;

	relation = OidIsValid(relid) ? try_table_open(relid, AccessShareLock) : NULL;
	if (relation != NULL)
	{
		read_table(map, relation);
		table_close(relation, AccessShareLock);
	}
}

const List *
scope_map_find(const ScopeMap *map, const text *scope, int length)
{
	const ScopeRows *entry =
		map->scopes != NULL ? scopes_lookup(map->scopes, (ScopeName){VARDATA_ANY(scope), length})
							: NULL;

	return entry != NULL ? entry->rows : NIL;
}

int
scope_parent_length(const text *scope, int length)
{
	do
		length--;
	while (length > 0 && VARDATA_ANY(scope)[length] != '/');
	return length;
}

SQL_ENTRY_POINT(idempotency_scopes_changed);

Datum
idempotency_scopes_changed(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("_scopes_changed can only be called as a trigger"));
	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}
