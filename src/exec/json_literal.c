/*
 * json_literal.c
 *	  The text that a type's input function is given for a JSON value.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "exec/json_input.h"

char *
json_literal(const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
		case jbvBool:
			return pstrdup(value->val.boolean ? "true" : "false");
		case jbvBinary:
			return JsonbToCString(NULL, value->val.binary.data, value->val.binary.len);
		default:
			elog(ERROR, "unexpected jsonb value type: %d", (int) value->type);
	}
}

/* An extension's type has no fixed OID, and may be in any schema. */
static bool
is_hstore(Oid type)
{
	Oid input;
	Oid unused;

	getTypeInputInfo(type, &input, &unused);
	return strcmp(get_func_name(input), "hstore_in") == 0;
}

static void
append_quoted(StringInfo literal, const char *text)
{
	appendStringInfoChar(literal, '"');
	for (; *text != '\0'; text++)
	{
		if (*text == '"' || *text == '\\')
			appendStringInfoChar(literal, '\\');
		appendStringInfoChar(literal, *text);
	}
	appendStringInfoChar(literal, '"');
}

/* An array as "1 2 3", and an object as hstore's pairs. */
static char *
join_members(JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue member;
	StringInfoData literal;

	initStringInfo(&literal);
	while ((token = JsonbIteratorNext(&iterator, &member, true)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token != WJB_ELEM && token != WJB_KEY && token != WJB_VALUE)
			continue;
		if (literal.len > 0)
			appendStringInfoString(&literal, token == WJB_ELEM	? " "
											 : token == WJB_KEY ? ","
																: "=>");
		if (member.type == jbvNull)
			appendStringInfoString(&literal, "NULL");
		else if (token == WJB_ELEM)
			appendStringInfoString(&literal, json_literal(&member));
		else
			append_quoted(&literal, json_literal(&member));
	}
	return literal.data;
}

char *
json_container_literal(Oid type, const JsonbValue *value)
{
	JsonbContainer *container = value->val.binary.data;

	if (JsonContainerIsArray(container) ? type == INT2VECTOROID || type == OIDVECTOROID
										: is_hstore(type))
		return join_members(container);
	return json_literal(value);
}
