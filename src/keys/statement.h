/*
 * statement.h
 *	  Running a caller's statement or script with JSON parameters.
 */
#ifndef IDEMPOTENCY_STATEMENT_H
#define IDEMPOTENCY_STATEMENT_H

#include "tcop/dest.h"
#include "utils/jsonb.h"

/* Argument n as a JSON array, empty for NULL.  Raises 22023 for any other shape. */
extern Jsonb *statement_arg_params(FunctionCallInfo fcinfo, int n);

/*
 * Runs it as the caller, sends the last statement's rows to "rows" (which may
 * be None_Receiver), and returns that statement's row count.
 */
extern uint64 statement_run(const text *statement, Jsonb *params, DestReceiver *rows);

#endif
