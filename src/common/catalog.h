/*
 * catalog.h
 *	  Questions to the server's catalog that it has no function for.
 */
#ifndef IDEMPOTENCY_CATALOG_H
#define IDEMPOTENCY_CATALOG_H

#include "utils/rel.h"
#include "utils/snapshot.h"

/* A copy of the one row that an index of a catalog has for a value, or NULL. */
extern HeapTuple catalog_find(Oid catalog, Oid index, AttrNumber column, RegProcedure equals,
							  Datum value, Snapshot snapshot);

/* The schema that the extension was created in, whatever it is called now. */
extern Oid catalog_extension_schema(void);

/* A table's schema as requests name it, with "pg_temp" for any session's.  NULL if it is gone. */
extern const char *catalog_recorded_schema(Oid relid);

/* The table at the top of its partition tree, which may be itself. */
extern Oid catalog_partition_root(Relation relation);

#endif
