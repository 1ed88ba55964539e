/*
 * exec.h
 *	  Running callers' SQL, and turning JSON into SQL values and back.
 */
#ifndef IDEMPOTENCY_EXEC_H
#define IDEMPOTENCY_EXEC_H

#include "tcop/dest.h"

#include "common/call.h"

/* run.c.  Argument n as a JSON array, empty for NULL.  Raises 22023 for any other shape. */
extern Jsonb *exec_arg_params(FunctionCallInfo fcinfo, int n);

/*
 * Runs a statement or script as the caller, sends the last statement's rows to "rows"
 * (which may be None_Receiver), and returns that statement's row count.
 */
extern uint64 exec_run(const text *statement, Jsonb *params, DestReceiver *rows);

/* Raises 22023 unless as many params were given as are needed. */
extern void exec_check_param_count(int needed, int given);

/* The first "count" params, as values of these types. */
extern ParamListInfo exec_bind_params(const Oid *types, int count, Jsonb *params);

/* An error context callback: shows an error's position in this SQL, not the caller's. */
extern void exec_place_error(void *source);

/* select.c.  Checks sync's source, and returns the params up to the last that it uses. */
extern ParamListInfo exec_bind_select(const char *source, Jsonb *params);

/* The same for a condition on a table, which is then safe to put in parentheses. */
extern ParamListInfo exec_bind_condition(const char *table, const char *condition, Jsonb *params);

/* Runs a source.  The caller is connected to SPI. */
extern void exec_select(const char *source, ParamListInfo params, DestReceiver *rows);

/*
 * json_input.c.  What is looked up once to read a type.  It must not outlive the call:
 * a domain's checks and a type's input function keep their running state in it, which
 * an error or a nested call would corrupt.
 */
typedef struct JsonConverter JsonConverter;

/* Makes one in the current memory context. */
extern JsonConverter *json_converter_make(Oid type, int32 typmod);

/*
 * Reads a value as an assignment of a literal would, domain checks included.  JSON
 * null is SQL NULL, an array fits an array type, an object fits a composite
 * type, and json and jsonb take any other value as it is.
 */
extern Datum json_to_datum(JsonConverter *converter, JsonbValue *value, bool *isnull);

/* The same for text, or for NULL.  json and jsonb parse it. */
extern Datum text_to_datum(JsonConverter *converter, const text *value);

/*
 * json_output.c.  Writes a value as to_jsonb would, in the usual formats.  "type" is the
 * one under any domains.  A container comes back as jbvBinary.  "out" may point into "value".
 */
extern void json_from_datum(Oid type, Datum value, bool isnull, JsonbValue *out);

#endif
