/*
 * json_object.c
 *	  Building and reading flat jsonb objects.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/json_object.h"
#include "compat.h"

JsonbValue
json_string_value(const char *data, size_t length)
{
	return (JsonbValue){.type = jbvString, .val.string = {(int) length, unconstify(char *, data)}};
}

void
json_push_member(JsonbParseState **builder, const char *name, Jsonb *value)
{
	JsonbValue member = {.type = jbvNull};

	if (value != NULL && !JsonbExtractScalar(&value->root, &member))
		JsonbToJsonbValue(value, &member);
	json_push_string(builder, WJB_KEY, name);
	(void) pushJsonbValue(builder, WJB_VALUE, &member);
}

Jsonb *
json_object_of(const text *name, Jsonb *value)
{
	JsonbParseState *state = NULL;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	json_push_member(&state, text_to_cstring(name), value);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

Jsonb *
json_object_merge(Jsonb *a, Jsonb *b)
{
	return DatumGetJsonbP(DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(a), JsonbPGetDatum(b)));
}

void
json_push_string(JsonbParseState **builder, JsonbIteratorToken as, const char *string)
{
	JsonbValue value = json_string_value(string, strlen(string));

	(void) pushJsonbValue(builder, as, &value);
}

JsonbValue *
json_member(Jsonb *json, const text *name)
{
	if (json == NULL || !JB_ROOT_IS_OBJECT(json))
		return NULL;
	return getKeyJsonValueFromContainer(&json->root, VARDATA_ANY(name),
										(int) VARSIZE_ANY_EXHDR(name), NULL);
}
