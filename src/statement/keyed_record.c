/*
 * keyed_record.c
 *	  Gathering the rows of a keyed statement into its result.  keyed_rows.h has the format.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/numeric.h"

#include "common/json_object.h"
#include "keys/keys.h"
#include "statement/keyed_rows.h"
#include "statement/text_form.h"

struct Recording
{
	const RowShape *shape;
	TextNeeds needs;
	JsonbValue *names;
	int width; /* the number of columns that are stored */
	JsonbValue *rows;
	int row_count;
	int capacity;
	Size least_size; /* the finished jsonb takes at least this much */
};

static JsonbValue
array_of(JsonbValue *elements, int count)
{
	return (JsonbValue){.type = jbvArray, .val.array = {count, elements}};
}

static JsonbValue
string_of(const char *string)
{
	return json_string_value(string, strlen(string));
}

Recording *
recording_begin(const RowShape *shape)
{
	Recording *recording = palloc0(sizeof(Recording));

	recording->shape = shape;
	recording->names = palloc(shape->columns->natts * sizeof(JsonbValue));
	for (int i = 0; i < shape->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(shape->columns, i);
		TextNeeds needs = text_form_needs(column->atttypid);

		if (i + 1 == shape->own_column)
			continue;
		recording->names[recording->width++] = string_of(NameStr(column->attname));
		recording->needs = Max(recording->needs, needs);
	}
	recording->capacity = 1;
	recording->rows = palloc(sizeof(JsonbValue));
	return recording;
}

static void
count_bytes(Recording *recording, Size bytes)
{
	recording->least_size += bytes;
	key_check_size(recording->shape->id, "result", recording->least_size);
}

static JsonbValue
record_value(Recording *recording, Oid type, Datum value, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const char *text = text_form_write(type, value);
	size_t length = strlen(text);

	MemoryContextSwitchTo(caller);
	count_bytes(recording, length);

	/* Some output functions let any byte through, and no dump that held it could be restored. */
	if (recording->needs == TEXT_NEEDS_ALL)
		(void) pg_verifymbstr(text, (int) length, false);
	return json_string_value(memcpy(palloc(length), text, length), length);
}

void
recording_add(Recording *recording, TupleTableSlot *row, MemoryContext scratch)
{
	const RowShape *shape = recording->shape;
	JsonbValue *values;
	int count = 0;
	int settings;

	if (recording->width == 0)
		return;
	count_bytes(recording, (recording->width + 2) * sizeof(JEntry));
	values = palloc(recording->width * sizeof(JsonbValue));
	slot_getallattrs(row);

	/* For one row at a time, since the statement must run under the session's own settings. */
	settings = text_form_begin_writing(recording->needs);
	for (int i = 0; i < shape->columns->natts; i++)
		if (i + 1 != shape->own_column)
			values[count++] =
				row->tts_isnull[i]
					? (JsonbValue){.type = jbvNull}
					: record_value(recording, TupleDescAttr(shape->columns, i)->atttypid,
								   row->tts_values[i], scratch);
	text_form_end(settings);

	if (recording->row_count == recording->capacity)
	{
		recording->capacity *= 2;
		recording->rows = repalloc_huge(recording->rows, recording->capacity * sizeof(JsonbValue));
	}
	recording->rows[recording->row_count++] = array_of(values, count);
}

Jsonb *
recording_end(Recording *recording, int64 row_count)
{
	JsonbValue count = {.type = jbvNumeric, .val.numeric = int64_to_numeric(row_count)};

	/* In jsonb's order: shorter names first. */
	JsonbPair members[] = {{string_of("rows"), array_of(recording->rows, recording->row_count)},
						   {string_of("columns"), array_of(recording->names, recording->width)},
						   {string_of("row_count"), count}};
	int first = recording->width > 0 ? 0 : 2;
	JsonbValue object = {.type = jbvObject,
						 .val.object = {(int) lengthof(members) - first, members + first}};
	Jsonb *result = JsonbValueToJsonb(&object);

	key_check_size(recording->shape->id, "result", VARSIZE(result) - VARHDRSZ);
	return result;
}
