/*
 * lookup.c
 *	  Reading keys without waiting or writing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "keys/keys.h"

typedef struct Standing
{
	KeyState state;
	Outcome outcome;
	const pg_uuid_t *run_id;
	TimestampTz lease_until;
	TimestampTz expires_at;
} Standing;

static Standing
look_up(const KeyId *id, Jsonb *request)
{
	Standing standing = {.lease_until = NEVER, .expires_at = NEVER};
	Entry entry;

	store_read(id, &entry);
	standing.state = key_state(&entry);
	if (standing.state == KEY_MISSING)
		return standing;

	if (request != NULL)
		key_check_request(&entry, &(KeyCall){.digest = digest_request(request),
											 .request = request,
											 .keeps_request = policy_of(id->scope)->keep_request});
	standing.run_id = entry.row.run_id;
	if (key_is_finished(standing.state))
		standing.outcome = key_outcome(&entry);
	else if (entry.has_work && standing.state != KEY_SPENT)
		standing.lease_until = entry.work.lease_until;

	standing.expires_at = key_expiry(&entry, standing.state);
	return standing;
}

SQL_ENTRY_POINT(idempotency_lookup);

Datum
idempotency_lookup(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	Standing found = look_up(&id, arg_jsonb(fcinfo, 2));
	NullableDatum columns[] = {
		column_pointer(key_state_name(found.state)),
		column_pointer(found.outcome.result),
		column_pointer(found.outcome.body),
		column_pointer(found.run_id),
		column_unless(found.lease_until == NEVER, TimestampTzGetDatum(found.lease_until)),
		column_unless(found.expires_at == NEVER, TimestampTzGetDatum(found.expires_at)),
	};

	return result_row_of(fcinfo, columns, lengthof(columns));
}

SQL_ENTRY_POINT(idempotency_lookup_batch);

Datum
idempotency_lookup_batch(PG_FUNCTION_ARGS)
{
	KeyId id = {.scope = key_arg_scope(fcinfo)};
	int count;
	Datum *keys =
		arg_text_elements(DatumGetArrayTypeP(arg_required(fcinfo, 1, "keys")), "keys", &count);
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "lookup_batch key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	result_set_begin(fcinfo);
	caller = MemoryContextSwitchTo(per_key);
	for (int i = 0; i < count; i++)
	{
		Standing found;

		CHECK_FOR_INTERRUPTS();
		id.key = key_checked_name(keys[i], "key", MAX_KEY_BYTES);
		found = look_up(&id, NULL);
		result_set_add(fcinfo, column_value(keys[i]), column_pointer(key_state_name(found.state)),
					   column_pointer(found.outcome.result), column_pointer(found.run_id));
		MemoryContextReset(per_key);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_key);
	return (Datum) 0;
}
