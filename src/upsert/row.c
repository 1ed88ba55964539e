/*
 * row.c
 *	  Comparing rows, and writing them as JSON.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "common/json_object.h"
#include "upsert/row.h"

#define MAX_DESCRIPTION_BYTES 200

char *
place_name(Place place)
{
	return place.position > 0 ? psprintf("%s %d", place.noun, place.position)
							  : psprintf("%s", place.noun);
}

Row *
row_make(Place place, const Bitmapset *columns)
{
	Row *row = palloc0(sizeof(Row) + bms_num_members(columns) * sizeof(NullableDatum));

	row->place = place;
	row->columns = columns;
	row->values = (NullableDatum *) (row + 1);
	return row;
}

void
row_fill(Row *row, const Row *other)
{
	Row *both;

	if (bms_is_subset(other->columns, row->columns))
		return;
	both = row_make(row->place, bms_union(row->columns, other->columns));
	foreach_column (number, both->columns)
		*row_value(both, number) =
			*row_value(bms_is_member(number, row->columns) ? row : other, number);
	row->columns = both->columns;
	row->values = both->values;
}

NullableDatum *
row_values_for(const Row *row, const Comparer *comparer, bool required)
{
	NullableDatum *values = palloc(comparer->count * sizeof(NullableDatum));

	for (int i = 0; i < comparer->count; i++)
	{
		const Column *column = comparer->parts[i].column;

		if (!bms_is_member(column->number, row->columns))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("column \"%s\" is missing from %s", column->name,
						   place_name(row->place)),
					errhint("Give every row a value for each matching and version column."));
		values[i] = *row_value(row, column->number);
		if (values[i].isnull && required)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("column \"%s\" in %s must not be null", column->name,
						   place_name(row->place)),
					errhint("Give it a value: null identifies no row and no version."));
	}
	return values;
}

void
row_identify(Row *row, Comparer *identifier)
{
	row->identifier = identifier;
	row->id_values = row_values_for(row, identifier, true);
}

int
row_compare(const Row *a, const Row *b)
{
	CHECK_FOR_INTERRUPTS();
	if (a->identifier != b->identifier)
		return a->identifier->index < b->identifier->index ? -1 : 1;
	return comparer_compare(a->identifier, a->id_values, b->id_values);
}

static int
compare_cells(const ListCell *first, const ListCell *second)
{
	const Row *a = lfirst(first);
	const Row *b = lfirst(second);
	int order = row_compare(a, b);

	return order != 0 ? order : a->place.position - b->place.position;
}

void
rows_sort(List *rows)
{
	list_sort(rows, compare_cells);
}

Bitmapset *
rows_columns(const List *rows)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, rows)
		columns = bms_add_members(columns, ((const Row *) lfirst(cell))->columns);
	return columns;
}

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

static Jsonb *
value_to_json(const Column *column, const NullableDatum *value)
{
	JsonbValue json;

	json_from_datum(column->base_type, value->value, value->isnull, &json);
	return JsonbValueToJsonb(&json);
}

bool
values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b)
{
	if (values_identical(column, a, b))
		return true;
	if (a->isnull || b->isnull || column->length > 0)
		return false;
	return compareJsonbContainers(&value_to_json(column, a)->root,
								  &value_to_json(column, b)->root) == 0;
}

const Column *
row_difference(const Target *target, const Row *row, const Row *other)
{
	foreach_column (number, row->columns)
	{
		const Column *column = target_column(target, number);

		if (!bms_is_member(number, other->columns) ||
			!values_alike(column, row_value(row, number), row_value(other, number)))
			return column;
	}
	return NULL;
}

Jsonb *
row_as_json(const Target *target, const Row *row, const Bitmapset *columns)
{
	JsonbParseState *builder = NULL;

	pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	foreach_column (number, columns)
	{
		const Column *column = target_column(target, number);
		const NullableDatum *value = row_value(row, number);
		JsonbValue json;

		json_push_string(&builder, WJB_KEY, column->name);
		json_from_datum(column->base_type, value->value, value->isnull, &json);
		pushJsonbValue(&builder, WJB_VALUE, &json);
	}
	return JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL));
}

static char *
describe(Jsonb *json)
{
	char *whole = JsonbToCString(NULL, &json->root, (int) VARSIZE(json));
	int length = (int) strlen(whole);

	if (length <= MAX_DESCRIPTION_BYTES)
		return whole;
	return psprintf("%.*s...", pg_mbcliplen(whole, length, MAX_DESCRIPTION_BYTES), whole);
}

char *
row_describe(const Target *target, const Row *row)
{
	return describe(row_as_json(target, row, row->identifier->columns));
}

char *
row_describe_value(const Row *row, const Column *column)
{
	return describe(value_to_json(column, row_value(row, column->number)));
}
