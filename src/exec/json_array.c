/*
 * json_array.c
 *	  Reading a JSON array, which may be nested, as an SQL array.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "exec/json_input.h"

/* The elements of a nested JSON array, in the order that an SQL array stores them. */
typedef struct ArrayWalk
{
	JsonConverter *element;
	ArrayBuildState *built;
	bool flat;
	int depth;
	int lengths[MAXDIM];
} ArrayWalk;

static void
report_ragged_array(const ArrayWalk *walk)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("JSON array does not fit an array of %s", format_type_be(walk->element->type)),
			errdetail("Its inner arrays differ in length or depth."),
			errhint("Give every inner array the same number of elements."));
}

/* Whether an item of a JSON array is a further dimension, and not an element. */
static bool
is_dimension(const ArrayWalk *walk, const JsonbValue *item)
{
	const JsonbValue *first;

	if (item == NULL || !is_json_array(item))
		return false;
	if (walk->element->base != INT2VECTOROID && walk->element->base != OIDVECTOROID)
		return !walk->flat;

	/* A vector is written as an array too, but holds neither nulls nor arrays. */
	first = getIthJsonbValueFromContainer(item->val.binary.data, 0);
	return first != NULL && (first->type == jbvNull || is_json_array(first));
}

/* The first element at each level gives the shape, which all others must have. */
static void
measure_array(ArrayWalk *walk, const JsonbValue *value)
{
	do
	{
		if (walk->depth == MAXDIM)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("JSON array is nested too deeply for an SQL array"),
					errhint("Nest at most %d arrays, or use the type jsonb.", MAXDIM));
		walk->lengths[walk->depth++] = JsonContainerSize(value->val.binary.data);
		value = getIthJsonbValueFromContainer(value->val.binary.data, 0);
	} while (is_dimension(walk, value));
}

static void
walk_array(ArrayWalk *walk, const JsonbValue *array, int level)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	if (!is_json_array(array) ||
		(int) JsonContainerSize(array->val.binary.data) != walk->lengths[level])
		report_ragged_array(walk);

	iterator = JsonbIteratorInit(array->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		Datum element;
		bool isnull;

		CHECK_FOR_INTERRUPTS();
		if (token != WJB_ELEM)
			continue;
		if (level + 1 < walk->depth)
		{
			walk_array(walk, &item, level + 1);
			continue;
		}
		if (is_dimension(walk, &item))
			report_ragged_array(walk);
		element = json_to_datum(walk->element, &item, &isnull);
		accumArrayResult(walk->built, element, isnull, walk->element->type, CurrentMemoryContext);
	}
}

Datum
json_read_array(JsonConverter *element, const JsonbValue *value)
{
	int lower_bounds[MAXDIM];
	ArrayWalk walk = {.element = element};

	/* Where an element can itself be a JSON array, nesting adds no dimension. */
	walk.flat =
		element->base == JSONBOID || element->base == JSONOID || type_is_array(element->base);
	walk.built = initArrayResult(element->type, CurrentMemoryContext, false);
	measure_array(&walk, value);
	walk_array(&walk, value, 0);

	for (int i = 0; i < walk.depth; i++)
		lower_bounds[i] = 1;
	return makeMdArrayResult(walk.built, walk.depth, walk.lengths, lower_bounds,
							 CurrentMemoryContext, false);
}
