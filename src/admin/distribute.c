/*
 * distribute.c
 *	  Who may spread the keys over a cluster, and when.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"

#include "admin/admin.h"
#include "citus/citus.h"
#include "common/call.h"
#include "store/store.h"

static void
require_coordinator(void)
{
	if (!OidIsValid(get_extension_oid("citus", true)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys without Citus"),
				errdetail("Extension \"citus\" is not installed in this database."),
				errhint("Set up a Citus cluster first. A single server needs no such call."));
	if (!citus_is_coordinator())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot distribute idempotency keys from a worker"),
				errhint("Call distribute on the coordinator."));
}

SQL_ENTRY_POINT(idempotency_distribute);

Datum
idempotency_distribute(PG_FUNCTION_ARGS)
{
	admin_require_owner("distribute");
	PreventCommandIfReadOnly("distribute()");
	require_coordinator();
	store_check_keys();
	citus_distribute();
	PG_RETURN_VOID();
}
