/*
 * row_count.h
 *	  The argument expect_rows, of execute and keyed.
 */
#ifndef IDEMPOTENCY_ROW_COUNT_H
#define IDEMPOTENCY_ROW_COUNT_H

#include "common/call.h"
#include "common/key_id.h"

/* Argument n, in the form that row_count_check takes.  Raises 22023 if it is negative. */
extern int64 row_count_arg(FunctionCallInfo fcinfo, int n);

/* Raises ID006 if the caller expected another count. */
extern void row_count_check(const KeyId *id, int64 count, int64 expected);

#endif
