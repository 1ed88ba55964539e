/*
 * rows.c
 *	  Moving rows between tuples and their C structs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/fmgrprotos.h"

#include "store/tables.h"

/* A row with this lifetime leaves out written_at, which saves 8 bytes a key. */
#define USUAL_LIFETIME (7 * USECS_PER_DAY)

typedef struct Column
{
	Oid type;
	size_t offset;
} Column;

static const Column key_columns[] = {
	{TIMESTAMPTZOID, offsetof(KeyRow, expires_at)},
	{TIMESTAMPTZOID, offsetof(KeyRow, written_at)},
	{CHAROID, offsetof(KeyRow, state)},
	{CHAROID, offsetof(KeyRow, origin)},
	{UUIDOID, offsetof(KeyRow, digest)},
	{TEXTOID, offsetof(KeyRow, id.scope)},
	{TEXTOID, offsetof(KeyRow, id.key)},
	{JSONBOID, offsetof(KeyRow, result)},
	{BYTEAOID, offsetof(KeyRow, body)},
	{UUIDOID, offsetof(KeyRow, run_id)},
	{INT8OID, offsetof(KeyRow, fence)},
	{JSONBOID, offsetof(KeyRow, detail)},
};

static const Column work_columns[] = {
	{INT8OID, offsetof(WorkRow, fence)},
	{INT8OID, offsetof(WorkRow, granted_by)},
	{TIMESTAMPTZOID, offsetof(WorkRow, lease_until)},
	{TIMESTAMPTZOID, offsetof(WorkRow, run_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, stops_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, expires_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, submitted_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, first_due)},
	{TIMESTAMPTZOID, offsetof(WorkRow, due_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, deadline_at)},
	{INTERVALOID, offsetof(WorkRow, ttl)},
	{INTERVALOID, offsetof(WorkRow, deadline)},
	{INT4OID, offsetof(WorkRow, attempt)},
	{INT4OID, offsetof(WorkRow, max_attempts)},
	{INT4OID, offsetof(WorkRow, priority)},
	{BOOLOID, offsetof(WorkRow, at_most_once)},
	{BOOLOID, offsetof(WorkRow, doubtful)},
	{BOOLOID, offsetof(WorkRow, preempted)},
	{BOOLOID, offsetof(WorkRow, holds_lane)},
	{CHAROID, offsetof(WorkRow, stage)},
	{UUIDOID, offsetof(WorkRow, run_id)},
	{TEXTOID, offsetof(WorkRow, id.scope)},
	{TEXTOID, offsetof(WorkRow, id.key)},
	{TEXTOID, offsetof(WorkRow, queue)},
	{TEXTOID, offsetof(WorkRow, lane)},
	{TEXTOID, offsetof(WorkRow, holder)},
	{TEXTARRAYOID, offsetof(WorkRow, required)},
	{JSONBOID, offsetof(WorkRow, stop_when)},
	{JSONBOID, offsetof(WorkRow, request)},
	{JSONBOID, offsetof(WorkRow, steps)},
	{JSONBOID, offsetof(WorkRow, last_error)},
};

static const Column lane_check_columns[] = {
	{TEXTOID, offsetof(LaneCheckRow, lane.scope)},
	{TEXTOID, offsetof(LaneCheckRow, lane.key)},
	{UUIDOID, offsetof(LaneCheckRow, id)},
	{BOOLOID, offsetof(LaneCheckRow, woken)},
};

static const struct
{
	const Column *columns;
	int count;
} layouts[TABLE_COUNT] = {
	[TABLE_KEYS] = {key_columns, lengthof(key_columns)},
	[TABLE_WORK] = {work_columns, lengthof(work_columns)},
	[TABLE_LANE_CHECKS] = {lane_check_columns, lengthof(lane_check_columns)},
};

StaticAssertDecl(lengthof(key_columns) <= MAX_COLUMNS && lengthof(work_columns) <= MAX_COLUMNS &&
					 lengthof(lane_check_columns) <= MAX_COLUMNS,
				 "MAX_COLUMNS must cover every table");

#define WRITTEN_AT_COLUMN 1

bool
row_matches_shape(TableId table, TupleDesc shape, int extra)
{
	if (shape->natts != layouts[table].count + extra)
		return false;
	for (int i = 0; i < layouts[table].count; i++)
		if (TupleDescAttr(shape, i)->atttypid != layouts[table].columns[i].type)
			return false;
	return true;
}

void
row_to_values(TableId table, const void *row, Datum *values, bool *nulls)
{
	for (int i = 0; i < layouts[table].count; i++)
	{
		const Column *column = &layouts[table].columns[i];
		const char *field = (const char *) row + column->offset;

		switch (column->type)
		{
			case TIMESTAMPTZOID:
			case INT8OID:
				values[i] = Int64GetDatum(*(const int64 *) field);
				nulls[i] = *(const int64 *) field == (column->type == TIMESTAMPTZOID ? NEVER : 0);
				break;
			case INT4OID:
				values[i] = Int32GetDatum(*(const int32 *) field);
				nulls[i] = false;
				break;
			case CHAROID:
				values[i] = CharGetDatum(*field);
				nulls[i] = *field == '\0';
				break;
			case BOOLOID:
				values[i] = BoolGetDatum(*(const bool *) field);
				nulls[i] = false;
				break;
			default:
				values[i] = PointerGetDatum(*(void *const *) field);
				nulls[i] = *(void *const *) field == NULL;
				break;
		}
	}

	if (table == TABLE_KEYS)
	{
		const KeyRow *key = row;

		/* Views report the time of failures and increments, even if expires_at is edited. */
		if (key->state == ROW_COMPLETED && key->origin != ORIGIN_INCREMENT &&
			key->expires_at - key->written_at == USUAL_LIFETIME)
			nulls[WRITTEN_AT_COLUMN] = true;
	}
}

void
row_from_tuple(TableId table, HeapTuple tuple, TupleDesc shape, void *row)
{
	Datum values[MAX_COLUMNS + 1];
	bool nulls[MAX_COLUMNS + 1];

	heap_deform_tuple(tuple, shape, values, nulls);
	for (int i = 0; i < layouts[table].count; i++)
	{
		const Column *column = &layouts[table].columns[i];
		char *field = (char *) row + column->offset;

		switch (column->type)
		{
			case TEXTOID:
				/* Names are compared where they lie, so they must not be toasted. */
				*(void **) field = nulls[i] ? NULL : DatumGetTextPP(values[i]);
				break;
			case TIMESTAMPTZOID:
				*(int64 *) field = nulls[i] ? NEVER : DatumGetInt64(values[i]);
				break;
			case INT8OID:
				*(int64 *) field = nulls[i] ? 0 : DatumGetInt64(values[i]);
				break;
			case INT4OID:
				*(int32 *) field = DatumGetInt32(values[i]);
				break;
			case CHAROID:
				*field = (char) (nulls[i] ? '\0' : DatumGetChar(values[i]));
				break;
			case BOOLOID:
				*(bool *) field = DatumGetBool(values[i]);
				break;
			default:
				*(void **) field = nulls[i] ? NULL : DatumGetPointer(values[i]);
				break;
		}
	}

	if (table == TABLE_KEYS && nulls[WRITTEN_AT_COLUMN])
	{
		KeyRow *key = row;

		if (!TIMESTAMP_NOT_FINITE(key->expires_at))
			key->written_at = key->expires_at - USUAL_LIFETIME;
	}
}

char *
store_key_name(const StoreKey *id)
{
	return psprintf("idempotency key \"%.*s\" in scope \"%.*s\"", (int) VARSIZE_ANY_EXHDR(id->key),
					VARDATA_ANY(id->key), (int) VARSIZE_ANY_EXHDR(id->scope),
					VARDATA_ANY(id->scope));
}

StoreKey *
store_key_copy(Datum scope, Datum key)
{
	StoreKey *copy = palloc(sizeof(StoreKey));

	copy->scope = DatumGetTextPCopy(scope);
	copy->key = DatumGetTextPCopy(key);
	return copy;
}

int
store_text_compare(const text *a, const text *b)
{
	int a_length = (int) VARSIZE_ANY_EXHDR(a);
	int b_length = (int) VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return order != 0 ? order : a_length - b_length;
}

bool
store_key_equal(const StoreKey *a, const StoreKey *b)
{
	return store_text_compare(a->key, b->key) == 0 && store_text_compare(a->scope, b->scope) == 0;
}

pg_uuid_t *
store_random_uuid(void)
{
	return DatumGetUUIDP(DirectFunctionCall1(gen_random_uuid, (Datum) 0));
}
