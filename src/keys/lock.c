/*
 * lock.c
 *	  Locking a key in order to change it, and deleting it.
 */
#include "postgres.h"

#include "keys/keys.h"

void (*key_after_work_is_deleted)(const WorkRow *work);

void
key_delete(Entry *entry)
{
	bool had_work = entry->has_work;

	store_delete(entry);
	if (had_work)
		key_after_work_is_deleted(&entry->work);
}

void
key_reduce_to(Entry *entry, KeyRow row)
{
	if (entry->has_work)
	{
		store_delete_work(entry);
		key_after_work_is_deleted(&entry->work);
	}
	entry->row = row;
	store_write_row(entry);
}

KeyState
key_lock(const KeyId *id, TimestampTz wait, int flags, Entry *entry)
{
	KeyState state;

	key_refuse_own_claim(id);
	(void) store_lock(id, wait, flags, entry);
	state = key_state(entry);

	/* A duplicate must not wait behind a SELECT ... FOR UPDATE, unless it can take the key. */
	if (entry->row_locked && (state == KEY_MISSING || state == KEY_ISSUED || state == KEY_LAPSED))
	{
		store_unlock(entry);
		(void) store_lock(id, wait, flags & ~LOCK_UNLESS_FINISHED, entry);
		state = key_state(entry);
	}

	/* Whoever takes an expired key starts afresh, so the old lease or task must go. */
	if (state == KEY_MISSING && entry->has_work && entry->locked)
		key_delete(entry);
	return state;
}
