/*
 * rows.c
 *	  Moving rows between tuples and their C structs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"

#include "store/internal.h"
#include "store/rows.h"

/* A row with this lifetime leaves out written_at, which saves 8 bytes a key. */
#define USUAL_LIFETIME (7 * USECS_PER_DAY)

typedef struct Field
{
	Oid type;
	size_t offset;
} Field;

static const Field key_fields[] = {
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
	{TIMESTAMPTZOID, offsetof(KeyRow, spent_at)},
	{TIMESTAMPTZOID, offsetof(KeyRow, started_at)},
	{INT8OID, offsetof(KeyRow, attempt)},
	{JSONBOID, offsetof(KeyRow, request)},
	{JSONBOID, offsetof(KeyRow, steps)},
};

static const Field work_fields[] = {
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
	{TIMESTAMPTZOID, offsetof(WorkRow, spent_at)},
	{TIMESTAMPTZOID, offsetof(WorkRow, unknown_at)},
	{INTERVALOID, offsetof(WorkRow, failure_ttl)},
	{INTERVALOID, offsetof(WorkRow, spent_ttl)},
	{BOOLOID, offsetof(WorkRow, settling)},
};

static const Field lane_check_fields[] = {
	{TEXTOID, offsetof(LaneCheckRow, lane.queue)},
	{TEXTOID, offsetof(LaneCheckRow, lane.name)},
	{UUIDOID, offsetof(LaneCheckRow, id)},
	{BOOLOID, offsetof(LaneCheckRow, woken)},
};

static const Field policy_fields[] = {
	{TEXTOID, offsetof(Policy, scope)},			  {INTERVALOID, offsetof(Policy, ttl)},
	{INTERVALOID, offsetof(Policy, failure_ttl)}, {INTERVALOID, offsetof(Policy, spent_ttl)},
	{INTERVALOID, offsetof(Policy, retry_for)},	  {BOOLOID, offsetof(Policy, keep_request)},
	{BOOLOID, offsetof(Policy, notify)},
};

static const Field grant_fields[] = {
	{TEXTOID, offsetof(ScopeGrant, scope)},
	{REGROLEOID, offsetof(ScopeGrant, grantee)},
	{BOOLOID, offsetof(ScopeGrant, read_only)},
};

/* A database that is still at 0.1.0 lacks the last "added" columns, which only policies need. */
static const struct
{
	const Field *columns;
	int count;
	int added;
} row_fields[] = {
	[TABLE_KEYS] = {key_fields, lengthof(key_fields), 5},
	[TABLE_WORK] = {work_fields, lengthof(work_fields), 5},
	[TABLE_LANE_CHECKS] = {lane_check_fields, lengthof(lane_check_fields)},
	[TABLE_POLICIES] = {policy_fields, lengthof(policy_fields)},
	[TABLE_GRANTS] = {grant_fields, lengthof(grant_fields)},
};

StaticAssertDecl(lengthof(work_fields) <= MAX_COLUMNS, "MAX_COLUMNS must cover the widest table");

#define WRITTEN_AT_COLUMN 1

bool
store_row_fits(TableId table, TupleDesc shape, int extra)
{
	int count = shape->natts - extra;

	if (count != row_fields[table].count &&
		count != row_fields[table].count - row_fields[table].added)
		return false;
	for (int i = 0; i < count; i++)
		if (TupleDescAttr(shape, i)->atttypid != row_fields[table].columns[i].type)
			return false;
	return true;
}

void
store_row_to_values(TableId table, const void *row, int count, Datum *values, bool *nulls)
{
	for (int i = 0; i < count; i++)
	{
		const Field *column = &row_fields[table].columns[i];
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

		/*
		 * Failures and increments always keep it, because views show it and users may edit
		 * expires_at.
		 */
		if (key->state == ROW_COMPLETED && key->origin != ORIGIN_INCREMENT &&
			key->expires_at - key->written_at == USUAL_LIFETIME)
			nulls[WRITTEN_AT_COLUMN] = true;
	}
}

void
store_row_from_tuple(TableId table, HeapTuple tuple, TupleDesc shape, int extra, void *row)
{
	Datum values[MAX_COLUMNS + 1];
	bool nulls[MAX_COLUMNS + 1];
	int count = row_fields[table].count;

	heap_deform_tuple(tuple, shape, values, nulls);
	for (int i = shape->natts - extra; i < count; i++)
		nulls[i] = true;

	/* Most keys have only the leading columns, and this spares a replay the others. */
	if (table == TABLE_KEYS && HeapTupleHeaderGetNatts(tuple->t_data) == KEY_LEADING_COLUMNS)
	{
		*(KeyRow *) row = store_new_row('\0', '\0', NEVER);
		count = KEY_LEADING_COLUMNS;
	}
	for (int i = 0; i < count; i++)
	{
		const Field *column = &row_fields[table].columns[i];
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
			case REGROLEOID:
				*(Oid *) field = DatumGetObjectId(values[i]);
				break;
			case CHAROID:
				*field = (char) (nulls[i] ? '\0' : DatumGetChar(values[i]));
				break;
			case BOOLOID:
				*(bool *) field = !nulls[i] && DatumGetBool(values[i]);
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

/* Asking for random bytes costs a tenth of a submit, however few they are, so they come in bulk. */
pg_uuid_t *
store_random_uuid(void)
{
	static pg_uuid_t pool[32];
	static int left;
	pg_uuid_t *uuid = palloc(sizeof(pg_uuid_t));

	if (left == 0)
	{
		if (!pg_strong_random(pool, sizeof(pool)))
			elog(ERROR, "could not generate a random number");
		left = lengthof(pool);
	}
	*uuid = pool[--left];

	/* RFC 9562 keeps these bits for the version, which is 4, and the variant. */
	uuid->data[6] = 0x40 | (uuid->data[6] & 0x0f);
	uuid->data[8] = 0x80 | (uuid->data[8] & 0x3f);
	return uuid;
}
