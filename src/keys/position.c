/*
 * position.c
 *	  Reading a position in a stream: a whole number from 0, of up to 100 digits.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "keys/stream.h"

#define MAX_POSITION_DIGITS 100
#define MAX_SHOWN_BYTES 40
#define BLANKS " \t\r\n"

/* Where a position was given, for messages: an argument, or else the nth event of a batch. */
typedef struct Given
{
	const char *argument;
	int64 n;
} Given;

int
position_compare(Numeric a, Numeric b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(a), NumericGetDatum(b)));
}

static const char *
given_name(Given given)
{
	return given.argument != NULL ? given.argument
								  : psprintf("position of event %lld", (long long) given.n);
}

static void
report_too_long(Given given)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("%s has more than %d digits", given_name(given), MAX_POSITION_DIGITS),
			errhint("Number the events with smaller positions."));
}

static void
report_not_whole(Given given, const char *written, int lowest)
{
	int length = (int) strlen(written);
	int shown = pg_mbcliplen(written, length, MAX_SHOWN_BYTES);

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be a whole number from %d, not \"%.*s%s\"", given_name(given), lowest,
				   shown, written, shown < length ? "..." : ""),
			errhint("Make one number of a position that has several parts. For an LSN, "
					"subtract '0/0'."));
}

static Numeric
parse_number(const char *digits)
{
	return DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(digits),
											   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/* The lowest number that has too many digits. */
static Numeric
first_too_long(void)
{
	static Numeric limit;

	if (limit == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		limit = parse_number("1e" CppAsString2(MAX_POSITION_DIGITS));
		MemoryContextSwitchTo(caller);
	}
	return limit;
}

/* Returns the number without any zeros after its point. */
static Numeric
checked(Numeric number, Given given, int lowest)
{
	Datum value = NumericGetDatum(number);

	if (numeric_is_nan(number) || numeric_is_inf(number) ||
		DatumGetInt32(DirectFunctionCall1(numeric_min_scale, value)) > 0 ||
		position_compare(number, int64_to_numeric(lowest)) < 0)
		report_not_whole(given, DatumGetCString(DirectFunctionCall1(numeric_out, value)), lowest);
	if (position_compare(number, first_too_long()) >= 0)
		report_too_long(given);
	if (DatumGetInt32(DirectFunctionCall1(numeric_scale, value)) == 0)
		return number;
	return DatumGetNumeric(DirectFunctionCall1(numeric_trim_scale, value));
}

Numeric
position_from_arg(Datum value, const char *name, int lowest)
{
	return checked(DatumGetNumeric(value), (Given){name, 0}, lowest);
}

/*
 * Clients send a long position as a string, since JavaScript would round the number.  The
 * server's own parser takes other forms in other versions, so it is given nothing but digits.
 */
static Numeric
parse_string(const char *written, Given given)
{
	const char *start = written + strspn(written, BLANKS);
	const char *significant = start + strspn(start, "0");
	size_t digits = strspn(significant, "0123456789");
	const char *rest = significant + digits;
	bool has_digits = rest > start;

	if (*rest == '.')
		rest += 1 + strspn(rest + 1, "0");
	if (!has_digits || rest[strspn(rest, BLANKS)] != '\0')
		report_not_whole(given, written, 0);
	if (digits > MAX_POSITION_DIGITS)
		report_too_long(given);
	return parse_number(digits > 0 ? pnstrdup(significant, digits) : "0");
}

Numeric
position_from_json(JsonbValue *value, int64 n)
{
	Given given = {NULL, n};

	if (value->type == jbvNumeric)
		return checked(value->val.numeric, given, 0);
	if (value->type == jbvString)
		return parse_string(pnstrdup(value->val.string.val, value->val.string.len), given);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be a JSON number or string, not a JSON %s", given_name(given),
				   JsonbTypeName(value)),
			errhint("Pass a whole number from 0, such as a Kafka offset."));
}
