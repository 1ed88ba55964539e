/*
 * view_filter.c
 *	  _may_see, with which the views hide other scopes from a confined role.
 *
 * The current role is not enough to go by.  A confined role could read a view through a view
 * of its own, or open a cursor on it, and then become some role that is not confined.  So the
 * planner is asked whose privileges the view is read with, as it is for row security.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"

#include "common/call.h"
#include "store/internal.h"

enum
{
	ARG_SCOPE,
	ARG_VIEW,
	ARG_READER
};

/* What one query has found out about its two roles. */
typedef struct Readers
{
	Oid current;
	Oid reader;
	bool current_is_confined;
	bool reader_is_confined;
} Readers;

static Node *
oid_constant(Oid value)
{
	return (Node *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(value), false,
							  true);
}

/* Adds a copy of the call for each of our views that a query reads. */
static List *
add_calls(List *calls, const FuncExpr *call, Query *query)
{
	Oid schema = get_func_namespace(call->funcid);
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		const CompatPermissions *needs = compat_permissions(query, entry);
		FuncExpr *copy;

		if (needs == NULL || !(needs->requiredPerms & ACL_SELECT) ||
			entry->relkind != RELKIND_VIEW || get_rel_namespace(entry->relid) != schema)
			continue;
		copy = copyObjectImpl(call);
		lsecond(copy->args) = oid_constant(entry->relid);
		lthird(copy->args) =
			oid_constant(OidIsValid(needs->checkAsUser) ? needs->checkAsUser : GetUserId());
		calls = list_append_unique(calls, copy);
	}
	return calls;
}

/*
 * Up to PostgreSQL 15 a view's reader is recorded in the view's own query.  From 16 on it is in the
 * query above, and nothing says which of that query's views is being planned.  So this looks at
 * every level, and a row is shown only if all the readers that it finds may see it.
 */
static Expr *
name_readers(const SupportRequestSimplify *request)
{
	List *calls = NIL;

	if (request->root == NULL)
		return NULL;

	/* The planner may ask again about a call that has been filled in already. */
	if (!IsA(lsecond(request->fcall->args), Const) ||
		lsecond_node(Const, request->fcall->args)->constvalue != ObjectIdGetDatum(InvalidOid))
		return NULL;

	for (const PlannerInfo *level = request->root; level != NULL && level->parse != NULL;
		 level = level->parent_root)
		calls = add_calls(calls, request->fcall, level->parse);
	if (calls == NIL)
		return NULL;
	request->root->glob->dependsOnRole = true;
	return make_ands_explicit(calls);
}

SQL_ENTRY_POINT(idempotency_may_see_support);

Datum
idempotency_may_see_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(name_readers((SupportRequestSimplify *) request));

	/* Most readers see every row, and the planner would guess a third. */
	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);
	((SupportRequestSelectivity *) request)->selectivity = 1;
	PG_RETURN_POINTER(request);
}

/* A role with no privilege on the view counts as confined, so that a mistake shows nothing. */
static bool
limits_reader(Oid view, Oid reader)
{
	bool dropped = false;

	return OidIsValid(reader) &&
		   (store_confines(reader, false) ||
			(pg_class_aclcheck_ext(view, reader, ACL_SELECT, &dropped) != ACLCHECK_OK &&
			 pg_attribute_aclcheck_all(view, reader, ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK));
}

SQL_ENTRY_POINT(idempotency_may_see);

Datum
idempotency_may_see(PG_FUNCTION_ARGS)
{
	Datum scope = arg_required(fcinfo, ARG_SCOPE, "scope");
	Oid view = arg_given(fcinfo, ARG_VIEW) ? PG_GETARG_OID(ARG_VIEW) : InvalidOid;
	Oid reader = arg_given(fcinfo, ARG_READER) ? PG_GETARG_OID(ARG_READER) : InvalidOid;
	Readers *known = fcinfo->flinfo->fn_extra;

	if (known == NULL)
		known = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Readers));
	if (known->current != GetUserId() || known->reader != reader)
		*known = (Readers){GetUserId(), reader, store_confines(GetUserId(), false),
						   limits_reader(view, reader)};

	PG_RETURN_BOOL(
		(!known->current_is_confined ||
		 access_is_granted(known->current, DatumGetTextPP(scope), false)) &&
		(!known->reader_is_confined || access_is_granted(reader, DatumGetTextPP(scope), false)));
}
