/*
 * stop_when.c
 *	  What a polling task waits for: an object that a report must contain, or a jsonpath predicate.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/jsonpath.h"

#include "common/json_object.h"
#include "common/settings.h"
#include "work/work.h"

/* Any deadline this long means none, and it still fits an interval. */
#define LONGEST_DEADLINE_SECONDS 1e12

static void
refuse(const KeyId *id, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid stop_when for %s", key_id_name(id)), errdetail_internal("%s", problem),
			errhint("Pass an object such as {\"found\": true, \"max_attempts\": 3, "
					"\"deadline_seconds\": 120}, or a JSON string such as \"$.price < 500\"."));
}

/* Removes a member from the goal.  One that is no number comes back as zero. */
static bool
extract_limit(Limits *limits, const char *name, double *number)
{
	text *member_name = cstring_to_text(name);
	const JsonbValue *member = json_member(limits->goal, member_name);

	if (member == NULL)
		return false;
	*number = member->type != jbvNumeric
				  ? 0
				  : DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow,
													   NumericGetDatum(member->val.numeric)));
	limits->goal = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(limits->goal),
													  PointerGetDatum(member_name)));
	return true;
}

static void
read_object(Limits *limits, const KeyId *id)
{
	double number;

	if (extract_limit(limits, "max_attempts", &number))
	{
		if (number < 1 || number > PG_INT32_MAX || number != floor(number))
			refuse(id, "Its max_attempts is not a whole JSON number of 1 or more.");
		limits->max_attempts = (int32) number;
	}
	if (extract_limit(limits, "deadline_seconds", &number))
	{
		Interval *deadline = palloc0(sizeof(Interval));

		if (number <= 0)
			refuse(id, "Its deadline_seconds is not a positive JSON number.");
		deadline->time = (int64) ceil(Min(number, LONGEST_DEADLINE_SECONDS) * USECS_PER_SEC);
		limits->deadline = deadline;
	}

	/* Every object contains {}, which would end the task at its first report. */
	if (JB_ROOT_COUNT(limits->goal) == 0)
		limits->goal = NULL;
}

/* NULL unless the goal is a JSON string. */
static JsonPath *
parse_path(Jsonb *goal)
{
	JsonbValue string;

	if (!JsonbExtractScalar(&goal->root, &string) || string.type != jbvString)
		return NULL;
	return DatumGetJsonPathP(
		DirectFunctionCall1(jsonpath_in, CStringGetDatum(pnstrdup(string.val.string.val,
																  string.val.string.len))));
}

static JsonPath *
parse_path_or_refuse(Jsonb *goal, const KeyId *id)
{
	MemoryContext caller = CurrentMemoryContext;
	JsonPath *volatile path = NULL;

	PG_TRY();
	{
		path = parse_path(goal);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		if (geterrcode() != ERRCODE_SYNTAX_ERROR &&
			ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		error = CopyErrorData();
		FlushErrorState();
		refuse(id, psprintf("Its string is not a jsonpath: %s.", error->message));
	}
	PG_END_TRY();
	return path;
}

static bool
is_predicate(JsonPath *path)
{
	static const JsonPathItemType tests[] = {jpiAnd,		 jpiOr,
											 jpiNot,		 jpiIsUnknown,
											 jpiEqual,		 jpiNotEqual,
											 jpiLess,		 jpiGreater,
											 jpiLessOrEqual, jpiGreaterOrEqual,
											 jpiExists,		 jpiStartsWith,
											 jpiLikeRegex};
	JsonPathItem top;

	jspInit(&top, path);
	for (size_t i = 0; i < lengthof(tests); i++)
		if (top.type == tests[i])
			return !jspHasNext(&top);
	return false;
}

/* PostgreSQL prints a variable as $"name", and puts every other name and string in quotes too. */
static bool
has_variable(JsonPath *path)
{
	const char *printed = DatumGetCString(DirectFunctionCall1(jsonpath_out, PointerGetDatum(path)));
	bool quoted = false;

	for (const char *c = printed; *c != '\0'; c++)
		if (*c == '\\')
			c++;
		else if (*c == '"')
			quoted = !quoted;
		else if (!quoted && c[0] == '$' && c[1] == '"')
			return true;
	return false;
}

void
stop_when_read(Limits *limits, const KeyId *id)
{
	JsonPath *path;

	if (JB_ROOT_IS_OBJECT(limits->goal))
	{
		read_object(limits, id);
		return;
	}

	/* A path that could never be true would only show itself when the attempts had run out. */
	path = parse_path_or_refuse(limits->goal, id);
	if (path == NULL)
		refuse(id, "It is neither a JSON object nor a JSON string.");
	else if (!is_predicate(path))
		refuse(id, "Its jsonpath is not a predicate, such as a comparison or exists(...).");
	else if (has_variable(path))
		refuse(id, "Its jsonpath has a variable, which nothing would give a value.");
}

/* As the operator @@ does, but a date or time without a zone is in UTC instead of an error. */
static bool
matches_path(Jsonb *result, JsonPath *path)
{
	LOCAL_FCINFO(match, 4);
	int level = NewGUCNestLevel();
	Datum matches;

	/* It gives NULL where types don't fit, which DirectFunctionCall would refuse. */
	InitFunctionCallInfoData(*match, NULL, 4, InvalidOid, NULL, NULL);
	match->args[0] = column_pointer(result);
	match->args[1] = column_pointer(path);
	match->args[2] = column_pointer(JsonbValueToJsonb(&(JsonbValue){.type = jbvObject}));
	match->args[3] = column_value(BoolGetDatum(true));
	settings_override("timezone", "UTC");
	matches = jsonb_path_match_tz(match);
	AtEOXact_GUC(true, level);
	return !match->isnull && DatumGetBool(matches);
}

bool
stop_when_is_met(const WorkRow *task, Jsonb *result)
{
	Jsonb *goal = stored_jsonb(task->stop_when);

	if (goal == NULL)
		return false;
	if (!JB_ROOT_IS_OBJECT(goal))
		return matches_path(result, parse_path(goal));
	return DatumGetBool(
		DirectFunctionCall2(jsonb_contains, JsonbPGetDatum(result), JsonbPGetDatum(goal)));
}
