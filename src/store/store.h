/*
 * store.h
 *	  The only way to the extension's tables.
 *
 * An entry is a key's row with its work row, if it has one.  To change it:
 * store_lock, any writes, then store_unlock.  What was written keeps other
 * transactions out until this one ends.  An error releases the lock.
 *
 * Every call works on a plain table (direct.c) and on a distributed one
 * (routed.c).  Rows are allocated in the current memory context.
 */
#ifndef IDEMPOTENCY_STORE_H
#define IDEMPOTENCY_STORE_H

#include "storage/buf.h"
#include "storage/itemptr.h"
#include "utils/resowner.h"

#include "store/rows.h"

/* Otherwise a wait is the time at which to give up and raise ID002. */
#define WAIT_FOREVER NEVER

typedef enum LockFlags
{
	/* Return a finished, unexpired key without locking it. */
	LOCK_UNLESS_FINISHED = 1 << 0,
	/* Return false, instead of waiting or raising 40001.  Implies LOCK_EXISTING. */
	LOCK_OR_SKIP = 1 << 1,
	/* The caller will not create the key if it is missing. */
	LOCK_EXISTING = 1 << 2,
	/* Housekeeping, which the transaction's snapshot does not limit. */
	LOCK_LATEST = 1 << 3
} LockFlags;

typedef struct Entry
{
	StoreKey id;
	TimestampTz now; /* read after any wait */
	bool exists;
	KeyRow row;
	bool has_work;
	WorkRow work;
	bool changing;	 /* store_read: another transaction may be replacing the work row */
	bool row_locked; /* LOCK_UNLESS_FINISHED: plain SQL has locked a row, so lock again to write */

	/* Private to store. */
	bool locked;
	bool has_placeholder;
	ItemPointerData row_tid;
	ItemPointerData work_tid;
} Entry;

/* What keeps a key for its claim between two calls. */
typedef struct StoreHold
{
	bool locked;
	bool has_row;
	bool has_placeholder;
} StoreHold;

extern void store_init(void);

/* Whether Citus manages a table, so that its rows may lie on other nodes. */
extern bool store_relation_is_distributed(Oid relid);
extern bool store_is_distributed(void);

/* Raises 0A000 on a distributed table.  "what" is the subject of the message. */
extern void store_require_local(const char *what, const char *hint);

/* Raise 42501 or 25006 for a caller that could not.  "id" may be NULL. */
extern void store_require_readable(void);
extern void store_require_writable(const StoreKey *id);

/* Reads under the transaction's snapshot.  Never waits or writes. */
extern void store_read(const StoreKey *id, Entry *entry);

/* The latest committed entry, for an answer that must be as durable as a write. */
extern void store_read_durably(const StoreKey *id, Entry *entry);

/* In a read-only transaction this only reads, and any write raises 25006. */
extern bool store_lock(const StoreKey *id, TimestampTz wait, int flags, Entry *entry);
extern void store_unlock(Entry *entry);

/* Insert or replace, from entry->row or entry->work. */
extern void store_write_row(Entry *entry);
extern void store_write_work(Entry *entry);
extern void store_delete_work(Entry *entry);

/* Removes the key, with any work row. */
extern void store_delete(Entry *entry);

/* In place of store_unlock: keeps the key until store_drop_hold or a rollback. */
extern StoreHold store_hold(Entry *entry);

/* Lets a batch keep more of its keys without writing a row for each, if there is room. */
extern void store_expect_holds(int count);

/* Write or give up a held key.  The hold stays, in case a savepoint undoes them. */
extern void store_write_held(StoreHold hold, const KeyRow *row);
extern void store_vacate_held(StoreHold hold, const StoreKey *id);

/* "owner" is the resource owner of the subtransaction that the hold belongs to. */
extern void store_drop_hold(StoreHold hold, const StoreKey *id, ResourceOwner owner);

/* Tells store that a rollback, or the end of the transaction, dropped a hold. */
extern void store_hold_lost(StoreHold hold);

/*
 * A walk over the keys that look expired, which may span transactions.  Each
 * step returns a List of StoreKey, maybe empty, to be checked again under the lock.
 */
typedef struct StoreSweep
{
	bool done;
	List *groups; /* the last step's other finds, as Lists for store_delete_expired */

	/* Private to store. */
	BlockNumber key_ranges;
	BlockNumber ranges;
	BlockNumber first_range;
	BlockNumber next_range;
	BufferAccessStrategy ring;
} StoreSweep;

/* Walks that may be cut short start "anywhere", so that together they reach every key. */
extern void store_sweep_begin(StoreSweep *sweep, bool anywhere);
extern List *store_sweep_step(StoreSweep *sweep);

/* Deletes those of a group's keys that are still expired and not in use, and counts them. */
extern int store_delete_expired(const List *ids);

#endif
