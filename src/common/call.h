/*
 * call.h
 *	  Reading the arguments of an SQL call, and returning its rows.
 *
 * No function is STRICT.  A NULL raises 22004 where the argument is required,
 * and stands for the default where it has one.  So does an argument that the
 * catalog does not declare: a server runs the new library before anyone has run
 * ALTER EXTENSION UPDATE.  Read an argument only once arg_given has allowed it.
 */
#ifndef IDEMPOTENCY_CALL_H
#define IDEMPOTENCY_CALL_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/execnodes.h"
#include "utils/array.h"
#include "utils/jsonb.h"

#include "compat.h"

/* Declares a function that SQL calls.  The library exports nothing else of its own. */
#define SQL_ENTRY_POINT(name) \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
	PG_FUNCTION_INFO_V1(name)

/* Whether argument n is declared, and is not NULL. */
static inline bool
arg_given(FunctionCallInfo fcinfo, int n)
{
	return n < PG_NARGS() && !PG_ARGISNULL(n);
}

/* Argument n, or 22004 for NULL.  "name" is the argument's SQL name. */
extern Datum arg_required(FunctionCallInfo fcinfo, int n, const char *name);

/* An optional boolean. */
extern bool arg_bool(FunctionCallInfo fcinfo, int n, bool fallback);

/* Optional arguments.  These return NULL for an SQL NULL. */
extern Jsonb *arg_jsonb(FunctionCallInfo fcinfo, int n);
extern Interval *arg_interval(FunctionCallInfo fcinfo, int n);

/* A required interval, which must be positive. */
extern Interval *arg_duration(FunctionCallInfo fcinfo, int n, const char *name);

/* An optional integer, or 22023 if it is out of range. */
extern int32 arg_int_between(FunctionCallInfo fcinfo, int n, const char *name, int32 fallback,
							 int32 min, int32 max);

/* An option word, as its position in a NULL-ended list of words, whose first is the default. */
extern int arg_option(FunctionCallInfo fcinfo, int n, const char *name, const char *const *words);

/* The elements of a text[], none of which may be NULL. */
extern Datum *arg_text_elements(ArrayType *array, const char *name, int *count);

/* Sets result.c up, once for each process. */
extern void result_init(void);

/* An array of the given NullableDatums, and its length. */
#define COLUMN_LIST(...) (NullableDatum[]){__VA_ARGS__}, lengthof(((NullableDatum[]){__VA_ARGS__}))

/* For a function that returns one row. */
extern Datum result_row_of(FunctionCallInfo fcinfo, const NullableDatum *columns, int count);
#define result_row(fcinfo, ...) result_row_of(fcinfo, COLUMN_LIST(__VA_ARGS__))

/* For a set: begin, add each row, and return (Datum) 0. */
extern void result_set_begin(FunctionCallInfo fcinfo);
extern void result_set_add_of(FunctionCallInfo fcinfo, const NullableDatum *columns, int count);
#define result_set_add(fcinfo, ...) result_set_add_of(fcinfo, COLUMN_LIST(__VA_ARGS__))

/* For a function that returns one nullable value by reference. */
extern Datum result_pointer(FunctionCallInfo fcinfo, const void *value);

/* One column of a result: never NULL, NULL if "isnull", or NULL for a null pointer. */
static inline NullableDatum
column_value(Datum value)
{
	return (NullableDatum){.value = value, .isnull = false};
}

static inline NullableDatum
column_unless(bool isnull, Datum value)
{
	return (NullableDatum){.value = value, .isnull = isnull};
}

static inline NullableDatum
column_pointer(const void *value)
{
	return column_unless(value == NULL, PointerGetDatum(value));
}

#endif
