/*
 * call.h
 *	  Reading the arguments of an SQL call, and returning its rows.
 *
 * No function is STRICT.  A NULL raises 22004 where the argument is required,
 * and stands for the default where it has one.
 */
#ifndef IDEMPOTENCY_CALL_H
#define IDEMPOTENCY_CALL_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/execnodes.h"
#include "utils/array.h"
#include "utils/jsonb.h"

#include "compat.h"

/* Raises 22004 for NULL.  "name" is the argument's SQL name. */
extern Datum arg_required(FunctionCallInfo fcinfo, int n, const char *name);

/* These return NULL for an SQL NULL. */
extern Jsonb *arg_jsonb(FunctionCallInfo fcinfo, int n);
extern Interval *arg_interval(FunctionCallInfo fcinfo, int n);

/* Required and positive. */
extern Interval *arg_duration(FunctionCallInfo fcinfo, int n, const char *name);

extern int32 arg_int_between(FunctionCallInfo fcinfo, int n, const char *name, int32 fallback,
							 int32 min, int32 max);

/* The position in a NULL-ended list of words, whose first is the default. */
extern int arg_option(FunctionCallInfo fcinfo, int n, const char *name, const char *const *words);

/* The elements of a text[], none of which may be NULL. */
extern Datum *arg_text_elements(ArrayType *array, const char *name, int *count);

/* "shape" is a static variable of the caller's, which caches the row type. */
extern Datum result_row(FunctionCallInfo fcinfo, TupleDesc *shape, const NullableDatum *columns);

/* For a set: begin, add each row, and return (Datum) 0. */
extern void result_set_begin(FunctionCallInfo fcinfo);
extern void result_set_add(FunctionCallInfo fcinfo, const NullableDatum *columns);

/* For a function that returns one nullable value by reference. */
extern Datum result_pointer(FunctionCallInfo fcinfo, const void *value);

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
