/*
 * grant.c
 *	  Letting a role use the extension.
 *
 * Functions keep PUBLIC's EXECUTE.  USAGE on the schema is the gate, and the
 * store checks the tables' privileges on every call.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "admin/distribute.h"
#include "common/call.h"
#include "store/store.h"

/*
 * Each privilege, its object, and whether the caller may grant it.  They are
 * granted singly, since one GRANT acts as only one of the caller's roles.
 */
#define NEEDED_GRANTS \
	"SELECT 'USAGE', 'schema idempotency', " \
	"       has_schema_privilege('idempotency', 'USAGE WITH GRANT OPTION') " \
	"UNION ALL " \
	"(SELECT privilege, format('table idempotency.%I', c.relname), " \
	"        has_table_privilege(c.oid, privilege || ' WITH GRANT OPTION') " \
	" FROM pg_extension AS e " \
	" JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid " \
	" JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid " \
	" CROSS JOIN unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege " \
	" WHERE e.extname = 'idempotency' AND d.deptype = 'e' AND c.relkind IN ('r', 'v') " \
	"   AND c.relnamespace = e.extnamespace " \
	"   AND (privilege = 'SELECT' OR (c.relkind = 'r' AND NOT $1)) " \
	" ORDER BY 2, 1)"

static const char *
quoted_role(Oid role)
{
	const char *name = GetUserNameFromId(role, true);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("role with OID %u does not exist", role),
				errhint("Pass the name of an existing role."));
	return quote_identifier(name);
}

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
	if (SPI_execute(psprintf("GRANT %s ON %s TO %s", privilege, object, grantee), false, 0) !=
		SPI_OK_UTILITY)
		elog(ERROR, "could not grant %s on %s", privilege, object);
}

SQL_ENTRY_POINT(idempotency_grant_access);

Datum
idempotency_grant_access(PG_FUNCTION_ARGS)
{
	const char *grantee = quoted_role(DatumGetObjectId(arg_required(fcinfo, 0, "grantee")));
	Datum read_only = BoolGetDatum(arg_bool(fcinfo, 1, false));
	const SPITupleTable *needed;

	SPI_connect();
	if (SPI_execute_with_args(NEEDED_GRANTS, 1, (Oid[]){BOOLOID}, &read_only, NULL, false, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not list the extension's relations");
	needed = SPI_tuptable;
	for (uint64 i = 0; i < needed->numvals; i++)
		grant_one(needed->vals[i], needed->tupdesc, grantee);
	if (store_relation_is_distributed(
			RangeVarGetRelid(makeRangeVar("idempotency", "keys", -1), NoLock, false)))
		distribute_view_grants();
	SPI_finish();
	PG_RETURN_VOID();
}
