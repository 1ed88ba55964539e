/*
 * forget.c
 *	  Ending a key's life on purpose: all of it, or its outcome, or at another time.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "admin/admin.h"
#include "common/errors.h"
#include "work/lane.h"
#include "work/work.h"

static KeyState
lock_to_write(const KeyId *id, Entry *entry)
{
	store_require_writable(id);
	return key_lock(id, WAIT_FOREVER, 0, entry);
}

/* The same, but a task that time has stopped is first written down, so that its lane moves on. */
static KeyState
lock_outcome(const KeyId *id, Entry *entry)
{
	KeyState state = lock_to_write(id, entry);

	if (!key_is_used(state) || entry->row.state != ROW_UNFINISHED || entry->work.queue == NULL)
		return state;
	work_stop(entry, NULL);
	lane_unlock_task(entry);
	return lock_to_write(id, entry);
}

/* Counts the key unless it had expired, since that is forgotten already, purged or not. */
static void
forget(const KeyId *id, void *count)
{
	Entry entry;

	*(int64 *) count += lock_to_write(id, &entry) != KEY_MISSING;
	if (entry.exists)
		key_delete(&entry);
	store_unlock(&entry);
}

SQL_ENTRY_POINT(idempotency_forget);

Datum
idempotency_forget(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	int64 count = 0;

	forget(&id, &count);
	PG_RETURN_BOOL(count > 0);
}

SQL_ENTRY_POINT(idempotency_forget_scope);

Datum
idempotency_forget_scope(PG_FUNCTION_ARGS)
{
	text *scope = admin_arg_scope(fcinfo, 0);
	int64 count = 0;

	store_require_writable(NULL);
	store_require_scope(scope, true);
	store_visit_within(scope, forget, &count);
	lanes_erase_empty();
	PG_RETURN_INT64(count);
}

SQL_ENTRY_POINT(idempotency_redact);

Datum
idempotency_redact(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	Entry entry;
	KeyState state = lock_outcome(&id, &entry);
	bool erases = state != KEY_MISSING && entry.row.state != ROW_REDACTED;

	key_refuse_stream(&entry);
	if (erases && !key_is_used(state))
		ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
				errmsg("cannot redact %s, which is not finished", key_id_name(&id)),
				errdetail("Its state is %s.", text_to_cstring(key_state_name(state))),
				errhint("Finish, cancel or settle it first."));
	if (erases)
	{
		KeyRow row = key_spent_row(&entry);

		row.state = ROW_REDACTED;
		row.run_id = NULL;
		key_reduce_to(&entry, row);
	}

	/* An expired key still has its values until purge comes, and the caller wants them gone. */
	else if (state == KEY_MISSING && entry.exists)
		key_delete(&entry);
	store_unlock(&entry);
	PG_RETURN_BOOL(erases);
}

/* The key stays spent for as long as it would have, or else as the policy says now. */
static void
move_ttl(Entry *entry, TimestampTz end)
{
	KeyRow *row = &entry->row;
	Interval own = {.month = PG_INT32_MAX};

	if (row->expires_at != NEVER && row->spent_at != NEVER)
		own = (Interval){.time = row->expires_at - row->spent_at};
	key_set_expiry(end, row->spent_at != NEVER ? &own : policy_of(entry->id.scope)->spent_ttl,
				   &row->spent_at, &row->expires_at);
	store_write_row(entry);
	if (entry->has_work)
	{
		entry->work.spent_at = row->spent_at;
		entry->work.expires_at = row->expires_at;
		store_write_work(entry);
	}
}

SQL_ENTRY_POINT(idempotency_set_ttl);

Datum
idempotency_set_ttl(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	const Interval *ttl = arg_duration(fcinfo, 2, "ttl");
	Entry entry;
	bool finished = key_is_finished(lock_outcome(&id, &entry));

	if (finished)
		move_ttl(&entry, span_after(entry.now, ttl));
	store_unlock(&entry);
	PG_RETURN_BOOL(finished);
}
