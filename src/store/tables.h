/*
 * tables.h
 *	  Private to store: its tables, and the two forms of reaching them.
 */
#ifndef IDEMPOTENCY_TABLES_H
#define IDEMPOTENCY_TABLES_H

#include "access/htup.h"
#include "executor/spi.h"
#include "utils/rel.h"

#include "store/store.h"

#define MAX_COLUMNS 32

typedef enum TableId
{
	TABLE_KEYS,
	TABLE_WORK,
	TABLE_LANE_CHECKS,
	TABLE_COUNT
} TableId;

typedef struct LaneCheckRow
{
	StoreKey lane; /* the queue and the lane */
	const pg_uuid_t *id;
	bool woken;
} LaneCheckRow;

/* rows.c.  Whether "shape" has the table's column types, followed by "extra" more columns. */
extern bool row_matches_shape(TableId table, TupleDesc shape, int extra);

/* "row" is the table's struct. */
extern void row_to_values(TableId table, const void *row, Datum *values, bool *nulls);
extern void row_from_tuple(TableId table, HeapTuple tuple, TupleDesc shape, void *row);

/* The columns of "keys" that every row has, up to "result". */
#define KEY_LEADING_COLUMNS 8

/* tables.c */
extern void tables_init(void);

/*
 * Locks and opens a table, after the checks that the executor would make.
 * AccessShareLock means reading, and anything else writing.
 */
extern Relation tables_open(TableId id, LOCKMODE mode);
extern Relation tables_open_index(TableId id, Relation relation, const char *name);
extern Oid tables_primary_key(Relation relation);

/* These describe the table as tables_open last saw it. */
extern bool tables_distributed(void);
extern uint64 tables_generation(TableId id); /* 0 once that is out of date */
extern bool tables_only_own_indexes(TableId id);

extern const char *tables_name(TableId id);

/* Whether it is the work table, or one of its shards. */
extern bool tables_holds_work(Relation relation);

/* The row of an entry that lives in a table. */
static inline void *
entry_row(Entry *entry, TableId table)
{
	return table == TABLE_KEYS ? (void *) &entry->row : (void *) &entry->work;
}

static inline KeyRow
row_placeholder(const Entry *entry)
{
	return (KeyRow){.id = entry->id,
					.state = ROW_PLACEHOLDER,
					.written_at = entry->now,
					.expires_at = NEVER};
}

static inline bool
row_is_finished(const KeyRow *row, TimestampTz now)
{
	return (row->state == ROW_COMPLETED || row->state == ROW_FAILED) && now < row->expires_at;
}

/* A failed task keeps its work row, for retry. */
static inline bool
row_has_work(const KeyRow *row)
{
	return row->state == ROW_UNFINISHED || (row->state == ROW_FAILED && row->origin == ORIGIN_TASK);
}

/* Each call gets the key table, opened.  The entry's id is already set. */
typedef struct StoreForm
{
	void (*read)(Relation keys, Entry *entry, bool durably);
	bool (*lock)(Relation keys, Entry *entry, TimestampTz wait, int flags);
	void (*unlock)(Entry *entry);
	StoreHold (*hold)(Entry *entry);

	/* Makes a held key ready to be written, like lock. */
	void (*resume)(Relation keys, Entry *entry, StoreHold hold);

	/* Without "known", a work row may still be there, left by a DELETE on keys. */
	void (*write)(Relation relation, TableId table, Entry *entry, bool known);
	void (*remove)(Relation relation, TableId table, Entry *entry, bool known);
} StoreForm;

extern const StoreForm direct_form;
extern const StoreForm routed_form;

/* routed.c.  A plan that lasts as long as the session. */
extern SPIPlanPtr routed_prepare(const char *text, int count, Oid *types);

/* routed_sweep.c.  The pages of the largest shard, and one step of a sweep over all of them. */
extern BlockNumber routed_count_pages(TableId table);
extern List *routed_find_expired(TableId table, BlockNumber first, BlockNumber end, List **groups);

/* store.c.  The form for the key table as tables_open last saw it. */
extern const StoreForm *store_form(void);

#endif
