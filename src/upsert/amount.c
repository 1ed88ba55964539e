/*
 * amount.c
 *	  Exact arithmetic on the columns that can be incremented.
 *
 * A float stands for the shortest decimal that reads back as it, which is how
 * it is printed.  So 0.1 plus 0.2 is 0.3, in any order, and a sum with more
 * digits than the type keeps is an error.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/cash.h"

#include "upsert/amount.h"

SQL_ENTRY_POINT(idempotency_add_exactly_float4);
SQL_ENTRY_POINT(idempotency_add_exactly_float8);

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

void
amount_check_column(const Column *column)
{
	Oid type = column->base_type;

	if (!is_integer(type) && type != NUMERICOID && type != MONEYOID && type != FLOAT4OID &&
		type != FLOAT8OID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s cannot be incremented", format_type_be(column->type)),
				errhint("Use a column of an integer, numeric, floating-point or money type."));
}

static Datum
parse_amount(const char *digits)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static Datum
amount_of(Datum value, Oid type)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];

	switch (type)
	{
		case INT2OID:
			return DirectFunctionCall1(int2_numeric, value);
		case INT4OID:
			return DirectFunctionCall1(int4_numeric, value);
		case INT8OID:
			return DirectFunctionCall1(int8_numeric, value);
		case MONEYOID:
			return DirectFunctionCall1(cash_numeric, value);
		case FLOAT4OID:
			float_to_shortest_decimal_buf(DatumGetFloat4(value), digits);
			return parse_amount(digits);
		case FLOAT8OID:
			double_to_shortest_decimal_buf(DatumGetFloat8(value), digits);
			return parse_amount(digits);
		default:
			return value;
	}
}

static Datum
nearest_value(Datum amount, Oid type, int32 typmod)
{
	switch (type)
	{
		case INT2OID:
			return DirectFunctionCall1(numeric_int2, amount);
		case INT4OID:
			return DirectFunctionCall1(numeric_int4, amount);
		case INT8OID:
			return DirectFunctionCall1(numeric_int8, amount);
		case MONEYOID:
			return DirectFunctionCall1(numeric_cash, amount);
		case FLOAT4OID:
			return DirectFunctionCall1(numeric_float4, amount);
		case FLOAT8OID:
			return DirectFunctionCall1(numeric_float8, amount);
		default:
			return DirectFunctionCall2(numeric, amount, Int32GetDatum(typmod));
	}
}

static void
report_inexact(const char *amount, Oid type, int32 typmod)
{
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("type %s cannot hold %.100s exactly", format_type_with_typemod(type, typmod),
				   amount),
			errhint("Round the amount yourself, or give the column a more precise type."));
}

static Datum
exact_value(Datum amount, Oid type, int32 typmod)
{
	Datum value = nearest_value(amount, type, typmod);

	if (!DatumGetBool(DirectFunctionCall2(numeric_eq, amount_of(value, type), amount)))
		report_inexact(DatumGetCString(DirectFunctionCall1(numeric_out, amount)), type, typmod);
	return value;
}

/* The digits of a number from the first to the last that is not zero. */
static char *
significant_digits(const char *number)
{
	char *digits = palloc(strlen(number) + 1);
	int length = 0;

	for (; *number != '\0'; number++)
		if (isdigit((unsigned char) *number) && (length > 0 || *number != '0'))
			digits[length++] = *number;
	while (length > 0 && digits[length - 1] == '0')
		length--;
	digits[length] = '\0';
	return digits;
}

/* Money may be written as in "$1,200.50", but its input function rounds without a word. */
static Datum
parse_money(const char *written)
{
	Datum value = DirectFunctionCall1(cash_in, CStringGetDatum(written));

	if (strpbrk(written, "0123456789") == NULL)
		return parse_amount(written);
	if (strcmp(significant_digits(written),
			   significant_digits(psprintf(INT64_FORMAT, DatumGetCash(value)))) != 0)
		report_inexact(written, MONEYOID, -1);
	return amount_of(value, MONEYOID);
}

NullableDatum
amount_read(const Target *target, const Column *column, JsonbValue *member)
{
	Datum amount;

	amount_check_column(column);
	if (member->type == jbvNumeric)
		amount = NumericGetDatum(member->val.numeric);
	else if (member->type == jbvString)
	{
		char *written = pnstrdup(member->val.string.val, member->val.string.len);

		amount = column->base_type == MONEYOID ? parse_money(written) : parse_amount(written);
	}
	else
		ereport(ERROR,
				errcode(member->type == jbvNull ? ERRCODE_NULL_VALUE_NOT_ALLOWED
												: ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a delta must be a number, not a JSON %s", JsonbTypeName(member)),
				errhint("Pass a number, or leave the column out."));

	if (numeric_is_nan(DatumGetNumeric(amount)) || numeric_is_inf(DatumGetNumeric(amount)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a delta must be a finite number"),
				errhint("No later delta could undo NaN or infinity, so pass a number."));

	/* A domain's checks are for the sum: a debit is negative. */
	exact_value(amount, column->base_type, column->base_typmod);
	return column_value(amount);
}

Datum
amount_add(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_add, a, b);
}

bool
amount_is_zero(Datum amount)
{
	return DatumGetBool(
		DirectFunctionCall2(numeric_eq, amount, NumericGetDatum(int64_to_numeric(0))));
}

/* Wider than the column, since a batch's sum need not fit where the result does. */
Oid
amount_delta_type(const Column *column)
{
	if (is_integer(column->base_type))
		return INT8OID;
	return column->base_type == MONEYOID ? MONEYOID : NUMERICOID;
}

Datum
amount_to_delta(const Column *column, Datum amount)
{
	Oid type = amount_delta_type(column);

	return type == NUMERICOID ? amount : nearest_value(amount, type, -1);
}

Datum
amount_first_value(const Target *target, const Column *column, Datum amount)
{
	NullableDatum start = {.isnull = true};
	Node *fallback = target_column_default(target, column);
	Datum value;

	if (fallback != NULL)
		start = expression_constant(fallback);
	if (!start.isnull)
		amount = amount_add(amount_of(start.value, column->base_type), amount);
	value = exact_value(amount, column->base_type, column->base_typmod);
	if (column->type != column->base_type)
		domain_check(value, false, column->type, NULL, NULL);
	return value;
}

static Datum
add_exactly(FunctionCallInfo fcinfo, Oid type)
{
	Datum value = arg_required(fcinfo, 0, "value");
	Datum delta = arg_required(fcinfo, 1, "delta");

	return exact_value(amount_add(amount_of(value, type), delta), type, -1);
}

Datum
idempotency_add_exactly_float4(PG_FUNCTION_ARGS)
{
	return add_exactly(fcinfo, FLOAT4OID);
}

Datum
idempotency_add_exactly_float8(PG_FUNCTION_ARGS)
{
	return add_exactly(fcinfo, FLOAT8OID);
}
