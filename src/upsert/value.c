/*
 * value.c
 *	  Three senses in which two values of a column are the same.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"

#include "common/transaction.h"
#include "upsert/row.h"

bool
values_identical(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	if (a->isnull || b->isnull)
		return a->isnull == b->isnull;

	/* The bytes of a Datum beyond its type's width are arbitrary. */
	if (column->by_value && column->length < (int) sizeof(Datum))
		return ((a->value ^ b->value) & (((Datum) 1 << (column->length * BITS_PER_BYTE)) - 1)) == 0;
	return datum_image_eq(a->value, b->value, column->by_value, column->length);
}

Jsonb *
value_as_json(const Column *column, const NullableDatum *value)
{
	JsonbValue json;

	json_from_datum(column->base_type, value->value, value->isnull, &json);
	return JsonbValueToJsonb(&json);
}

static bool
parse_json(void *json)
{
	(void) DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
	return true;
}

/* A json column can hold escapes that jsonb refuses, such as \u0000, and must stay writable. */
static bool
fits_jsonb(const NullableDatum *value)
{
	char *json = value->isnull ? NULL : TextDatumGetCString(value->value);
	ErrorData *error;

	if (json == NULL || strstr(json, "\\u") == NULL)
		return true;
	error = subtransaction_try(parse_json, json);
	if (error != NULL && subtransaction_was_disturbed(error))
		ReThrowError(error);
	return error == NULL;
}

/*
 * Whether two values that are not identical may yet be written alike.  JSON loses an
 * array's bounds, the layout of a json value, and the difference between null and NULL.
 * The list only spares the common types the work of finding out.
 */
static bool
may_look_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	if (column->base_type == JSONOID)
		return fits_jsonb(a) && fits_jsonb(b);
	if (a->isnull || b->isnull)
		return column->base_type == JSONBOID;
	switch (column->base_type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
		case TEXTOID:
		case VARCHAROID:
		case UUIDOID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case JSONBOID:
			return false;
		case FLOAT4OID:
			return float4_eq(DatumGetFloat4(a->value), DatumGetFloat4(b->value));
		case FLOAT8OID:
			return float8_eq(DatumGetFloat8(a->value), DatumGetFloat8(b->value));
		default:
			return true;
	}
}

bool
values_spelt_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	return values_identical(column, a, b) ||
		   (may_look_alike(column, a, b) &&
			datum_image_eq(JsonbPGetDatum(value_as_json(column, a)),
						   JsonbPGetDatum(value_as_json(column, b)), false, -1));
}

bool
values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	bool has_numbers = column->base_type == NUMERICOID || column->base_type == JSONBOID;

	return values_identical(column, a, b) ||
		   ((has_numbers || may_look_alike(column, a, b)) &&
			compareJsonbContainers(&value_as_json(column, a)->root,
								   &value_as_json(column, b)->root) == 0);
}
