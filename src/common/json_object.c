/*
 * json_object.c
 *	  Building and reading flat jsonb objects.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "common/json_object.h"
#include "compat.h"

static JsonbValue
string_value(const char *data, size_t length)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = unconstify(char *, data);
	value.val.string.len = (int) length;
	return value;
}

Jsonb *
json_object_of(const text *name, Jsonb *value)
{
	JsonbParseState *state = NULL;
	JsonbValue key = string_value(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name));
	JsonbValue member = {.type = jbvNull};

	if (value != NULL && !JsonbExtractScalar(&value->root, &member))
		JsonbToJsonbValue(value, &member);
	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	(void) pushJsonbValue(&state, WJB_KEY, &key);
	(void) pushJsonbValue(&state, WJB_VALUE, &member);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

Jsonb *
json_object_merge(Jsonb *a, Jsonb *b)
{
	return DatumGetJsonbP(DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(a), JsonbPGetDatum(b)));
}

Jsonb *
json_string(const char *string)
{
	JsonbValue value = string_value(string, strlen(string));

	return JsonbValueToJsonb(&value);
}

JsonbValue *
json_member(Jsonb *json, const text *name)
{
	if (json == NULL || !JB_ROOT_IS_OBJECT(json))
		return NULL;
	return getKeyJsonValueFromContainer(&json->root, VARDATA_ANY(name),
										(int) VARSIZE_ANY_EXHDR(name), NULL);
}
