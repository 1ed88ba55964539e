/*
 * store.h
 *	  Reading, locking and writing a key's rows.  walk.h reads many tasks in order.
 *
 * An entry is a key's row with its work row, if it has one.  To change it:
 * store_lock, any writes, then store_unlock.  What was written keeps other
 * transactions out until this one ends.  An error releases the lock.
 *
 * There are two forms, and callers need not know which they get.  The direct form
 * (direct.c) reads and writes a plain table's tuples itself.  The SPI form (spi.c)
 * runs SQL, which Citus can send to another node.  Rows are allocated in the current
 * memory context.
 *
 * Every function checks the caller's privileges, or else the scopes that grant_scope gave it.
 */
#ifndef IDEMPOTENCY_STORE_H
#define IDEMPOTENCY_STORE_H

#include "storage/buf.h"
#include "storage/itemptr.h"

#include "common/locks.h"
#include "store/rows.h"

/* How store_lock may save itself work. */
typedef enum LockFlags
{
	/* Return a finished, unexpired key without locking it. */
	LOCK_UNLESS_FINISHED = 1 << 0,
	/* Return false, instead of waiting or raising 40001 or 42501.  Implies LOCK_EXISTING. */
	LOCK_OR_SKIP = 1 << 1,
	/* The caller will not create the key if it is missing. */
	LOCK_EXISTING = 1 << 2,
	/* Accept a row that is newer than the transaction's snapshot, as housekeeping may. */
	LOCK_LATEST = 1 << 3
} LockFlags;

/* All that is stored for one key. */
typedef struct Entry
{
	KeyId id;
	TimestampTz now; /* read after any wait */
	bool exists;
	KeyRow row;
	bool has_work;
	WorkRow work;
	bool changing;	 /* after store_read: another transaction may be replacing the work row */
	bool row_locked; /* by plain SQL, so to write, lock again without LOCK_UNLESS_FINISHED */
	bool locked;

	/* Private to store. */
	bool has_placeholder;
	ItemPointerData row_tid;
	ItemPointerData work_tid;
	ItemPointerData walked_tid; /* where to look for the work row first */
} Entry;

/* What keeps a key for its claim between two calls: the key's lock, or else a written row. */
typedef struct StoreHold
{
	bool locked;
	bool has_row;
	bool has_placeholder;
} StoreHold;

/* Starts watching the catalog, once for each process. */
extern void store_init(void);

/* Makes whatever this transaction replayed as durable as a write.  For the transaction hook. */
extern void store_before_commit(void);

/* False while the database still has the tables and functions of 0.1.0. */
extern bool store_is_updated(void);

/* Checks that the key table is usable and may be read, and learns whether it is distributed. */
extern void store_check_keys(void);

/* Raises 42501 or 25006 for a caller that could not write.  "id" may be NULL. */
extern void store_require_writable(const KeyId *id);

/* access.c.  Whether a role reads, or writes, by grant_scope and not by table privileges. */
extern bool store_confines(Oid role, bool write);

/* False for a confined caller who has not been given this scope, or a queue of this name. */
extern bool store_scope_is_open(const text *scope, bool write);

/* Raises 42501 in that case. */
extern void store_require_scope(const text *scope, bool write);

/* Raises 42501 for a confined caller, since "action" concerns all scopes. */
extern void store_refuse_confined(const char *action, bool write);

/* policy.c.  The policy that decides for a scope, or an empty one.  Copy what you need at once. */
extern const Policy *policy_of(const text *scope);

/* Makes a write to a table on other nodes commit together with this transaction's keys. */
extern void store_join_commit(void);

/* Reads an entry under the transaction's snapshot.  Never waits or writes. */
extern void store_read(const KeyId *id, Entry *entry);

/* Reads the latest committed entry, for an answer that must be as durable as a write. */
extern void store_read_durably(const KeyId *id, Entry *entry);

/* The process id of another open transaction that has the key, or 0 if none is known. */
extern int store_holder(const KeyId *id);

/*
 * Waits until no other open transaction has the key, locks it, and reads its entry.
 * In a read-only transaction it only reads, and any write then raises 25006.
 */
extern bool store_lock(const KeyId *id, TimestampTz wait, int flags, Entry *entry);

/* store_lock with LOCK_OR_SKIP for the task that a walk is on, which saves one search. */
extern bool store_lock_walked(const WorkRow *task, int flags, Entry *entry);

/* Ends store_lock.  It does nothing to an entry that is not locked. */
extern void store_unlock(Entry *entry);

/* Inserts or replaces the key's row, from entry->row. */
extern void store_write_row(Entry *entry);

/* Inserts or replaces the work row, from entry->work. */
extern void store_write_work(Entry *entry);

/* Removes the work row, if there is one. */
extern void store_delete_work(Entry *entry);

/* Removes the key and any work row.  Others call key_delete, which tells the task's lane. */
extern void store_delete(Entry *entry);

/* In place of store_unlock: keeps the key until store_drop_hold or a rollback. */
extern StoreHold store_hold(Entry *entry);

/* Writes the row of a key that is held.  The hold stays, in case a savepoint undoes the write. */
extern void store_write_held(StoreHold hold, const KeyRow *row);

/* Removes a hold's placeholder, for a key that is given up.  The hold stays here too. */
extern void store_vacate_held(StoreHold hold, const KeyId *id);

/*
 * Ends a hold.  "owner" is the resource owner of the subtransaction that has its lock,
 * or NULL if the end of that transaction is releasing the lock anyway.
 */
extern void store_drop_hold(StoreHold hold, const KeyId *id, ResourceOwner owner);

/* A new version 4 UUID. */
extern pg_uuid_t *store_random_uuid(void);

/* within.c.  Calls a function for each key within a scope, in byte order. */
extern void store_visit_within(const text *scope, void (*visit)(const KeyId *, void *),
							   void *argument);

/* sweep.c.  A search, page by page, for expired and spent keys.  It may span transactions. */
typedef struct StoreSweep
{
	bool done;
	bool long_steps; /* one step reads every shard of a cluster, and may outlast a time limit */
	List *groups;	 /* what the last step found for store_delete_expired, as Lists of KeyId */

	/* Private to store. */
	BlockNumber key_ranges;
	BlockNumber ranges;
	BlockNumber first_range;
	BlockNumber next_range;
	BufferAccessStrategy ring;
} StoreSweep;

/* Whether sweeps belong on this server.  One sweep from a coordinator covers its cluster. */
extern bool store_is_swept_here(void);

/* Starts a sweep.  Those that may be cut short start "anywhere", so that no key is left out. */
extern void store_sweep_begin(StoreSweep *sweep, bool anywhere);

/* Reads the next pages.  Returns a List of KeyId, to be judged again under each key's lock. */
extern List *store_sweep_step(StoreSweep *sweep);

/* Deletes those of a group's keys that are still expired and not in use, and counts them. */
extern int store_delete_expired(const List *ids);

#endif
