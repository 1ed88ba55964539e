/*
 * fence.c
 *	  Deciding whether a fence still holds its key.
 */
#include "postgres.h"

#include "access/xact.h"

#include "common/errors.h"
#include "common/transaction.h"
#include "work/work.h"

/* It is random, because a transaction id means nothing on another node or after a restore. */
int64
fence_transaction_mark(void)
{
	static uint64 transaction;
	static int64 mark;

	if (transaction_is_new(&transaction))
		mark = 0;
	while (mark == 0)
		if (!pg_strong_random(&mark, sizeof(mark)))
			elog(ERROR, "could not generate a random number");
	return mark;
}

/* Sets "status" if the fence is the key's latest.  Otherwise returns why it is refused. */
static const char *
judge(const Entry *entry, int64 fence, FenceStatus *status)
{
	KeyState state = key_state(entry);

	if (state == KEY_MISSING)
		return "There is no such key, or it has expired.";
	if (state == KEY_SPENT && (fence <= 0 || fence != entry->row.fence))
		return "Its ttl has passed, or it was redacted.";
	if (state == KEY_SPENT)
	{
		*status = FENCE_SPENT;
		return NULL;
	}
	if (key_is_finished(state))
	{
		*status = state == KEY_COMPLETED ? FENCE_COMPLETED : FENCE_FAILED;
		if (fence > 0 && fence == entry->row.fence)
			return NULL;
		return entry->row.origin == ORIGIN_TASK && entry->row.fence == 0
				   ? "The task was cancelled, or met a stop condition."
				   : "It was finished by another holder.";
	}
	if (!entry->has_work || entry->work.fence == 0)
		return "It is not leased.";
	if (fence != entry->work.fence)
		return "It was last leased with another fence.";

	/* The last fence of an unknown key stays good, for whoever settles it. */
	*status =
		entry->work.lease_until != NEVER || state == KEY_UNKNOWN ? FENCE_HOLDS : FENCE_RELEASED;
	return NULL;
}

static const char *
describe_end(FenceStatus status, FenceStatus tolerated)
{
	if (status == FENCE_RELEASED)
		return "That lease was released.";

	/* Someone may have settled an unknown key with its worker's fence, and come to another end. */
	if (tolerated == FENCE_COMPLETED)
		return "It has already been finished as failed.";
	return tolerated == FENCE_FAILED ? "It has already been completed." : "It is finished.";
}

FenceStatus
fence_lock(const KeyId *id, int64 fence, FenceStatus tolerated, Entry *entry)
{
	FenceStatus status = FENCE_HOLDS;
	bool may_replay = tolerated == FENCE_COMPLETED || tolerated == FENCE_FAILED;
	const char *refusal;

	if (!may_replay && XactReadOnly)
		store_require_writable(id);
	(void) store_lock(id, WAIT_FOREVER, LOCK_EXISTING, entry);
	refusal = held_find(id) != NULL ? "This transaction has claimed it, and a claim has no fence."
									: judge(entry, fence, &status);
	if (status == FENCE_SPENT && may_replay)
		key_raise_spent(entry);
	if (refusal == NULL && status != FENCE_HOLDS && status != tolerated)
		refusal = describe_end(status, tolerated);
	if (refusal != NULL)
		ereport(ERROR, errcode(ERRCODE_KEY_NOT_HELD),
				errmsg("%s is not held with this fence", key_id_name(id)),
				errdetail_internal("%s", refusal),
				errhint("Stop this attempt and roll back. idempotency.lookup shows where the key "
						"stands."));
	return status;
}
