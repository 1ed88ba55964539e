/*
 * arguments.c
 *	  The checks that the administrator's functions have in common.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "admin/admin.h"
#include "keys/keys.h"

void
admin_require_owner(const char *action)
{
	Relation keys = table_openrv(makeRangeVar("idempotency", "keys", -1), AccessShareLock);
	Oid owner = keys->rd_rel->relowner;

	table_close(keys, AccessShareLock);
	if (!has_privs_of_role(GetUserId(), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of extension idempotency to %s it", action),
				errhint("Make this call as role \"%s\" or as a superuser.",
						GetUserNameFromId(owner, false)));
}

Oid
admin_arg_role(FunctionCallInfo fcinfo, int n)
{
	Oid role = DatumGetObjectId(arg_required(fcinfo, n, "grantee"));

	if (GetUserNameFromId(role, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("role with OID %u does not exist", role),
				errhint("Pass the name of an existing role."));
	return role;
}

/* "acme/" is a valid name, so it can't be refused or corrected, but it is seldom what was meant. */
text *
admin_arg_scope(FunctionCallInfo fcinfo, int n)
{
	text *scope = key_arg_name(fcinfo, n, "scope", MAX_SCOPE_BYTES);
	char *name = text_to_cstring(scope);
	char last = name[strlen(name) - 1];

	if (last == '/' || last == '*' || last == '%')
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("scope \"%s\" is taken as a name, not as a pattern", name),
				errhint("A scope such as \"refunds\" already contains \"refunds/acme\"."));
	return scope;
}
