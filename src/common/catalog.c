/*
 * catalog.c
 *	  Questions to the server's catalog that it has no function for.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_extension.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"

HeapTuple
catalog_find(Oid catalog, Oid index, AttrNumber column, RegProcedure equals, Datum value,
			 Snapshot snapshot)
{
	Relation table = table_open(catalog, AccessShareLock);
	ScanKeyData bound;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&bound, column, BTEqualStrategyNumber, equals, value);
	scan = systable_beginscan(table, index, true, snapshot, 1, &bound);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return row;
}

Oid
catalog_extension_schema(void)
{
	HeapTuple row =
		catalog_find(ExtensionRelationId, ExtensionNameIndexId, Anum_pg_extension_extname, F_NAMEEQ,
					 CStringGetDatum("idempotency"), NULL);

	return row != NULL ? ((Form_pg_extension) GETSTRUCT(row))->extnamespace : InvalidOid;
}

const char *
catalog_recorded_schema(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	return isTempNamespace(schema) ? "pg_temp" : get_namespace_name(schema);
}

Oid
catalog_partition_root(Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	List *ancestors = relation->rd_rel->relispartition ? get_partition_ancestors(relid) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : relid;
}
