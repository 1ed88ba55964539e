/*
 * forget.c
 *	  Removing a key on purpose.
 */
#include "postgres.h"

#include "keys/keys.h"

SQL_ENTRY_POINT(idempotency_forget);

Datum
idempotency_forget(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	Entry entry;
	KeyState state;

	store_require_writable(&id);
	state = key_lock(&id, WAIT_FOREVER, 0, &entry);
	if (entry.exists)
		key_delete(&entry);
	store_unlock(&entry);

	/* An expired key is already forgotten, purged or not. */
	PG_RETURN_BOOL(state != KEY_MISSING);
}
