/*
 * rows.h
 *	  The rows of the extension's tables, as C sees them.
 *
 * SQL NULL is a NULL pointer, NEVER, a zero int64 or a zero char.  A Stored
 * value may still be toasted.  tables.sql says what each column means.
 */
#ifndef IDEMPOTENCY_ROWS_H
#define IDEMPOTENCY_ROWS_H

#include "storage/itemptr.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "common/clock.h"
#include "common/key_id.h"
#include "compat.h"

typedef struct varlena Stored;

/* KeyRow.state */
#define ROW_COMPLETED 'c'
#define ROW_FAILED 'f'
#define ROW_ISSUED 'i'		/* a token that has not been redeemed */
#define ROW_UNFINISHED 'u'	/* a lease or a task, whose work row says more */
#define ROW_STREAM 'o'		/* its result is its position */
#define ROW_PLACEHOLDER 'p' /* keeps a claimed key, and never outlives its transaction */
#define ROW_SPENT 's'		/* purge has freed its outcome */
#define ROW_REDACTED 'r'

/* KeyRow.origin: the call that made the key */
#define ORIGIN_CLAIM '\0'
#define ORIGIN_EXECUTE 'x'
#define ORIGIN_KEYED 's'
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
	KeyId id;
	const Stored *result;
	const Stored *body;
	const pg_uuid_t *run_id;
	int64 fence;
	const Stored *detail;
	TimestampTz spent_at;
	TimestampTz started_at;
	int64 attempt;
	const Stored *request;
	const Stored *steps;
} KeyRow;

/* A row that never expires, and has no other values yet. */
static inline KeyRow
store_new_row(char state, char origin, TimestampTz now)
{
	return (KeyRow){.state = state,
					.origin = origin,
					.written_at = now,
					.expires_at = NEVER,
					.spent_at = NEVER,
					.started_at = NEVER};
}

#define MAX_PRIORITY 100

/* WorkRow.stage: where take looks for a task.  A lease has none. */
#define STAGE_READY 'r'	  /* due when it was written */
#define STAGE_LATER 'l'	  /* due at run_at */
#define STAGE_TAKEN 't'	  /* due again if its lease runs out */
#define STAGE_PARKED 'p'  /* behind another task in its lane, so take does not look */
#define STAGE_UNKNOWN 'u' /* waits for someone to settle it */
#define STAGE_FAILED 'f'  /* kept only for retry */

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
	KeyId id;
	text *queue;
	text *lane;
	text *holder;
	const Stored *required;
	const Stored *stop_when;
	const Stored *request;
	const Stored *steps;
	const Stored *last_error;
	TimestampTz spent_at;
	TimestampTz unknown_at;
	const Interval *failure_ttl;
	const Interval *spent_ttl;
	bool settling;
	ItemPointerData address; /* where a walk has found it */
} WorkRow;

/* tables.sql gives their columns, by whose positions the bounds are numbered. */
typedef enum WalkIndex
{
	INDEX_BY_PRIORITY,
	INDEX_BY_TIME,
	INDEX_BY_LANE,
	INDEX_BY_STOP,
	INDEX_LANE_CHECKS,
	INDEX_COUNT
} WalkIndex;

/* A lane is known by its queue and its own name. */
typedef struct Lane
{
	text *queue;
	text *name;
} Lane;

/* A request that some later take look whether a lane's first task is still parked. */
typedef struct LaneCheckRow
{
	Lane lane;
	const pg_uuid_t *id;
	bool woken;
} LaneCheckRow;

/* What configure has stated for a scope, and for those within it. */
typedef struct Policy
{
	text *scope;
	const Interval *ttl;
	const Interval *failure_ttl;
	const Interval *spent_ttl;
	const Interval *retry_for;
	bool keep_request;
	bool notify;
} Policy;

/* A role may use the keys within a scope. */
typedef struct ScopeGrant
{
	text *scope;
	Oid grantee;
	bool read_only;
} ScopeGrant;

/* A stored jsonb, detoasted.  NULL stays NULL. */
static inline Jsonb *
stored_jsonb(const Stored *value)
{
	return value == NULL ? NULL : DatumGetJsonbP(PointerGetDatum(value));
}

#endif
