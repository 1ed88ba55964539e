/*
 * row_collector.c
 *	  Gathering a statement's rows into the result that execute stores.
 *
 * Each row becomes the object that to_jsonb would make of it.  The columns are
 * put in jsonb's order once, so a row needs no sorting and no spare room.
 */
#include "postgres.h"

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "common/json_object.h"
#include "exec/exec.h"
#include "keys/keys.h"
#include "statement/row_collector.h"

typedef struct ResultColumn
{
	JsonbValue name;
	int position;
	Oid base_type;
} ResultColumn;

typedef struct RowCollector
{
	DestReceiver receiver;
	const KeyId *id;
	MemoryContext context;
	MemoryContext scratch; /* reset after each row */
	ResultColumn *columns;
	int column_count;
	JsonbValue *rows;
	int row_count;
	int capacity;
	Size least_size; /* the finished jsonb takes at least this much */
} RowCollector;

static int
compare_names(const ResultColumn *a, const ResultColumn *b)
{
	int difference = a->name.val.string.len - b->name.val.string.len;

	return difference != 0 ? difference : strcmp(a->name.val.string.val, b->name.val.string.val);
}

/* Among columns of one name the last comes first, as it is the one that is kept. */
static int
compare_columns(const void *left, const void *right)
{
	const ResultColumn *a = left;
	const ResultColumn *b = right;
	int order = compare_names(a, b);

	return order != 0 ? order : b->position - a->position;
}

static void
collector_startup(DestReceiver *receiver, int operation, TupleDesc shape)
{
	RowCollector *collector = (RowCollector *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(collector->context);
	ResultColumn *columns = palloc(shape->natts * sizeof(ResultColumn));
	int count = 0;

	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(shape, i);

		columns[i].name =
			json_string_value(pstrdup(NameStr(column->attname)), strlen(NameStr(column->attname)));
		columns[i].position = i;
		columns[i].base_type = getBaseType(column->atttypid);
	}
	qsort(columns, shape->natts, sizeof(ResultColumn), compare_columns);
	for (int i = 0; i < shape->natts; i++)
		if (count == 0 || compare_names(&columns[count - 1], &columns[i]) != 0)
			columns[count++] = columns[i];

	collector->columns = columns;
	collector->column_count = count;
	MemoryContextSwitchTo(caller);
}

static void
count_bytes(RowCollector *collector, Size bytes)
{
	collector->least_size += bytes;
	key_check_size(collector->id, "result", collector->least_size);
}

static void *
keep_bytes(RowCollector *collector, const void *data, Size length)
{
	count_bytes(collector, length);
	return memcpy(palloc(length), data, length);
}

/* Moves a value out of the slot and the scratch memory, in the form that jsonb is built from. */
static void
keep_value(RowCollector *collector, JsonbValue *value)
{
	if (value->type == jbvString)
		value->val.string.val = keep_bytes(collector, value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		value->val.numeric =
			keep_bytes(collector, value->val.numeric, VARSIZE_ANY(value->val.numeric));
	else if (value->type == jbvBinary)
	{
		JsonbParseState *state = NULL;

		value->val.binary.data =
			keep_bytes(collector, value->val.binary.data, value->val.binary.len);
		pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
		pushJsonbValue(&state, WJB_ELEM, value);
		*value = pushJsonbValue(&state, WJB_END_ARRAY, NULL)->val.array.elems[0];
	}
}

static JsonbValue *
next_row(RowCollector *collector)
{
	if (collector->row_count == collector->capacity)
	{
		collector->capacity *= 2;
		collector->rows = repalloc_huge(collector->rows, collector->capacity * sizeof(JsonbValue));
	}
	return &collector->rows[collector->row_count++];
}

static bool
collector_receive(TupleTableSlot *slot, DestReceiver *receiver)
{
	RowCollector *collector = (RowCollector *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(collector->context);
	int count = collector->column_count;
	JsonbPair *pairs = palloc(count * sizeof(JsonbPair));

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(slot);
	count_bytes(collector, sizeof(JEntry) + offsetof(JsonbContainer, children));
	for (int i = 0; i < count; i++)
	{
		const ResultColumn *column = &collector->columns[i];

		count_bytes(collector, 2 * sizeof(JEntry) + column->name.val.string.len);
		pairs[i].key = column->name;
		pairs[i].order = i;
		MemoryContextSwitchTo(collector->scratch);
		json_from_datum(column->base_type, slot->tts_values[column->position],
						slot->tts_isnull[column->position], &pairs[i].value);
		MemoryContextSwitchTo(collector->context);
		keep_value(collector, &pairs[i].value);
	}
	*next_row(collector) = (JsonbValue){.type = jbvObject, .val.object = {count, pairs}};

	MemoryContextReset(collector->scratch);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
collector_idle(DestReceiver *receiver)
{
}

DestReceiver *
row_collector_begin(const KeyId *id)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "idempotency rows", ALLOCSET_DEFAULT_SIZES);
	RowCollector *collector = MemoryContextAllocZero(context, sizeof(RowCollector));

	/* CommandDest has no value for extensions, and DestTuplestore gets no special treatment. */
	collector->receiver = (DestReceiver){collector_receive, collector_startup, collector_idle,
										 collector_idle, DestTuplestore};
	collector->id = id;
	collector->context = context;
	collector->scratch = AllocSetContextCreate(context, "idempotency row", ALLOCSET_DEFAULT_SIZES);
	collector->capacity = 4;
	collector->rows = MemoryContextAlloc(context, collector->capacity * sizeof(JsonbValue));
	return &collector->receiver;
}

int64
row_collector_count(const DestReceiver *receiver)
{
	return ((const RowCollector *) receiver)->row_count;
}

Jsonb *
row_collector_end(DestReceiver *receiver, int64 row_count)
{
	RowCollector *collector = (RowCollector *) receiver;
	JsonbValue rows = {.type = jbvArray, .val.array = {collector->row_count, collector->rows}};
	JsonbValue count = {.type = jbvNumeric, .val.numeric = int64_to_numeric(row_count)};

	/* In jsonb's order: the shorter name first. */
	JsonbPair members[] = {{json_string_value("rows", strlen("rows")), rows, 0},
						   {json_string_value("row_count", strlen("row_count")), count, 1}};
	JsonbValue object = {.type = jbvObject, .val.object = {lengthof(members), members}};
	Jsonb *result = JsonbValueToJsonb(&object);

	key_check_size(collector->id, "result", VARSIZE(result) - VARHDRSZ);
	MemoryContextDelete(collector->context);
	return result;
}
