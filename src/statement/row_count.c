/*
 * row_count.c
 *	  The argument expect_rows, of execute and keyed.
 */
#include "postgres.h"

#include "common/errors.h"
#include "statement/row_count.h"

#define ANY_ROW_COUNT (-1)

int64
row_count_arg(FunctionCallInfo fcinfo, int n)
{
	if (!arg_given(fcinfo, n))
		return ANY_ROW_COUNT;
	if (PG_GETARG_INT64(n) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expect_rows must not be negative"),
				errhint("Pass 0 or more, or NULL to accept any row count."));
	return PG_GETARG_INT64(n);
}

void
row_count_check(const KeyId *id, int64 count, int64 expected)
{
	if (expected != ANY_ROW_COUNT && count != expected)
		ereport(ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
				errmsg("statement for %s had a row count of %lld, not %lld", key_id_name(id),
					   (long long) count, (long long) expected),
				errdetail("Its work is undone, and the key is still unused."),
				errhint("Check the statement's conditions and params, then send it again."));
}
