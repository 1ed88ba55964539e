/*
 * json_input.c
 *	  Reading JSON values, and text, as values of SQL types.
 *
 * The rule is that a JSON value is read by the type's input function.  The
 * common types take short cuts to the same result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "common/json_object.h"
#include "exec/json_input.h"

JsonConverter *
json_converter_make(Oid type, int32 typmod)
{
	JsonConverter *converter = palloc0(sizeof(JsonConverter));

	converter->context = CurrentMemoryContext;
	converter->type = type;
	converter->typmod = typmod;
	converter->base = getBaseTypeAndTypmod(type, &converter->typmod);
	if (type != converter->base)
		converter->domain = domain_check_make(type, converter->base);
	return converter;
}

static JsonConverter *
make_inner(const JsonConverter *outer, Oid type, int32 typmod)
{
	MemoryContext caller = MemoryContextSwitchTo(outer->context);
	JsonConverter *inner = json_converter_make(type, typmod);

	MemoryContextSwitchTo(caller);
	return inner;
}

static Datum
read_literal(JsonConverter *converter, char *literal)
{
	if (converter->input == NULL)
	{
		Oid function;

		getTypeInputInfo(converter->base, &function, &converter->input_param);
		converter->input = MemoryContextAlloc(converter->context, sizeof(FmgrInfo));
		fmgr_info_cxt(function, converter->input, converter->context);
	}
	return InputFunctionCall(converter->input, literal, converter->input_param, converter->typmod);
}

static bool
is_whole(Datum number)
{
	return DatumGetInt32(DirectFunctionCall1(numeric_min_scale, number)) == 0;
}

/*
 * Dates and times read a run of digits as fields without separators, so the Unix
 * time 1700000101 would be a day in the year 170000.  Only yyyymmdd and hhmmss are
 * let through as numbers.  A string is refused if it starts with more digits than those.
 */
static void
refuse_count_as_time(const JsonConverter *converter, const JsonbValue *value)
{
	Oid type = converter->base;
	bool has_date = type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
	const char *literal;
	size_t digits;
	bool refused;

	if (!has_date && type != TIMEOID && type != TIMETZOID)
		return;
	literal = json_literal(value);
	literal += strspn(literal, " \t\n\r\"");
	digits = strspn(literal, "0123456789");
	if (value->type == jbvNumeric)
		refused = digits != strlen(has_date ? "yyyymmdd" : "hhmmss") || literal[digits] != '\0';
	else
		refused = digits > strlen("yyyymmdd");
	if (refused)
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("the number %.40s is ambiguous as type %s", literal, format_type_be(type)),
				errdetail("It may count seconds, milliseconds or days, but would be read as a date "
						  "or time without separators."),
				has_date
					? errhint("Send text such as \"2026-07-01T09:30:00Z\". In SQL, to_timestamp "
							  "converts a Unix time.")
					: errhint("Send text such as \"09:30:00\"."));
}

static Datum
read_number(JsonConverter *converter, const JsonbValue *value)
{
	Datum number = NumericGetDatum(value->val.numeric);

	/* The casts to integers would round a fraction, which the input functions refuse. */
	switch (converter->base)
	{
		case INT2OID:
			if (is_whole(number))
				return DirectFunctionCall1(numeric_int2, number);
			break;
		case INT4OID:
			if (is_whole(number))
				return DirectFunctionCall1(numeric_int4, number);
			break;
		case INT8OID:
			if (is_whole(number))
				return DirectFunctionCall1(numeric_int8, number);
			break;
		case NUMERICOID:
			return DirectFunctionCall2(numeric, number, Int32GetDatum(converter->typmod));
		case MONEYOID:
			/* Its input function takes the point for a thousands separator in some locales. */
			return DirectFunctionCall1(numeric_cash, number);
	}
	return read_literal(converter, json_literal(value));
}

static void
report_unknown_field(const JsonConverter *converter, TupleDesc shape, JsonbContainer *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue name;

	while ((token = JsonbIteratorNext(&iterator, &name, true)) != WJB_DONE)
	{
		char *field;
		bool known = false;

		if (token != WJB_KEY)
			continue;
		field = json_literal(&name);
		for (int i = 0; i < shape->natts && !known; i++)
			known = !TupleDescAttr(shape, i)->attisdropped &&
					strcmp(NameStr(TupleDescAttr(shape, i)->attname), field) == 0;
		if (!known)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("type %s has no field \"%.*s\"", format_type_be(converter->base),
						   pg_mbcliplen(field, name.val.string.len, 2 * NAMEDATALEN), field),
					errhint("Name each member exactly as the type names its field."));
	}
}

static Datum
read_row(JsonConverter *converter, JsonbContainer *object)
{
	TupleDesc shape = lookup_rowtype_tupdesc(converter->base, -1);
	uint64 version = assign_record_type_identifier(converter->base, -1);
	Datum *values = palloc0(shape->natts * sizeof(Datum));
	bool *nulls = palloc(shape->natts * sizeof(bool));
	uint32 used = 0;
	Datum row;

	if (converter->row_version != version)
	{
		converter->fields =
			(JsonConverter **) MemoryContextAllocZero(converter->context,
													  shape->natts * sizeof(JsonConverter *));
		converter->row_version = version;
	}

	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(shape, i);
		const char *name = NameStr(field->attname);
		JsonbValue member = {.type = jbvNull};

		nulls[i] = true;
		if (field->attisdropped)
			continue;
		if (getKeyJsonValueFromContainer(object, name, (int) strlen(name), &member) != NULL)
			used++;
		if (converter->fields[i] == NULL)
			converter->fields[i] = make_inner(converter, field->atttypid, field->atttypmod);
		values[i] = json_to_datum(converter->fields[i], &member, &nulls[i]);
	}
	if (used != JsonContainerSize(object))
		report_unknown_field(converter, shape, object);

	row = HeapTupleGetDatum(heap_form_tuple(shape, values, nulls));
	ReleaseTupleDesc(shape);
	return row;
}

static Datum
read_container(JsonConverter *converter, const JsonbValue *value)
{
	if (converter->element == NULL)
	{
		Oid element = get_element_type(converter->base);

		/* int2vector and oidvector have elements, but not the layout of their arrays. */
		if (OidIsValid(element) && get_array_type(element) == converter->base)
			converter->element = make_inner(converter, element, converter->typmod);
	}

	if (converter->element != NULL)
	{
		if (is_json_array(value))
			return json_read_array(converter->element, value);
	}
	else if (get_typtype(converter->base) != TYPTYPE_COMPOSITE)
		return read_literal(converter, json_container_literal(converter->base, value));
	else if (!is_json_array(value))
		return read_row(converter, value->val.binary.data);

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("JSON %s does not fit type %s", is_json_array(value) ? "array" : "object",
				   format_type_be(converter->type)),
			errhint("Pass an array for an array type, and an object for a composite type."));
}

static Datum
read_value(JsonConverter *converter, JsonbValue *value)
{
	if (converter->base == JSONBOID)
		return JsonbPGetDatum(JsonbValueToJsonb(value));
	if (converter->base == JSONOID)
		return CStringGetTextDatum(JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0));

	if (value->type == jbvBinary)
		return read_container(converter, value);

	refuse_count_as_time(converter, value);
	if (value->type == jbvNumeric)
		return read_number(converter, value);
	if (value->type == jbvBool && converter->base == BOOLOID)
		return BoolGetDatum(value->val.boolean);
	if (value->type == jbvString && converter->base == TEXTOID)
		return PointerGetDatum(
			cstring_to_text_with_len(value->val.string.val, value->val.string.len));
	return read_literal(converter, json_literal(value));
}

static Datum
checked(JsonConverter *converter, Datum value, bool isnull)
{
	if (converter->domain != NULL)
		domain_check_run(converter->domain, value, isnull);
	return value;
}

Datum
json_to_datum(JsonConverter *converter, JsonbValue *value, bool *isnull)
{
	JsonbValue scalar;
	Datum result = (Datum) 0;

	check_stack_depth();

	/* A whole document that is a scalar comes wrapped in an array. */
	if (value->type == jbvBinary && JsonbExtractScalar(value->val.binary.data, &scalar))
		value = &scalar;

	*isnull = value->type == jbvNull;
	if (!*isnull)
		result = read_value(converter, value);
	return checked(converter, result, *isnull);
}

static bool
has_no_blank_value(Oid type)
{
	TYPCATEGORY category = TypeCategory(type);

	return category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_DATETIME ||
		   category == TYPCATEGORY_BOOLEAN || category == TYPCATEGORY_TIMESPAN || type == UUIDOID;
}

Datum
text_to_datum(JsonConverter *converter, const text *value)
{
	char *literal = value != NULL ? text_to_cstring(value) : NULL;
	JsonbValue string;

	if (literal == NULL)
		return checked(converter, (Datum) 0, true);

	/* Money would take it for zero, and the others would not say what to do about it. */
	if (literal[strspn(literal, " \t\r\n")] == '\0' && has_no_blank_value(converter->base))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("blank text is not a value of type %s", format_type_be(converter->type)),
				errhint("To read it as null, select nullif(trim(column), ''), or COPY with "
						"FORCE_NULL."));
	string = json_string_value(literal, strlen(literal));
	refuse_count_as_time(converter, &string);
	return checked(converter, read_literal(converter, literal), false);
}
