/*
 * make_key.c
 *	  Building a readable key from business facts.
 *
 * The output is stored data, so this format can never change:
 *
 * - A key is its parts, joined by ":".
 * - Within a part, each ":" and "\" has a "\" put before it.
 * - A part is what its type's output function gives under the settings in
 *   fixed_settings.  Types play no other role: 7 and '7' are one part, and 1.5
 *   and 1.50 are two.
 * - As in a cast to text, a boolean is "true" or "false", and a char(n) has no
 *   trailing spaces.  That keeps the two forms of the function in agreement.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/call.h"
#include "common/settings.h"

/* Every setting that a built-in output function reads. */
static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	{"bytea_output", "hex"},
	{"DateStyle", "ISO, YMD"},
	{"extra_float_digits", "1"},
	{"IntervalStyle", "postgres"},
	{"lc_monetary", "C"},
	{"quote_all_identifiers", "off"},
	{"search_path", "pg_catalog, pg_temp"},
	{"TimeZone", "GMT"},
};

typedef struct KeyBuilder
{
	StringInfoData key;
	int part_count;
	int settings_level; /* zero until the settings are fixed */
} KeyBuilder;

static bool
output_ignores_settings(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == UNKNOWNOID || type == INT2OID ||
		   type == INT4OID || type == INT8OID || type == NUMERICOID || type == UUIDOID;
}

/* An error undoes this by itself. */
static void
fix_settings(KeyBuilder *builder)
{
	if (builder->settings_level != 0)
		return;
	builder->settings_level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		settings_override(fixed_settings[i].name, fixed_settings[i].value);
}

static char *
part_as_text(KeyBuilder *builder, Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	if (type == BOOLOID)
		return pstrdup(DatumGetBool(value) ? "true" : "false");
	if (type == BPCHAROID)
		return TextDatumGetCString(DirectFunctionCall1(rtrim1, value));

	if (!output_ignores_settings(type))
		fix_settings(builder);
	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

static void
add_part(KeyBuilder *builder, Oid type, Datum value, bool isnull)
{
	CHECK_FOR_INTERRUPTS();
	if (++builder->part_count > 1)
		appendStringInfoChar(&builder->key, ':');
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("part %d of the key must not be null", builder->part_count),
				errhint("Use coalesce to give a missing fact a value of its own."));

	/* No server encoding has ASCII bytes inside its multibyte characters. */
	for (const char *next = part_as_text(builder, getBaseType(type), value); *next; next++)
	{
		if (*next == ':' || *next == '\\')
			appendStringInfoCharMacro(&builder->key, '\\');
		appendStringInfoCharMacro(&builder->key, *next);
	}
}

static void
add_array(KeyBuilder *builder, Datum parts)
{
	ArrayType *array = DatumGetArrayTypeP(parts);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
		add_part(builder, ARR_ELEMTYPE(array), value, isnull);
	if (builder->part_count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a key must have at least one part"),
				errhint("Pass the facts that identify the operation."));
}

static Datum
build_key(FunctionCallInfo fcinfo, bool parts_are_array)
{
	KeyBuilder builder = {0};

	initStringInfo(&builder.key);
	if (parts_are_array)
		add_array(&builder, arg_required(fcinfo, 0, "parts"));
	else
		for (int i = 0; i < PG_NARGS(); i++)
			add_part(&builder, get_fn_expr_argtype(fcinfo->flinfo, i), PG_GETARG_DATUM(i),
					 PG_ARGISNULL(i));

	if (builder.settings_level != 0)
		AtEOXact_GUC(true, builder.settings_level);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(builder.key.data, builder.key.len));
}

SQL_ENTRY_POINT(idempotency_make_key);

Datum
idempotency_make_key(PG_FUNCTION_ARGS)
{
	return build_key(fcinfo, get_fn_expr_variadic(fcinfo->flinfo));
}

SQL_ENTRY_POINT(idempotency_make_key_from_text);

Datum
idempotency_make_key_from_text(PG_FUNCTION_ARGS)
{
	return build_key(fcinfo, true);
}
