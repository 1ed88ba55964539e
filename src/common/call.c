/*
 * call.c
 *	  Reading the arguments of an SQL call.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/timestamp.h"

#include "common/call.h"
#include "common/clock.h"

Datum
arg_required(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (!arg_given(fcinfo, n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name),
				errhint("Pass a value for \"%s\".", name));
	return PG_GETARG_DATUM(n);
}

bool
arg_bool(FunctionCallInfo fcinfo, int n, bool fallback)
{
	return arg_given(fcinfo, n) ? PG_GETARG_BOOL(n) : fallback;
}

Jsonb *
arg_jsonb(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) ? PG_GETARG_JSONB_P(n) : NULL;
}

Interval *
arg_interval(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) ? PG_GETARG_INTERVAL_P(n) : NULL;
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

	if (!arg_given(fcinfo, n))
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

	if (!arg_given(fcinfo, n))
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
