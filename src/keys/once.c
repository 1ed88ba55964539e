/*
 * once.c
 *	  Keys that have no result.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "keys/keys.h"

typedef struct BatchKey
{
	text *key;
	int position;
} BatchKey;

static const Outcome no_result;

SQL_ENTRY_POINT(idempotency_once);

Datum
idempotency_once(PG_FUNCTION_ARGS)
{
	KeyCall call = key_arg_call(fcinfo, ORIGIN_CLAIM, 2);

	PG_RETURN_BOOL(claim_record(&call, &no_result) == CLAIM_GRANTED);
}

static int
compare_batch_keys(const void *a, const void *b)
{
	const BatchKey *left = a;
	const BatchKey *right = b;
	int order = compare_as_bytes(left->key, right->key);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : left->position - right->position;
}

SQL_ENTRY_POINT(idempotency_once_batch);

Datum
idempotency_once_batch(PG_FUNCTION_ARGS)
{
	KeyCall call = {.id.scope = key_arg_scope(fcinfo)};
	int count;
	Datum *keys =
		arg_text_elements(DatumGetArrayTypeP(arg_required(fcinfo, 1, "keys")), "keys", &count);
	BatchKey *sorted = palloc_extended(sizeof(BatchKey) * count, MCXT_ALLOC_HUGE);
	bool *is_new = palloc0(sizeof(bool) * count);
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "once_batch key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	call.wait = key_arg_wait(fcinfo, 2);
	key_arg_policy(fcinfo, 3, &call);
	for (int i = 0; i < count; i++)
		sorted[i] = (BatchKey){key_checked_name(keys[i], "key", MAX_KEY_BYTES), i};
	result_set_begin(fcinfo);

	/* One order for all callers, so that two batches cannot deadlock. */
	qsort(sorted, count, sizeof(BatchKey), compare_batch_keys);
	caller = MemoryContextSwitchTo(per_key);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0 && compare_as_bytes(sorted[i].key, sorted[i - 1].key) == 0)
			continue;
		call.id.key = sorted[i].key;
		is_new[sorted[i].position] = claim_record(&call, &no_result) == CLAIM_GRANTED;
		MemoryContextReset(per_key);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_key);

	for (int i = 0; i < count; i++)
		if (is_new[i])
			result_set_add(fcinfo, column_value(keys[i]));
	return (Datum) 0;
}
