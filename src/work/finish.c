/*
 * finish.c
 *	  complete, fail and release.
 *
 * One SQL function serves both kinds of caller.  With a fence, it ends a lease or a task
 * here.  Without one, it ends a claim, which keys/claim.c does.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/errors.h"
#include "common/json_object.h"
#include "common/settings.h"
#include "work/lane.h"
#include "work/work.h"

static void
check_required(const Entry *entry, Jsonb *result)
{
	int count;
	const Datum *names =
		arg_text_elements(DatumGetArrayTypeP(PointerGetDatum(entry->work.required)), "require",
						  &count);

	for (int i = 0; i < count; i++)
	{
		const JsonbValue *member = json_member(result, DatumGetTextPP(names[i]));

		if (member == NULL || member->type == jbvNull)
			ereport(ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
					errmsg("result for %s lacks the required member \"%s\"",
						   key_id_name(&entry->id), TextDatumGetCString(names[i])),
					errhint("Check that the work really happened, then complete it with that "
							"member, or call fail or release."));
	}
}

void
finish_fenced(Entry *entry, const Outcome *outcome)
{
	if (setting_require_committed_lease && entry->work.granted_by != 0 &&
		entry->work.granted_by == fence_transaction_mark())
		ereport(ERROR, errcode(ERRCODE_WRONG_BOUNDARY),
				errmsg("the lease on %s was never committed", key_id_name(&entry->id)),
				errdetail("A crash would have erased the lease, but not the outside work."),
				errhint("Commit after lease and before the work. For work inside this database, "
						"use claim."));
	if (!outcome->failed && entry->work.required != NULL)
		check_required(entry, stored_jsonb(outcome->result));
	work_finish(entry, outcome);
	lane_unlock_task(entry);
	notify_of_change(entry);
	held_note_finished();
}

static Datum
finish(FunctionCallInfo fcinfo, bool failed)
{
	KeyId id = key_arg_id(fcinfo);
	Outcome outcome = key_arg_outcome(fcinfo, &id, failed);
	Entry entry;

	if (!arg_given(fcinfo, 3))
		claim_finish(&id, &outcome);
	else if (fence_lock(&id, PG_GETARG_INT64(3), failed ? FENCE_FAILED : FENCE_COMPLETED, &entry) ==
			 FENCE_HOLDS)
		finish_fenced(&entry, &outcome);
	else
	{
		store_unlock(&entry);
		outcome = key_outcome(&entry);
	}
	return result_pointer(fcinfo, outcome.result);
}

SQL_ENTRY_POINT(idempotency_complete);

Datum
idempotency_complete(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, false);
}

SQL_ENTRY_POINT(idempotency_fail);

Datum
idempotency_fail(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, true);
}

SQL_ENTRY_POINT(idempotency_release);

Datum
idempotency_release(PG_FUNCTION_ARGS)
{
	KeyId id = key_arg_id(fcinfo);
	Release release = {.retry_in = arg_interval(fcinfo, 3),
					   .error = key_arg_stored(fcinfo, 4, &id, "error"),
					   .doubtful = arg_bool(fcinfo, 5, false),
					   .not_done = !arg_bool(fcinfo, 5, true)};
	Entry entry;
	bool repeated;

	if (release.retry_in != NULL)
		span_require_not_negative(release.retry_in, "retry_in");
	if (!arg_given(fcinfo, 2))
	{
		if (release.doubtful && held_find(&id) != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a claim on %s cannot have an unknown outcome", key_id_name(&id)),
					errhint("Use idempotency.lease for work outside this database."));
		claim_release(&id);
		PG_RETURN_VOID();
	}

	repeated = fence_lock(&id, PG_GETARG_INT64(2), FENCE_RELEASED, &entry) == FENCE_RELEASED;
	if (!arg_given(fcinfo, 5))
		release.doubtful = entry.work.doubtful;

	/* A second release changes nothing, unless it says that unknown work did not happen. */
	if (repeated || (entry.work.lease_until == NEVER && !release.not_done))
	{
		store_unlock(&entry);
		PG_RETURN_VOID();
	}
	release.refund = entry.work.preempted;
	work_release(&entry, &release);
	lane_unlock_task(&entry);
	notify_of_change(&entry);
	PG_RETURN_VOID();
}
