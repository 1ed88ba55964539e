/*
 * call.c
 *	  Reading the arguments of an SQL call, and returning its rows.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/call.h"
#include "common/clock.h"

#define MAX_RESULT_COLUMNS 8

Datum
arg_required(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name),
				errhint("Pass a value for \"%s\".", name));
	return PG_GETARG_DATUM(n);
}

Jsonb *
arg_jsonb(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : PG_GETARG_JSONB_P(n);
}

Interval *
arg_interval(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : PG_GETARG_INTERVAL_P(n);
}

Interval *
arg_duration(FunctionCallInfo fcinfo, int n, const char *name)
{
	Interval *duration = DatumGetIntervalP(arg_required(fcinfo, n, name));

	span_require_positive(duration, name);
	return duration;
}

int32
arg_int_between(FunctionCallInfo fcinfo, int n, const char *name, int32 fallback, int32 min,
				int32 max)
{
	int32 value;

	if (PG_ARGISNULL(n))
		return fallback;
	value = PG_GETARG_INT32(n);
	if (value < min || value > max)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s %d is out of range", name, value),
				max == PG_INT32_MAX ? errhint("Pass %d or more.", min)
									: errhint("Pass a number from %d to %d.", min, max));
	return value;
}

int
arg_option(FunctionCallInfo fcinfo, int n, const char *name, const char *const *words)
{
	const text *given;
	const char *start;
	size_t length;
	StringInfoData choices;

	if (PG_ARGISNULL(n))
		return 0;
	given = PG_GETARG_TEXT_PP(n);
	start = VARDATA_ANY(given);
	length = VARSIZE_ANY_EXHDR(given);
	for (; length > 0 && scanner_isspace(*start); length--)
		start++;
	while (length > 0 && scanner_isspace(start[length - 1]))
		length--;
	for (int i = 0; words[i] != NULL; i++)
		if (strlen(words[i]) == length && pg_strncasecmp(words[i], start, length) == 0)
			return i;

	initStringInfo(&choices);
	for (int i = 0; words[i] != NULL; i++)
		appendStringInfo(&choices, "%s'%s'", i > 0 ? ", " : "", words[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown value for %s: \"%.*s\"", name,
				   pg_mbcliplen(start, (int) length, NAMEDATALEN), start),
			errhint("Use one of %s.", choices.data));
}

Datum *
arg_text_elements(ArrayType *array, const char *name, int *count)
{
	Datum *elements;

	if (array_contains_nulls(array))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not contain nulls", name),
				errhint("Remove them, for example with array_remove."));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, count);
	return elements;
}

static HeapTuple
form_result(TupleDesc shape, const NullableDatum *columns)
{
	Datum values[MAX_RESULT_COLUMNS];
	bool nulls[MAX_RESULT_COLUMNS];

	Assert(shape->natts <= MAX_RESULT_COLUMNS);
	for (int i = 0; i < shape->natts; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	return heap_form_tuple(shape, values, nulls);
}

Datum
result_row(FunctionCallInfo fcinfo, TupleDesc *shape, const NullableDatum *columns)
{
	/* Deriving the row type from the catalog would cost a third of a replay. */
	if (*shape == NULL)
	{
		TupleDesc declared;
		MemoryContext caller;

		if (get_call_result_type(fcinfo, NULL, &declared) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "return type must be a row type");
		caller = MemoryContextSwitchTo(TopMemoryContext);
		*shape = BlessTupleDesc(CreateTupleDescCopy(declared));
		MemoryContextSwitchTo(caller);
	}
	return HeapTupleGetDatum(form_result(*shape, columns));
}

void
result_set_begin(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (set == NULL || !IsA(set, ReturnSetInfo) || !(set->allowedModes & SFRM_Materialize) ||
		set->expectedDesc == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));

	caller = MemoryContextSwitchTo(set->econtext->ecxt_per_query_memory);
	set->returnMode = SFRM_Materialize;
	set->setDesc = CreateTupleDescCopy(set->expectedDesc);
	set->setResult =
		tuplestore_begin_heap((set->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	MemoryContextSwitchTo(caller);
}

void
result_set_add(FunctionCallInfo fcinfo, const NullableDatum *columns)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HeapTuple tuple = form_result(set->setDesc, columns);

	/* The rows may outlive the stored values that they point to. */
	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, set->setDesc);
	tuplestore_puttuple(set->setResult, tuple);
	heap_freetuple(tuple);
}

Datum
result_pointer(FunctionCallInfo fcinfo, const void *value)
{
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(PG_DETOAST_DATUM(PointerGetDatum(value)));
}
