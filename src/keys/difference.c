/*
 * difference.c
 *	  Where two requests differ, in a form that shows none of their values.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "keys/keys.h"

#define MAX_PATHS 10

typedef struct Search
{
	StringInfoData path; /* of the values that are being compared */
	StringInfoData found;
	int count;
} Search;

static void compare(Search *search, JsonbValue *a, JsonbValue *b);

static bool
is_full(const Search *search)
{
	return search->count > MAX_PATHS;
}

static void
note_difference(Search *search)
{
	if (++search->count > MAX_PATHS)
		appendStringInfoString(&search->found, " and elsewhere");
	else
		appendStringInfo(&search->found, "%s%s", search->count > 1 ? ", " : "", search->path.data);
}

/* As jsonpath writes it.  A very long name is cut short. */
static void
append_name(StringInfo path, const JsonbValue *name)
{
	char *spelling =
		pnstrdup(name->val.string.val,
				 pg_mbcliplen(name->val.string.val, name->val.string.len, NAMEDATALEN));

	appendStringInfoChar(path, '.');
	if (strspn(spelling, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") ==
			strlen(spelling) &&
		spelling[0] != '\0' && !isdigit((unsigned char) spelling[0]))
		appendStringInfoString(path, spelling);
	else
		escape_json(path, spelling);
}

static void
cut_path(Search *search, int length)
{
	search->path.len = length;
	search->path.data[length] = '\0';
}

/* Goes through the members of "a".  With "only_missing", it passes over those that "b" has too. */
static void
compare_members(Search *search, JsonbContainer *a, JsonbContainer *b, bool only_missing)
{
	JsonbIterator *iterator = JsonbIteratorInit(a);
	int length = search->path.len;
	JsonbValue name;
	JsonbValue value;

	(void) JsonbIteratorNext(&iterator, &name, true);
	while (!is_full(search) && JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		JsonbValue *other =
			getKeyJsonValueFromContainer(b, name.val.string.val, name.val.string.len, NULL);

		(void) JsonbIteratorNext(&iterator, &value, true);
		if (only_missing && other != NULL)
			continue;
		append_name(&search->path, &name);
		compare(search, &value, other);
		cut_path(search, length);
	}
}

static void
compare_elements(Search *search, JsonbContainer *a, JsonbContainer *b)
{
	uint32 count = Max(JsonContainerSize(a), JsonContainerSize(b));
	int length = search->path.len;

	for (uint32 i = 0; i < count && !is_full(search); i++)
	{
		appendStringInfo(&search->path, "[%u]", i);
		compare(search, getIthJsonbValueFromContainer(a, i), getIthJsonbValueFromContainer(b, i));
		cut_path(search, length);
	}
}

static bool
are_both(const JsonbValue *a, const JsonbValue *b, uint32 kind)
{
	return a != NULL && b != NULL && a->type == jbvBinary && b->type == jbvBinary &&
		   (a->val.binary.data->header & (kind | JB_FSCALAR)) == kind &&
		   (b->val.binary.data->header & (kind | JB_FSCALAR)) == kind;
}

/* Either value is NULL if only the other request has something at this path. */
static void
compare(Search *search, JsonbValue *a, JsonbValue *b)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (are_both(a, b, JB_FOBJECT))
	{
		compare_members(search, a->val.binary.data, b->val.binary.data, false);
		compare_members(search, b->val.binary.data, a->val.binary.data, true);
	}
	else if (are_both(a, b, JB_FARRAY))
		compare_elements(search, a->val.binary.data, b->val.binary.data);
	else if (a == NULL || b == NULL ||
			 compareJsonbContainers(&JsonbValueToJsonb(a)->root, &JsonbValueToJsonb(b)->root) != 0)
		note_difference(search);
}

char *
difference_paths(Jsonb *stored, Jsonb *given)
{
	Search search = {0};
	JsonbValue a;
	JsonbValue b;

	initStringInfo(&search.path);
	initStringInfo(&search.found);
	appendStringInfoChar(&search.path, '$');
	JsonbToJsonbValue(stored, &a);
	JsonbToJsonbValue(given, &b);
	compare(&search, &a, &b);
	return search.count > 0 ? search.found.data : NULL;
}
