/*
 * row.c
 *	  Making and comparing rows, and writing them as JSON.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/json_object.h"
#include "upsert/row.h"

#define MAX_DESCRIPTION_BYTES 200

char *
place_name(Place place)
{
	if (place.in_stream != NULL)
		return psprintf("%s %lld (position %s)", place.noun, (long long) place.ordinal,
						numeric_normalize(place.in_stream));
	return place.ordinal > 0 ? psprintf("%s %lld", place.noun, (long long) place.ordinal)
							 : psprintf("%s", place.noun);
}

static void
name_in_context(void *place)
{
	errcontext("while applying %s", place_name(*(const Place *) place));
}

void
place_begin_context(ErrorContextCallback *context, Place *place)
{
	bool is_named = error_context_stack != NULL && error_context_stack->callback == name_in_context;

	*context = (ErrorContextCallback){error_context_stack, name_in_context, place};
	if (place->ordinal > 0 && !is_named)
		error_context_stack = context;
}

Row *
row_make(Place place, const Bitmapset *columns)
{
	int words = columns != NULL ? columns->nwords : 1;
	int count = bms_num_members(columns);
	Row *row = palloc0(sizeof(Row) + count * sizeof(NullableDatum) + (words - 1) * sizeof(int16));
	int16 *word_starts = (int16 *) ((NullableDatum *) (row + 1) + count);

	for (int i = 0, start = 0; i < words - 1; i++)
	{
		start += pg_popcount64(columns->words[i]);
		word_starts[i] = (int16) start;
	}
	row->place = place;
	row->columns = columns;
	row->values = (NullableDatum *) (row + 1);
	row->word_starts = word_starts;
	return row;
}

Row *
row_copy(const Target *target, const Row *row, const Bitmapset *columns)
{
	Row *copy = row_make(row->place, bms_copy(columns));

	foreach_column (number, columns)
	{
		const Column *column = target_column(target, number);
		NullableDatum value = *row_value(row, number);

		if (!value.isnull)
			value.value = datumCopy(value.value, column->by_value, column->length);
		*row_value(copy, number) = value;
	}
	row_identify_stored(copy, row->identifier);
	return copy;
}

void
row_fill(Row *row, const Row *other, const Bitmapset *columns)
{
	Row *both;

	if (bms_is_subset(columns, row->columns))
		return;
	both = row_make(row->place, bms_union(row->columns, columns));
	foreach_column (number, both->columns)
		*row_value(both, number) =
			*row_value(bms_is_member(number, row->columns) ? row : other, number);
	row->columns = both->columns;
	row->values = both->values;
	row->word_starts = both->word_starts;
}

void
row_require_column(const Row *row, const Column *column, bool nulls_allowed)
{
	if (!bms_is_member(column->number, row->columns))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column \"%s\" is missing from %s", column->name, place_name(row->place)),
				errhint("Give every row a value for each matching and version column."));
	if (!nulls_allowed && row_value(row, column->number)->isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column \"%s\" in %s must not be null", column->name,
					   place_name(row->place)),
				errhint("Give it a value: null identifies no row and no version."));
}

static NullableDatum
value_of_part(const Row *row, Comparer *comparer, ComparerPart *part, bool nulls_allowed)
{
	NullableDatum value;

	if (part->column != NULL)
	{
		row_require_column(row, part->column, nulls_allowed);
		return *row_value(row, part->column->number);
	}

	foreach_column (number, part->expression.columns)
		row_require_column(row, &comparer->layout->columns[number - 1], nulls_allowed);
	value = expression_evaluate(&part->expression, GetMemoryChunkContext(comparer), row);
	if (value.isnull && !nulls_allowed)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("an expression of index \"%s\" is null for %s",
					   get_rel_name(comparer->index), place_name(row->place)),
				errhint("Give the row values for which it is not: null identifies no row."));
	return value;
}

static NullableDatum *
values_of_parts(const Row *row, Comparer *comparer, bool nulls_allowed)
{
	NullableDatum *values = palloc(comparer->count * sizeof(NullableDatum));

	for (int i = 0; i < comparer->count; i++)
		values[i] = value_of_part(row, comparer, &comparer->parts[i], nulls_allowed);
	return values;
}

NullableDatum *
row_values_for(const Row *row, Comparer *comparer)
{
	return values_of_parts(row, comparer, true);
}

NullableDatum *
row_require_values(const Row *row, Comparer *comparer)
{
	return values_of_parts(row, comparer, comparer->nulls_equal);
}

void
row_identify(Row *row, Comparer *identifier)
{
	row->id_values = row_require_values(row, identifier);
	row->identifier = identifier;
}

void
row_identify_stored(Row *row, Comparer *identifier)
{
	row->id_values = row_values_for(row, identifier);
	row->identifier = identifier;
}

bool
row_is_indexed(const Row *row, Comparer *identifier)
{
	NullableDatum holds;

	if (identifier->predicate.tree == NULL)
		return true;
	holds = expression_evaluate(&identifier->predicate, GetMemoryChunkContext(identifier), row);
	return !holds.isnull && DatumGetBool(holds.value);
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

	return order != 0 ? order : places_compare(a->place, b->place);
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

const Column *
row_difference(const Target *target, const Row *row, const Row *other, const Bitmapset *ignored)
{
	foreach_column (number, row->columns)
	{
		const Column *column = target_column(target, number);

		if (bms_is_member(number, ignored))
			continue;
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
	return describe(value_as_json(column, row_value(row, column->number)));
}
