/*
 * access.c
 *	  Which scopes a confined role may use.
 *
 * grant_scope gives a role no privilege on a table.  It gives it a row in _grants for each
 * scope, and a mark: the privilege REFERENCES on the view _confined.  A row counts only while
 * its role has the mark, and a role with the mark but no rows can use nothing.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "store/internal.h"

static ScopeMap grants = {TABLE_GRANTS, sizeof(ScopeGrant)};

/* The roles that have the mark in their own name, in order of OID. */
static Oid *marked;
static int marked_count;

static AclMode
privileges_on(Oid relid, Oid role, AclMode wanted)
{
	return OidIsValid(relid) ? pg_class_aclmask(relid, role, wanted, ACLMASK_ALL) : 0;
}

bool
store_confines(Oid role, bool write)
{
	static uint64 known_in;
	static Oid known_role;
	static AclMode lacks; /* on the key table, if the role has the mark */
	const ScopeCatalog *catalog = scope_catalog();

	if (role != known_role || known_in != catalog->privileges_version)
	{
		ScopeCatalog seen = *catalog;
		AclMode missing = WRITER_PRIVILEGES & ~privileges_on(seen.keys, role, WRITER_PRIVILEGES);

		lacks =
			missing != 0 && privileges_on(seen.confined, role, ACL_REFERENCES) != 0 ? missing : 0;
		known_role = role;
		known_in = seen.privileges_version;
	}
	return write ? lacks != 0 : (lacks & ACL_SELECT) != 0;
}

static void
read_marks(Oid confined)
{
	HeapTuple view = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(confined));
	bool isnull = true;
	Datum privileges =
		view != NULL ? SysCacheGetAttr(RELOID, view, Anum_pg_class_relacl, &isnull) : 0;
	const Acl *acl = isnull ? make_empty_acl() : DatumGetAclP(privileges);

	marked = MemoryContextAlloc(grants.context, ACL_NUM(acl) * sizeof(Oid));
	marked_count = 0;
	for (int i = 0; i < ACL_NUM(acl); i++)
		if (ACLITEM_GET_PRIVS(ACL_DAT(acl)[i]) & ACL_REFERENCES)
			marked[marked_count++] = ACL_DAT(acl)[i].ai_grantee;
	qsort(marked, marked_count, sizeof(Oid), oid_cmp);
}

static bool
applies(const ScopeGrant *grant, Oid role, bool write)
{
	return !(write && grant->read_only) && has_privs_of_role(role, grant->grantee) &&
		   bsearch(&grant->grantee, marked, marked_count, sizeof(Oid), oid_cmp) != NULL;
}

bool
access_is_granted(Oid role, const text *scope, bool write)
{
	ScopeCatalog catalog = *scope_catalog();

	if (grants.version != catalog.grants_version)
	{
		scope_map_read(&grants, catalog.grants);
		read_marks(catalog.confined);
		grants.version = catalog.grants_version;
	}
	for (int n = (int) VARSIZE_ANY_EXHDR(scope); n > 0; n = scope_parent_length(scope, n))
	{
		ListCell *cell;

		foreach (cell, scope_map_find(&grants, scope, n))
			if (applies(lfirst(cell), role, write))
				return true;
	}
	return false;
}

void
access_require_grant(const text *scope, bool write)
{
	if (!access_is_granted(GetUserId(), scope, write))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for idempotency scope \"%s\"", text_to_cstring(scope)),
				access_is_granted(GetUserId(), scope, false)
					? errdetail("Role \"%s\" may only read it.",
								GetUserNameFromId(GetUserId(), false))
					: errdetail("Role \"%s\" may use only scopes and queues within those that it "
								"was granted.",
								GetUserNameFromId(GetUserId(), false)),
				errhint("The view idempotency.access lists its grants."));
}

bool
store_scope_is_open(const text *scope, bool write)
{
	return !store_confines(GetUserId(), write) || access_is_granted(GetUserId(), scope, write);
}

void
store_require_scope(const text *scope, bool write)
{
	if (store_confines(GetUserId(), write))
		access_require_grant(scope, write);
}

void
store_refuse_confined(const char *action, bool write)
{
	if (store_confines(GetUserId(), write))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to %s", action),
				errdetail("That concerns every scope, and role \"%s\" is confined to its own.",
						  GetUserNameFromId(GetUserId(), false)));
}
