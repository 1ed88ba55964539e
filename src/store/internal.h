/*
 * internal.h
 *	  Private to store: its tables, and the two forms of reaching them.
 */
#ifndef IDEMPOTENCY_STORE_INTERNAL_H
#define IDEMPOTENCY_STORE_INTERNAL_H

#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#include "store/store.h"
#include "store/walk.h"

#define MAX_COLUMNS 40
#define WRITER_PRIVILEGES (ACL_SELECT | ACL_INSERT | ACL_UPDATE | ACL_DELETE)

/* The columns of "keys" that every row has, up to "result". */
#define KEY_LEADING_COLUMNS 8

typedef enum TableId
{
	TABLE_KEYS,
	TABLE_WORK,
	TABLE_LANE_CHECKS,
	TABLE_POLICIES, /* these two are only read, by scope_map.c */
	TABLE_GRANTS
} TableId;

#define TABLE_COUNT TABLE_POLICIES

/* rows.c.  Whether "shape" has the table's column types, followed by "extra" more columns. */
extern bool store_row_fits(TableId table, TupleDesc shape, int extra);

/* Spreads a table's struct over one value for each of the table's "count" columns. */
extern void store_row_to_values(TableId table, const void *row, int count, Datum *values,
								bool *nulls);

/* Fills a table's struct from all but the last "extra" columns.  It points into the tuple. */
extern void store_row_from_tuple(TableId table, HeapTuple tuple, TupleDesc shape, int extra,
								 void *row);

/* The struct of an entry that belongs to a table. */
static inline void *
store_row_of(Entry *entry, TableId table)
{
	return table == TABLE_KEYS ? (void *) &entry->row : (void *) &entry->work;
}

/* The lock that the direct form takes on a key. */
static inline LOCKTAG
store_key_tag(const KeyId *id)
{
	return locks_tag(SPACE_KEY, locks_hash(id->scope, id->key));
}

/* A row whose only job is to make other transactions wait for this one. */
static inline KeyRow
store_placeholder(const Entry *entry)
{
	KeyRow row = store_new_row(ROW_PLACEHOLDER, ORIGIN_CLAIM, entry->now);

	row.id = entry->id;
	return row;
}

/* Looks for the key's holder only if the wait can run out, and so needs a name for its error. */
static inline KeyWait
store_wait_for(const KeyId *id, TimestampTz until)
{
	return (KeyWait){id, until, until != WAIT_FOREVER ? store_holder(id) : 0};
}

/* Whether an entry's work is over, and its key has not expired. */
static inline bool
store_is_finished(const Entry *entry)
{
	return entry->exists && entry->now < entry->row.expires_at &&
		   (entry->row.state == ROW_COMPLETED || entry->row.state == ROW_FAILED ||
			entry->row.state == ROW_SPENT || entry->row.state == ROW_REDACTED);
}

/* Whether an entry should have a work row.  A failed task keeps its own, for retry. */
static inline bool
store_expects_work(const Entry *entry)
{
	return entry->exists && (entry->row.state == ROW_UNFINISHED ||
							 (entry->row.state == ROW_FAILED && entry->row.origin == ORIGIN_TASK));
}

/*
 * tables.c.  Locks and opens a table, after the checks that the executor would make.
 * AccessShareLock means reading, and anything else writing.  A confined role passes those
 * checks, so the caller must then check its scopes.
 */
extern Relation tables_open(TableId id, LOCKMODE mode);

/* Whether the caller may use the whole of an open table, by its own privileges. */
extern bool tables_are_privileged(TableId id, LOCKMODE mode);

/* Opens an index of an open table, or raises 42704. */
extern Relation tables_open_index(Relation relation, WalkIndex index);

/* The OID of a table's primary key. */
extern Oid tables_primary_key(Relation relation);

/* A number that changes whenever the table's definition does, or 0 if that has just happened. */
extern uint64 tables_generation(TableId id);

/* Whether no user has added an index to the table. */
extern bool tables_only_own_indexes(TableId id);

/* A table's name, without its schema. */
extern const char *tables_name(TableId id);

/* scope_map.c.  The relations that decide what a scope's policy is, and who may use it. */
typedef struct ScopeCatalog
{
	/* Each rises when what it names may have changed. */
	uint64 policies_version;
	uint64 grants_version;
	uint64 privileges_version;

	Oid keys;
	Oid policies; /* InvalidOid while the database is at 0.1.0, like the next two */
	Oid grants;
	Oid confined;
} ScopeCatalog;

/* Starts watching them, once for each process. */
extern void scope_map_init(void);

/* Takes in what other transactions have committed. */
extern const ScopeCatalog *scope_catalog(void);

/* This backend's copy of the policies or the grants. */
typedef struct ScopeMap
{
	TableId table;
	Size row_size;
	uint64 version;
	MemoryContext context;
	struct scopes_hash *scopes; /* NULL if there are no rows */
} ScopeMap;

/* Reads the table again.  The caller then sets the version that it saw beforehand. */
extern void scope_map_read(ScopeMap *map, Oid relid);

/* The List of rows for the first "length" bytes of a scope. */
extern const List *scope_map_find(const ScopeMap *map, const text *scope, int length);

/* The length of the next shorter scope that contains that one: 0 for '', and then -1. */
extern int scope_parent_length(const text *scope, int length);

/* access.c.  Whether grant_scope has given a role this scope.  Table privileges don't count. */
extern bool access_is_granted(Oid role, const text *scope, bool write);

/* Raises 42501 unless the caller has been given it. */
extern void access_require_grant(const text *scope, bool write);

/* spi.c.  What to restore after the store's own SQL, which a confined role runs as the owner. */
typedef struct SqlContext
{
	Oid user;
	int security;
	int settings;
} SqlContext;

/* Nothing of the caller's may run between these two.  An error ends it too. */
extern SqlContext spi_begin(Relation relation);
extern void spi_end(SqlContext context);

/* direct_rows.c.  The version of a row that a search met. */
typedef struct Found
{
	TransactionId inserter; /* invalid when there is no row */
	TransactionId locker; /* under a dirty snapshot: another open transaction that has locked it */
} Found;

/*
 * Reads an entry's row of one table into it, with the row's address.  With "durably",
 * this transaction's commit will wait until that row is durable.
 */
extern Found direct_find_row(Relation relation, TableId table, Entry *entry, Snapshot snapshot,
							 bool durably);

/* Inserts a row, or replaces the one at "tid" if that is valid.  Sets "tid" to the new row. */
extern void direct_write_row(Relation relation, TableId table, const void *row, ItemPointer tid);

/* Deletes the row at "tid", and makes that invalid. */
extern void direct_remove_row(Relation relation, ItemPointer tid);

/* row_version.c.  Whether another transaction has locked, replaced or deleted this version. */
extern bool row_version_is_changing(Relation relation, ItemPointer tid);

/* An open transaction, other than this one, that a write to this version would wait for. */
extern TransactionId row_version_locker(TupleTableSlot *slot);

/* durable.c.  Makes this transaction's commit wait until the row in the slot is durable. */
extern void durable_rely_on(TupleTableSlot *slot);

/* What a form does for the functions of store.h.  "keys" is open, and the entry has its id. */
typedef struct StoreForm
{
	void (*read)(Relation keys, Entry *entry, bool durably);
	bool (*lock)(Relation keys, Entry *entry, TimestampTz wait, int flags);
	void (*unlock)(Entry *entry);
	StoreHold (*hold)(Entry *entry);

	/* Makes a held key ready to be written, as lock does for any other. */
	void (*resume)(Relation keys, Entry *entry, StoreHold hold);

	/*
	 * "known" says that the entry has read this row.  If not, a work row may be there all
	 * the same, because someone deleted its key with plain SQL.
	 */
	void (*write)(Relation relation, TableId table, Entry *entry, bool known);
	void (*remove)(Relation relation, TableId table, Entry *entry, bool known);

	/* One step of a sweep, over the pages from "first" up to "end". */
	List *(*find_expired)(TableId table, BlockNumber first, BlockNumber end, StoreSweep *sweep);
} StoreForm;

extern const StoreForm direct_form;
extern const StoreForm spi_form;

/* direct.c.  store_holder, for a table that is on this server. */
extern int direct_holder(Relation keys, const KeyId *id);

/* Their find_expired, in direct_sweep.c and spi_sweep.c. */
extern List *direct_find_expired(TableId table, BlockNumber first, BlockNumber end,
								 StoreSweep *sweep);
extern List *spi_find_expired(TableId table, BlockNumber first, BlockNumber end, StoreSweep *sweep);

/* store.c.  The form for the key table as tables_open last saw it. */
extern const StoreForm *store_form(void);

#endif
