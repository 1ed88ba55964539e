/*
 * text_form.c
 *	  Values as text that is the same under any settings, and reads back exactly.
 *
 * Changing a setting costs more than printing a value.  So the common types, whose
 * dependence on settings is known, change none or only those that differ.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/settings.h"
#include "statement/text_form.h"

#define SETTINGS_UNCHANGED 0

TextNeeds
text_form_needs(Oid type)
{
	Oid element;

	check_stack_depth();
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case UUIDOID:
		case JSONOID:
		case JSONBOID:
			return TEXT_NEEDS_NOTHING;
		case FLOAT4OID:
		case FLOAT8OID:
		case BYTEAOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return TEXT_NEEDS_FORMATS;
		default:
			break;
	}
	switch (get_typtype(type))
	{
		case TYPTYPE_ENUM:
			return TEXT_NEEDS_NOTHING;
		case TYPTYPE_DOMAIN:
			return text_form_needs(getBaseType(type));
		default:
			break;
	}

	/* Reading any array depends on the setting array_nulls. */
	element = get_element_type(type);
	if (!OidIsValid(element) || text_form_needs(element) == TEXT_NEEDS_ALL)
		return TEXT_NEEDS_ALL;
	return TEXT_NEEDS_FORMATS;
}

bool
text_form_is_readable(Oid type)
{
	if (get_typtype(type) == TYPTYPE_PSEUDO)
		return type == VOIDOID || type == CSTRINGOID;
	return type != PG_NODE_TREEOID;
}

static bool
zone_is_utc(void)
{
	long offset;

	return pg_get_timezone_offset(session_timezone, &offset) && offset == 0;
}

int
text_form_begin_reading(TextNeeds needs)
{
	int level;

	if (needs == TEXT_NEEDS_NOTHING)
		return SETTINGS_UNCHANGED;
	level = NewGUCNestLevel();
	settings_override_formats();
	if (!zone_is_utc())
		settings_override("timezone", "UTC0");
	if (!Array_nulls)
		settings_override("array_nulls", "on");
	if (needs == TEXT_NEEDS_ALL)
	{
		settings_override("lc_monetary", "C");
		settings_override("xmloption", "content");
	}
	return level;
}

/* Names outside pg_catalog are qualified.  Reading keeps the path, for a domain's checks. */
int
text_form_begin_writing(TextNeeds needs)
{
	int level = text_form_begin_reading(needs);

	if (needs == TEXT_NEEDS_ALL)
	{
		settings_override("search_path", "pg_catalog, pg_temp");
		settings_override("quote_all_identifiers", "off");
	}
	return level;
}

void
text_form_end(int settings)
{
	if (settings != SETTINGS_UNCHANGED)
		AtEOXact_GUC(true, settings);
}

/* The commonest types are spared the search for their output function. */
char *
text_form_write(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	switch (type)
	{
		case INT4OID:
			return DatumGetCString(DirectFunctionCall1(int4out, value));
		case INT8OID:
			return DatumGetCString(DirectFunctionCall1(int8out, value));
		case TEXTOID:
			return TextDatumGetCString(value);
		default:
			getTypeOutputInfo(type, &output, &is_varlena);
			return OidOutputFunctionCall(output, value);
	}
}
