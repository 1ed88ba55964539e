/*
 * value.c
 *	  Three senses in which two values of a column are the same.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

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

/*
 * Whether two values that are not identical may yet be written alike.  JSON loses an
 * array's bounds, the layout of a json value, and the difference between null and NULL.
 * The list only spares the common types the work of finding out.
 */
static bool
may_look_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	if (a->isnull || b->isnull)
		return column->base_type == JSONOID || column->base_type == JSONBOID;
	switch (column->base_type)
	{
		case FLOAT4OID:
			return float4_eq(DatumGetFloat4(a->value), DatumGetFloat4(b->value));
		case FLOAT8OID:
			return float8_eq(DatumGetFloat8(a->value), DatumGetFloat8(b->value));
		case BYTEAOID:
		case JSONBOID:
		case NUMERICOID:
		case TEXTOID:
		case UUIDOID:
		case VARCHAROID:
			return false;
		default:
			return !column->by_value;
	}
}

typedef struct JsonPair
{
	const Column *column;
	const NullableDatum *values[2];
	Jsonb *json[2];
} JsonPair;

static bool
write_pair(void *argument)
{
	JsonPair *pair = argument;

	for (size_t i = 0; i < lengthof(pair->values); i++)
		pair->json[i] = value_as_json(pair->column, pair->values[i]);
	return true;
}

/*
 * False if to_jsonb refuses one.  The type json takes more than jsonb does, such as \u0000,
 * and may be inside any user's type.  A row that holds such a value must stay writable.
 */
static bool
try_write_pair(JsonPair *pair)
{
	Oid type = pair->column->base_type;
	ErrorData *error;

	if (type != JSONOID && type != JSONARRAYOID && type < FirstNormalObjectId)
		return write_pair(pair);
	error = subtransaction_try(write_pair, pair);
	if (error != NULL && subtransaction_was_disturbed(error))
		ReThrowError(error);
	return error == NULL;
}

/* A JSON array starts at 1, so a caller who gave other bounds wrote them in a literal. */
static bool
has_own_bounds(const Column *column, const NullableDatum *value)
{
	const ArrayType *array;

	if (value->isnull || get_array_type(get_element_type(column->base_type)) != column->base_type)
		return false;
	array = DatumGetArrayTypeP(value->value);
	for (int i = 0; i < ARR_NDIM(array); i++)
		if (ARR_LBOUND(array)[i] != 1)
			return true;
	return false;
}

bool
values_spelt_alike(const Column *column, const NullableDatum *given, const NullableDatum *stored)
{
	JsonPair pair = {column, {given, stored}};

	return values_identical(column, given, stored) ||
		   (may_look_alike(column, given, stored) && !has_own_bounds(column, given) &&
			try_write_pair(&pair) &&
			datum_image_eq(JsonbPGetDatum(pair.json[0]), JsonbPGetDatum(pair.json[1]), false, -1));
}

bool
values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	bool has_numbers = column->base_type == NUMERICOID || column->base_type == JSONBOID;
	JsonPair pair = {column, {a, b}};

	return values_identical(column, a, b) ||
		   ((has_numbers || may_look_alike(column, a, b)) && try_write_pair(&pair) &&
			compareJsonbContainers(&pair.json[0]->root, &pair.json[1]->root) == 0);
}
