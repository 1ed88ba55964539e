/*
 * refusals.c
 *	  The errors that tell a caller why it cannot have a key.
 */
#include "postgres.h"

#include "common/counters.h"
#include "common/errors.h"
#include "keys/keys.h"

void
key_refuse_own_claim(const KeyId *id)
{
	if (held_find(id) != NULL)
		ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
				errmsg("%s is in progress", key_id_name(id)),
				errdetail("This transaction has claimed it, and has not finished it."),
				errhint("Call complete, fail or release first. Note that (claim(...)).* calls "
						"claim once for each column: put it in FROM."));
}

void
key_refuse_stream(const Entry *entry)
{
	if (!entry->exists || entry->row.state != ROW_STREAM)
		return;
	counters_add(COUNTER_MISMATCHES, 1);
	ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
			errmsg("%s is a stream", key_id_name(&entry->id)),
			errhint("Give streams a scope of their own."));
}

bool
key_request_matches(const Entry *entry, const KeyCall *call)
{
	if (entry->row.state == ROW_STREAM)
		return false;
	return call->digest == NULL || entry->row.digest == NULL ||
		   memcmp(call->digest, entry->row.digest, UUID_LEN) == 0;
}

static char *
describe_use(const Entry *entry)
{
	if (key_state(entry) == KEY_SPENT)
		return psprintf("It ended at %s.", timestamptz_to_str(key_spent_row(entry).written_at));
	return psprintf("It was %s at %s.",
					entry->row.state == ROW_UNFINISHED ? "first used"
					: entry->row.state == ROW_FAILED   ? "failed"
													   : "completed",
					timestamptz_to_str(entry->row.written_at));
}

/* A task always has its request, but only the policy allows telling what is in it. */
static char *
describe_mismatch(const Entry *entry, const KeyCall *call)
{
	Jsonb *stored = call->keeps_request && call->request != NULL && key_state(entry) != KEY_SPENT
						? key_request(entry)
						: NULL;
	char *paths = stored != NULL ? difference_paths(stored, call->request) : NULL;

	return paths == NULL ? describe_use(entry)
						 : psprintf("%s The requests differ at %s.", describe_use(entry), paths);
}

void
key_check_request(const Entry *entry, const KeyCall *call)
{
	char *detail;

	if (key_request_matches(entry, call))
		return;
	key_refuse_stream(entry);
	counters_add(COUNTER_MISMATCHES, 1);
	detail = describe_mismatch(entry, call);
	ereport(ERROR, errcode(ERRCODE_REQUEST_MISMATCH),
			errmsg("%s was used with a different request", key_id_name(&entry->id)),
			errdetail_internal("%s", detail),
			errhint("Send the original request to get its result, or use a new key for a new "
					"request."));
}

void
key_raise_spent(const Entry *entry)
{
	ereport(
		ERROR, errcode(ERRCODE_OUTCOME_GONE),
		errmsg("%s was used, but its outcome is no longer stored", key_id_name(&entry->id)),
		entry->row.state == ROW_REDACTED ? errdetail("It was redacted.")
										 : errdetail("Its ttl has passed."),
		errhint(
			"Do not repeat the work under a new key before you have checked what became of it."));
}

static char *
describe_progress(const Entry *entry, KeyState state)
{
	if (state == KEY_ISSUED)
		return "It is a token that has not been redeemed.";
	if (state == KEY_QUEUED)
		return "It is a task that waits for a worker.";
	if (state == KEY_RUNNING)
		return psprintf("It is leased until %s.", timestamptz_to_str(entry->work.lease_until));
	if (entry->now < entry->work.run_at)
		return psprintf("It was released, and may be leased again at %s.",
						timestamptz_to_str(entry->work.run_at));
	return "Its lease ran out or was released.";
}

static const char *
advise_on_progress(const Entry *entry, KeyState state)
{
	if (state == KEY_ISSUED)
		return "Use idempotency.redeem for a token.";
	if (state == KEY_LAPSED)
		return "Use idempotency.lease to take it over.";

	/* A worker takes over a task that is given up, but only a new request takes over a lease. */
	return entry->work.queue != NULL ? "Try again later, or use idempotency.await."
									 : "Send the request again later.";
}

void
key_raise_unfinished(const Entry *entry, KeyState state)
{
	if (state == KEY_UNKNOWN)
		ereport(ERROR, errcode(ERRCODE_OUTCOME_UNKNOWN),
				errmsg("the outcome of %s is unknown", key_id_name(&entry->id)),
				errdetail("Its work may or may not have happened."),
				errhint("Find out, then call complete, fail or release(outcome_unknown => false) "
						"with the fence %s.",
						store_is_updated() ? "from take_key(settle => true)"
										   : "shown in idempotency.pending"));
	ereport(ERROR, errcode(ERRCODE_KEY_IN_PROGRESS),
			errmsg("%s is in progress", key_id_name(&entry->id)),
			errdetail_internal("%s", describe_progress(entry, state)),
			errhint("%s", advise_on_progress(entry, state)));
}
