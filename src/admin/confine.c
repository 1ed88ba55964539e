/*
 * confine.c
 *	  Giving a role some scopes only, and taking a role's access back.
 *
 * store/access.c enforces the scopes.  The SQL here runs under a fixed search_path.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "admin/admin.h"
#include "citus/citus.h"
#include "common/call.h"
#include "common/sql.h"
#include "store/store.h"

static const char role_grants[] =
#include "admin/role_grants.inc"
	;

/* Two concurrent GRANTs on one object would fail, so these calls take turns. */
static void
begin_change(const char *function)
{
	PreventCommandIfReadOnly(function);
	SPI_connect();
	(void) sql_run("LOCK idempotency._grants IN SHARE ROW EXCLUSIVE MODE", 0, NULL, NULL);
	store_check_keys();
}

static const SPITupleTable *
ask_about(Oid role, const char *select)
{
	(void) sql_run(psprintf("%s%s", role_grants, select), 1, (Oid[]){REGROLEOID},
				   (Datum[]){ObjectIdGetDatum(role)});
	return SPI_tuptable;
}

static bool
delete_scopes(Oid role)
{
	return sql_run("DELETE FROM idempotency._grants WHERE grantee = $1", 1, (Oid[]){REGROLEOID},
				   (Datum[]){ObjectIdGetDatum(role)}) > 0;
}

static void
refuse_table_privileges(Oid role)
{
	const SPITupleTable *found =
		ask_about(role, "SELECT object FROM too_much ORDER BY 1 DESC LIMIT 1");

	if (found->numvals > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot confine role \"%s\" to a scope", GetUserNameFromId(role, false)),
			errdetail("It has privileges on %s, and so on the keys of every scope.",
					  SPI_getvalue(found->vals[0], found->tupdesc, 1)),
			errhint(
				"Call idempotency.revoke_access for it, or for the role that it has them from."));
}

/* A view's privileges must fit in one page of the catalog, and GRANT only says "row is too big". */
static void
explain_limit(void *unused)
{
	if (geterrcode() == ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		errhint("PostgreSQL can grant a view to only about 2,000 roles. Members of a confined role "
				"don't count, and one role can serve many tenants.");
}

/* Returns whether the role lacked any of them. */
static bool
grant_privileges(Oid role)
{
	const SPITupleTable *missing =
		ask_about(role, "SELECT format('GRANT %s ON %s TO %s', privilege, object, $1), privilege "
						"FROM (TABLE needed EXCEPT SELECT privilege, object FROM held) AS missing");
	ErrorContextCallback context = {error_context_stack, explain_limit};

	error_context_stack = &context;

	for (uint64 i = 0; i < missing->numvals; i++)
	{
		/* Rows without the mark are a dropped role's, or were revoked by DROP OWNED. */
		if (strcmp(SPI_getvalue(missing->vals[i], missing->tupdesc, 2), "REFERENCES") == 0)
			(void) delete_scopes(role);
		(void) sql_run(SPI_getvalue(missing->vals[i], missing->tupdesc, 1), 0, NULL, NULL);
	}
	error_context_stack = context.previous;
	return missing->numvals > 0;
}

SQL_ENTRY_POINT(idempotency_grant_scope);

Datum
idempotency_grant_scope(PG_FUNCTION_ARGS)
{
	Oid role = admin_arg_role(fcinfo, 0);
	Datum values[] = {PointerGetDatum(admin_arg_scope(fcinfo, 1)), ObjectIdGetDatum(role),
					  BoolGetDatum(arg_bool(fcinfo, 2, false))};
	bool changed;

	admin_require_owner("grant scopes of");
	begin_change("grant_scope()");
	citus_refuse_confined_roles();
	refuse_table_privileges(role);
	changed = grant_privileges(role);
	changed |=
		sql_run("INSERT INTO idempotency._grants AS g VALUES ($1, $2, $3) "
				"ON CONFLICT (grantee, scope) DO UPDATE SET read_only = $3 WHERE g.read_only <> $3",
				lengthof(values), (Oid[]){TEXTOID, REGROLEOID, BOOLOID}, values) > 0;
	SPI_finish();
	PG_RETURN_BOOL(changed);
}

/* Only its grantor can revoke a privilege, and grant_access may have been called by a deputy. */
static void
run_as(Oid grantor, const char *command)
{
	Oid caller;
	int security;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(grantor, security | SECURITY_LOCAL_USERID_CHANGE);
	(void) sql_run(command, 0, NULL, NULL);
	SetUserIdAndSecContext(caller, security);
}

SQL_ENTRY_POINT(idempotency_revoke_access);

Datum
idempotency_revoke_access(PG_FUNCTION_ARGS)
{
	Oid role = admin_arg_role(fcinfo, 0);
	const SPITupleTable *held;
	bool changed;

	admin_require_owner("revoke access to");
	begin_change("revoke_access()");
	held = ask_about(
		role, "SELECT format('REVOKE %s ON %s FROM %s', privilege, object, $1), grantor FROM held");
	for (uint64 i = 0; i < held->numvals; i++)
	{
		bool isnull;

		run_as(DatumGetObjectId(SPI_getbinval(held->vals[i], held->tupdesc, 2, &isnull)),
			   SPI_getvalue(held->vals[i], held->tupdesc, 1));
	}
	changed = held->numvals > 0;
	(void) delete_scopes(role);
	SPI_finish();
	PG_RETURN_BOOL(changed);
}
