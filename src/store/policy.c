/*
 * policy.c
 *	  Which policy decides for a scope: that of the longest scope which contains it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "citus/citus.h"
#include "common/sql.h"
#include "store/internal.h"

static const Policy no_policy;
static ScopeMap policies = {TABLE_POLICIES, sizeof(Policy)};
static bool on_every_node;

/* No invalidation comes from another node, so on a cluster each call asks anew. */
static const Policy *
ask_cluster(const text *scope)
{
	static SPIPlanPtr plan;
	MemoryContext caller = CurrentMemoryContext;
	ArrayBuildState *containing = initArrayResult(TEXTOID, caller, true);
	Policy *policy = palloc0(sizeof(Policy));
	int level = citus_pin_formats();
	Datum scopes;

	for (int n = (int) VARSIZE_ANY_EXHDR(scope); n >= 0; n = scope_parent_length(scope, n))
		accumArrayResult(containing,
						 PointerGetDatum(cstring_to_text_with_len(VARDATA_ANY(scope), n)), false,
						 TEXTOID, caller);
	scopes = makeArrayResult(containing, caller);

	SPI_connect();
	if (plan == NULL)
		plan = sql_keep("SELECT * FROM idempotency._policies "
						"WHERE scope OPERATOR(pg_catalog.=) ANY ($1) ORDER BY scope DESC LIMIT 1",
						1, (Oid[]){TEXTARRAYOID});
	if (sql_run_plan(plan, &scopes, NULL) > 0 &&
		store_row_fits(TABLE_POLICIES, SPI_tuptable->tupdesc, 0))
	{
		HeapTuple tuple = SPI_copytuple(SPI_tuptable->vals[0]);

		MemoryContextSwitchTo(caller);
		store_row_from_tuple(TABLE_POLICIES, tuple, SPI_tuptable->tupdesc, 0, policy);
	}
	SPI_finish();
	AtEOXact_GUC(true, level);
	return policy;
}

const Policy *
policy_of(const text *scope)
{
	const ScopeCatalog *catalog = scope_catalog();

	if (policies.version != catalog->policies_version)
	{
		ScopeCatalog seen = *catalog;

		on_every_node = citus_manages(seen.policies);
		scope_map_read(&policies, seen.policies);
		policies.version = seen.policies_version;
	}
	if (on_every_node)
		return ask_cluster(scope);
	if (policies.scopes == NULL)
		return &no_policy;

	for (int n = (int) VARSIZE_ANY_EXHDR(scope); n >= 0; n = scope_parent_length(scope, n))
	{
		const List *found = scope_map_find(&policies, scope, n);

		if (found != NIL)
			return linitial(found);
	}
	return &no_policy;
}
