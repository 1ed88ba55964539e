/*
 * rows.h
 *	  The rows of the extension's tables, as C sees them.
 *
 * SQL NULL is a NULL pointer, NEVER, a zero int64 or a zero char.  A Stored
 * value may still be toasted.  tables.sql says what each column means.
 */
#ifndef IDEMPOTENCY_ROWS_H
#define IDEMPOTENCY_ROWS_H

#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "common/clock.h"
#include "compat.h"

typedef struct varlena Stored;

/* Neither part is toasted, but each may have a short header. */
typedef struct StoreKey
{
	text *scope;
	text *key;
} StoreKey;

/* KeyRow.state */
#define ROW_COMPLETED 'c'
#define ROW_FAILED 'f'
#define ROW_ISSUED 'i'
#define ROW_UNFINISHED 'u'
#define ROW_PLACEHOLDER 'p'

/* KeyRow.origin */
#define ORIGIN_CLAIM '\0'
#define ORIGIN_EXECUTE 'x'
#define ORIGIN_INCREMENT 'n'
#define ORIGIN_TOKEN 'k'
#define ORIGIN_LEASE 'l'
#define ORIGIN_TASK 't'

typedef struct KeyRow
{
	TimestampTz expires_at;
	TimestampTz written_at;
	char state;
	char origin;
	const pg_uuid_t *digest;
	StoreKey id;
	const Stored *result;
	const Stored *body;
	const pg_uuid_t *run_id;
	int64 fence;
	const Stored *detail;
} KeyRow;

#define MAX_PRIORITY 100

/* WorkRow.stage, which only tasks have */
#define STAGE_READY 'r'
#define STAGE_LATER 'l'
#define STAGE_TAKEN 't'
#define STAGE_PARKED 'p'
#define STAGE_UNKNOWN 'u'
#define STAGE_FAILED 'f'

typedef struct WorkRow
{
	int64 fence;
	int64 granted_by;
	TimestampTz lease_until;
	TimestampTz run_at;
	TimestampTz stops_at;
	TimestampTz expires_at;
	TimestampTz submitted_at;
	TimestampTz first_due;
	TimestampTz due_at;
	TimestampTz deadline_at;
	const Interval *ttl;
	const Interval *deadline;
	int32 attempt;
	int32 max_attempts;
	int32 priority;
	bool at_most_once;
	bool doubtful;
	bool preempted;
	bool holds_lane;
	char stage;
	const pg_uuid_t *run_id;
	StoreKey id;
	text *queue;
	text *lane;
	text *holder;
	const Stored *required;
	const Stored *stop_when;
	const Stored *request;
	const Stored *steps;
	const Stored *last_error;
} WorkRow;

/* 'idempotency key "r-81" in scope "refunds"', for messages. */
extern char *store_key_name(const StoreKey *id);

/* A copy of two texts, which may be toasted. */
extern StoreKey *store_key_copy(Datum scope, Datum key);

/* Byte order, in which every batch takes its keys. */
extern int store_text_compare(const text *a, const text *b);
extern bool store_key_equal(const StoreKey *a, const StoreKey *b);

extern pg_uuid_t *store_random_uuid(void);

static inline Jsonb *
stored_jsonb(const Stored *value)
{
	return value == NULL ? NULL : DatumGetJsonbP(PointerGetDatum(value));
}

#endif
