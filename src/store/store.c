/*
 * store.c
 *	  What the two forms of the store share, and the choice between them.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"

#include "citus/citus.h"
#include "common/settings.h"
#include "store/gaps.h"
#include "store/internal.h"
#include "store/store.h"

const StoreForm *
store_form(void)
{
	return citus_keys_are_distributed() || setting_force_spi ? &spi_form : &direct_form;
}

void
store_join_commit(void)
{
	store_check_keys();
	citus_commit_atomically();
}

static void
refuse_read_only(const KeyId *id)
{
	if (XactReadOnly)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot write %s in a read-only transaction", key_id_name(id)),
				RecoveryInProgress() ? errhint("Send the request to the primary server.")
									 : errhint("Use a read-write transaction."));
	PreventCommandIfParallelMode("an idempotency function");
}

/* Opens the key table for a caller who may use this key.  "id" may be NULL. */
static Relation
open_for(const KeyId *id, LOCKMODE mode)
{
	Relation keys = tables_open(TABLE_KEYS, mode);

	if (!tables_are_privileged(TABLE_KEYS, mode) && id != NULL)
		access_require_grant(id->scope, mode != AccessShareLock);
	return keys;
}

void
store_require_writable(const KeyId *id)
{
	refuse_read_only(id);
	table_close(open_for(id, RowExclusiveLock), RowExclusiveLock);
}

static void
entry_init(Entry *entry, const KeyId *id)
{
	entry->id = *id;
	entry->exists = entry->has_work = entry->changing = entry->row_locked = false;
	entry->locked = entry->has_placeholder = false;
	ItemPointerSetInvalid(&entry->row_tid);
	ItemPointerSetInvalid(&entry->work_tid);
	ItemPointerSetInvalid(&entry->walked_tid);
}

/* It unlocks the table at once, so that a caller who polls does not hold up VACUUM FULL. */
static void
read_entry(const KeyId *id, Entry *entry, bool durably)
{
	Relation keys = open_for(id, AccessShareLock);

	entry_init(entry, id);
	store_form()->read(keys, entry, durably);
	table_close(keys, AccessShareLock);
}

void
store_read(const KeyId *id, Entry *entry)
{
	read_entry(id, entry, false);
}

void
store_read_durably(const KeyId *id, Entry *entry)
{
	read_entry(id, entry, true);
}

int
store_holder(const KeyId *id)
{
	Relation keys = open_for(id, AccessShareLock);
	int holder = citus_keys_are_distributed() ? 0 : direct_holder(keys, id);

	table_close(keys, AccessShareLock);
	return holder;
}

static bool
lock_entry(TimestampTz wait, int flags, Entry *entry)
{
	Relation keys;
	bool locked;

	if ((flags & LOCK_OR_SKIP) && !store_scope_is_open(entry->id.scope, true))
		return false;
	keys = open_for(&entry->id, RowExclusiveLock);
	locked = store_form()->lock(keys, entry, wait, flags);
	table_close(keys, NoLock);
	return locked;
}

bool
store_lock(const KeyId *id, TimestampTz wait, int flags, Entry *entry)
{
	if (XactReadOnly)
	{
		store_read_durably(id, entry);
		return true;
	}
	entry_init(entry, id);
	return lock_entry(wait, flags, entry);
}

bool
store_lock_walked(const WorkRow *task, int flags, Entry *entry)
{
	entry_init(entry, &task->id);
	entry->walked_tid = task->address;
	return lock_entry(WAIT_FOREVER, flags | LOCK_OR_SKIP, entry);
}

void
store_unlock(Entry *entry)
{
	if (entry->locked)
		store_form()->unlock(entry);
	entry->locked = false;
}

static void
change(Entry *entry, TableId table, bool keep)
{
	bool *present = table == TABLE_KEYS ? &entry->exists : &entry->has_work;
	Relation relation;

	refuse_read_only(&entry->id);
	relation = tables_open(table, RowExclusiveLock);
	if (keep)
		store_form()->write(relation, table, entry, *present);
	else
		store_form()->remove(relation, table, entry, *present);
	*present = keep;
	if (table == TABLE_WORK)
		gaps_note_change(keep ? &entry->work : NULL);
	table_close(relation, NoLock);
}

void
store_write_row(Entry *entry)
{
	entry->row.id = entry->id;
	change(entry, TABLE_KEYS, true);
}

void
store_write_work(Entry *entry)
{
	entry->work.id = entry->id;
	change(entry, TABLE_WORK, true);
}

void
store_delete_work(Entry *entry)
{
	change(entry, TABLE_WORK, false);
}

void
store_delete(Entry *entry)
{
	/* A work row whose key was deleted with plain SQL is not in the entry, but goes too. */
	if (entry->has_work || !entry->exists)
		store_delete_work(entry);
	change(entry, TABLE_KEYS, false);
}

StoreHold
store_hold(Entry *entry)
{
	refuse_read_only(&entry->id);
	return store_form()->hold(entry);
}

static void
change_held(StoreHold hold, const KeyId *id, const KeyRow *row)
{
	const StoreForm *form;
	Relation keys;
	Entry entry;

	refuse_read_only(id);
	keys = open_for(id, RowExclusiveLock);
	form = store_form();
	entry_init(&entry, id);
	form->resume(keys, &entry, hold);
	if (row != NULL)
	{
		entry.row = *row;
		form->write(keys, TABLE_KEYS, &entry, entry.exists);
	}
	else
		form->remove(keys, TABLE_KEYS, &entry, entry.exists);
	store_unlock(&entry);
	table_close(keys, NoLock);
}

void
store_write_held(StoreHold hold, const KeyRow *row)
{
	change_held(hold, &row->id, row);
}

void
store_vacate_held(StoreHold hold, const KeyId *id)
{
	if (hold.has_placeholder)
		change_held(hold, id, NULL);
}

/* The hold itself says whether there is a lock, so it makes no difference which form made it. */
void
store_drop_hold(StoreHold hold, const KeyId *id, ResourceOwner owner)
{
	LOCKTAG tag;

	if (!hold.locked)
		return;
	locks_refund(SPACE_KEY);
	if (owner == NULL)
		return;
	tag = store_key_tag(id);
	locks_release_from(&tag, ExclusiveLock, owner);
}
