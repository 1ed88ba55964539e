/*
 * configure.c
 *	  Stating a scope's policy.  store/policy.c finds it again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"

#include "admin/admin.h"
#include "citus/citus.h"
#include "common/sql.h"
#include "keys/keys.h"

/* A month compares equal to 30 days, but a key's times follow the calendar. */
#define SPAN(row, column) row "." column ", date_trunc('month', " row "." column "), "
#define MEANING(row) \
	"(" SPAN(row, "ttl") SPAN(row, "failure_ttl") SPAN(row, "spent_ttl") SPAN(row, "retry_for") \
		row ".keep_request, " row ".notify)"

/* The arguments are in the order of the table's columns.  search_path is fixed. */
#define WRITE_POLICY \
	"INSERT INTO idempotency._policies AS p VALUES ($1, $2, $3, $4, $5, $6, $7) " \
	"ON CONFLICT (scope) DO UPDATE SET ttl = $2, failure_ttl = $3, spent_ttl = $4, " \
	"    retry_for = $5, keep_request = $6, notify = $7 " \
	"WHERE " MEANING("p") " IS DISTINCT FROM " MEANING("excluded")

static text *
arg_scope_or_all(FunctionCallInfo fcinfo)
{
	text *scope = DatumGetTextPP(arg_required(fcinfo, 0, "scope"));

	return VARSIZE_ANY_EXHDR(scope) == 0 ? scope : admin_arg_scope(fcinfo, 0);
}

SQL_ENTRY_POINT(idempotency_configure);

Datum
idempotency_configure(PG_FUNCTION_ARGS)
{
	static const char *const spans[] = {NULL, "ttl", "failure_ttl", "spent_ttl", "retry_for"};
	Oid types[] = {TEXTOID, INTERVALOID, INTERVALOID, INTERVALOID, INTERVALOID, BOOLOID, BOOLOID};
	Datum values[lengthof(types)] = {0};
	char nulls[] = "       ";
	bool is_empty = true;
	uint64 changed;

	admin_require_owner("configure");
	PreventCommandIfReadOnly("configure()");
	values[0] = PointerGetDatum(arg_scope_or_all(fcinfo));
	for (int n = 1; n < (int) lengthof(types); n++)
	{
		if (types[n] == BOOLOID)
			values[n] = BoolGetDatum(arg_bool(fcinfo, n, false));
		else if (arg_given(fcinfo, n))
			values[n] = PointerGetDatum(arg_duration(fcinfo, n, spans[n]));
		else
			nulls[n] = 'n';
		is_empty &= values[n] == 0;
	}

	/* The lock keeps distribute out, which would miss a policy that is not committed yet. */
	(void) RangeVarGetRelid(makeRangeVar("idempotency", "keys", -1), AccessShareLock, false);
	store_check_keys();
	if (!is_empty)
		citus_share_policies();
	SPI_connect();
	changed = sql_checked_count(
		SPI_execute_with_args(is_empty ? "DELETE FROM idempotency._policies WHERE scope = $1"
									   : WRITE_POLICY,
							  lengthof(types), types, values, nulls, false, 0));
	SPI_finish();
	PG_RETURN_BOOL(changed > 0);
}
