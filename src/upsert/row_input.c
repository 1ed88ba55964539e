/*
 * row_input.c
 *	  Reading rows from a caller's JSON.  exec/json_input.c converts each value.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/row.h"

#define OBJECT_SHAPE "an object keyed by column name, such as {\"id\": 1}"

typedef struct Member
{
	const Column *column;
	JsonbValue value;
} Member;

JsonbContainer *
json_require(const JsonbValue *value, JsonbIteratorToken begins, Place place, const char *shape)
{
	JsonbValue given = *value;
	bool object = begins == WJB_BEGIN_OBJECT;

	if (value->type == jbvBinary && JsonContainerIsScalar(value->val.binary.data))
		JsonbExtractScalar(value->val.binary.data, &given);
	if (given.type == jbvBinary && JsonContainerIsObject(given.val.binary.data) == object)
		return given.val.binary.data;

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s must be a JSON %s, not a JSON %s", place_name(place),
				   object ? "object" : "array", JsonbTypeName(&given)),
			given.type == jbvString && given.val.string.len > 0 &&
					(given.val.string.val[0] == '{' || given.val.string.val[0] == '[')
				? errdetail("The string looks like JSON that was encoded twice.")
				: 0,
			errhint("Pass %s.", shape));
}

JsonbContainer *
json_require_members(const JsonbValue *value, Place place)
{
	JsonbContainer *object = json_require(value, WJB_BEGIN_OBJECT, place, OBJECT_SHAPE);

	if (JsonContainerSize(object) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be empty", place_name(place)),
				errhint("Name at least one column."));
	return object;
}

JsonbContainer *
json_arg_object(FunctionCallInfo fcinfo, int n, const char *name)
{
	JsonbValue value;

	JsonbToJsonbValue(DatumGetJsonbP(arg_required(fcinfo, n, name)), &value);
	return json_require_members(&value, (Place){name, 0});
}

/* As context, they would be lost on the many clients that show only the message. */
void
row_rethrow_naming(const Target *target, const Row *row, const Column *column,
				   MemoryContext context)
{
	char *name = NULL;
	ErrorData *error;
	int category;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_INSUFFICIENT_RESOURCES)
		PG_RE_THROW();
	FlushErrorState();

	/* Describing a row reads the catalog, which an internal error may have left unfit. */
	if (row->identifier != NULL && category != ERRCODE_TO_CATEGORY(ERRCODE_INTERNAL_ERROR))
		name = psprintf("row %s", row_describe(target, row));
	error->message = psprintf("column \"%s\" in %s: %s", column->name,
							  name != NULL ? name : place_name(row->place), error->message);
	ReThrowError(error);
}

static void
convert_members(const Target *target, Row *row, Member *members, int count, ValueReader reader)
{
	MemoryContext context = CurrentMemoryContext;
	volatile int i = 0;

	PG_TRY();
	{
		for (; i < count; i++)
			*row_value(row, members[i].column->number) =
				reader(target, members[i].column, &members[i].value);
	}
	PG_CATCH();
	{
		row_rethrow_naming(target, row, members[i].column, context);
	}
	PG_END_TRY();
}

Row *
row_read_with(const Target *target, JsonbContainer *object, Place place, ValueReader reader)
{
	/* Names are distinct, so one more member than there are columns has raised an error. */
	Member *members =
		palloc(Min((int) JsonContainerSize(object), target->layout->column_count) * sizeof(Member));
	JsonbIterator *iterator = JsonbIteratorInit(object);
	Bitmapset *columns = NULL;
	JsonbValue name;
	int count = 0;
	Row *row;

	CHECK_FOR_INTERRUPTS();
	JsonbIteratorNext(&iterator, &name, true);
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		const Column *column =
			layout_find_column(target->layout, name.val.string.val, name.val.string.len);

		if (column == NULL)
			column = target_require_column(target, name.val.string.val, name.val.string.len,
										   place_name(place));
		members[count].column = column;
		JsonbIteratorNext(&iterator, &members[count++].value, true);
		columns = bms_add_member(columns, column->number);
	}

	row = row_make(place, columns);
	convert_members(target, row, members, count, reader);
	pfree(members);
	return row;
}

static NullableDatum
read_by_type(const Target *target, const Column *column, JsonbValue *member)
{
	NullableDatum value;

	value.value = json_to_datum(target_converter(target, column), member, &value.isnull);
	return value;
}

Row *
row_read(const Target *target, JsonbContainer *object, Place place)
{
	return row_read_with(target, object, place, read_by_type);
}

void
row_include(const Target *target, Row *row, const Row *other)
{
	foreach_column (number, other->columns)
	{
		const Column *column = target_column(target, number);

		if (bms_is_member(number, row->columns) &&
			!values_alike(column, row_value(row, number), row_value(other, number)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" is %s in %s, but %s in %s", column->name,
						   row_describe_value(row, column), place_name(row->place),
						   row_describe_value(other, column), place_name(other->place)),
					errhint("Leave the column out of %s.", place_name(row->place)));
	}
	row_fill(row, other, other->columns);
}

static Row *
read_identified_row(const Target *target, const JsonbValue *value, int position, const Row *within,
					Comparer *identifier)
{
	Place place = {"row", position};
	Row *row = row_read(target, json_require(value, WJB_BEGIN_OBJECT, place, OBJECT_SHAPE), place);

	if (within != NULL)
		row_include(target, row, within);
	row_identify(row, identifier);
	return row;
}

List *
rows_read(const Target *target, Jsonb *rows, const Row *within, Comparer *identifier)
{
	List *list = NIL;
	JsonbIterator *iterator;
	JsonbValue value;

	JsonbToJsonbValue(rows, &value);
	if (JB_ROOT_IS_OBJECT(rows))
		return list_make1(read_identified_row(target, &value, 1, within, identifier));

	iterator = JsonbIteratorInit(json_require(&value, WJB_BEGIN_ARRAY, (Place){"rows", 0},
											  "an array of objects keyed by column name"));
	JsonbIteratorNext(&iterator, &value, true);
	while (JsonbIteratorNext(&iterator, &value, true) == WJB_ELEM)
		list = lappend(list, read_identified_row(target, &value, list_length(list) + 1, within,
												 identifier));
	return list;
}
