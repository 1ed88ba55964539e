/*
 * json_output.c
 *	  Writing values of SQL types as JSON values.
 *
 * The rule is that a value is written by to_jsonb.  The common types take short
 * cuts to the same result.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/numeric.h"

#include "common/json_object.h"
#include "common/settings.h"
#include "exec/exec.h"

static Jsonb *
call_to_jsonb(Oid type, Datum value)
{
	Const *argument = makeNullConst(type, -1, InvalidOid);
	FmgrInfo function;

	/* It learns its argument's type from the expression that calls it. */
	fmgr_info(F_TO_JSONB, &function);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(argument), InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   &function);
	return DatumGetJsonbP(FunctionCall1(&function, value));
}

/* A session's own formats can round a float, or print a date that another session would misread. */
static Jsonb *
exact_jsonb(Oid type, Datum value)
{
	Jsonb *document;
	int level;

	if (settings_formats_are_usual())
		return call_to_jsonb(type, value);
	level = NewGUCNestLevel();
	settings_override_formats();
	document = call_to_jsonb(type, value);
	AtEOXact_GUC(true, level);
	return document;
}

static void
write_number(Numeric number, JsonbValue *out)
{
	out->type = jbvNumeric;
	out->val.numeric = number;
}

static void
write_document(Jsonb *document, JsonbValue *out)
{
	if (!JsonbExtractScalar(&document->root, out))
		JsonbToJsonbValue(document, out);
}

void
json_from_datum(Oid type, Datum value, bool isnull, JsonbValue *out)
{
	if (isnull)
		out->type = jbvNull;
	else if (type == BOOLOID)
	{
		out->type = jbvBool;
		out->val.boolean = DatumGetBool(value);
	}
	else if (type == INT2OID)
		write_number(int64_to_numeric(DatumGetInt16(value)), out);
	else if (type == INT4OID)
		write_number(int64_to_numeric(DatumGetInt32(value)), out);
	else if (type == INT8OID)
		write_number(int64_to_numeric(DatumGetInt64(value)), out);
	else if (type == TEXTOID || type == VARCHAROID || type == BPCHAROID)
	{
		const text *string = DatumGetTextPP(value);

		*out = json_string_value(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
	}
	else if (type == JSONBOID)
		write_document(DatumGetJsonbP(value), out);
	else if (type == NUMERICOID)
	{
		Numeric number = DatumGetNumeric(value);

		/* JSON has no such numbers, so they become strings. */
		if (numeric_is_nan(number) || numeric_is_inf(number))
			write_document(call_to_jsonb(type, value), out);
		else
			write_number(number, out);
	}
	else
		write_document(exact_jsonb(type, value), out);
}
