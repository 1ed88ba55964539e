/*
 * grant.c
 *	  Letting a role use the extension.
 *
 * Functions keep PUBLIC's EXECUTE.  USAGE on the schema is the gate, and the
 * store checks the tables' privileges on every call.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "admin/admin.h"
#include "citus/citus.h"
#include "common/call.h"
#include "common/sql.h"

static const char needed_grants[] =
#include "admin/needed_grants.inc"
	;

static void
grant_one(HeapTuple row, TupleDesc shape, const char *grantee)
{
	const char *privilege = SPI_getvalue(row, shape, 1);
	const char *object = SPI_getvalue(row, shape, 2);
	bool isnull;

	/* GRANT itself would only warn. */
	if (!DatumGetBool(SPI_getbinval(row, shape, 3, &isnull)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to grant %s on %s", privilege, object),
				errhint("Call grant_access as a superuser or as the extension's owner."));
	(void) sql_run(psprintf("GRANT %s ON %s TO %s", privilege, object, grantee), 0, NULL, NULL);
}

SQL_ENTRY_POINT(idempotency_grant_access);

Datum
idempotency_grant_access(PG_FUNCTION_ARGS)
{
	const char *grantee = quote_identifier(GetUserNameFromId(admin_arg_role(fcinfo, 0), false));
	Datum read_only = BoolGetDatum(arg_bool(fcinfo, 1, false));
	const SPITupleTable *needed;

	SPI_connect();
	(void) sql_run(needed_grants, 1, (Oid[]){BOOLOID}, &read_only);
	needed = SPI_tuptable;
	for (uint64 i = 0; i < needed->numvals; i++)
		grant_one(needed->vals[i], needed->tupdesc, grantee);
	citus_copy_view_grants();
	SPI_finish();
	PG_RETURN_VOID();
}
