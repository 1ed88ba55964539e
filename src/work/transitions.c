/*
 * transitions.c
 *	  The transitions of a lease or a task.
 *
 * A transition sets the facts, such as the end of the lease.  derive_times then works out
 * when the task stops and when the key expires if nobody touches it again.  So lapsing,
 * stopping and expiring need no write: keys/state.c reads them off the clock.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "utils/fmgrprotos.h"

#include "work/work.h"

#define FIRST_BACKOFF (1.0 * USECS_PER_SEC)
#define LONGEST_BACKOFF (10.0 * USECS_PER_MINUTE)
#define LONGEST_LEASE (365000 * USECS_PER_DAY)
#define UNIX_EPOCH_OFFSET ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

static const Interval *
failure_ttl_of(const WorkRow *work)
{
	return work->failure_ttl != NULL ? work->failure_ttl : work->ttl;
}

/* Puts a task that has no lease where take looks for it. */
static void
offer(WorkRow *work, TimestampTz now)
{
	work->stage = work->run_at <= now ? STAGE_READY : STAGE_LATER;
	work->due_at = work->run_at <= now ? work->first_due : work->run_at;
}

static void
derive_task_times(WorkRow *work, TimestampTz now, TimestampTz idle_from)
{
	bool leased = work->lease_until != NEVER;
	TimestampTz unknown_from = work->doubtful ? idle_from : Max(idle_from, work->unknown_at);

	work->stops_at =
		work->attempt >= work->max_attempts ? idle_from : Max(idle_from, work->deadline_at);

	/* Once it is unknown it waits to be settled, whatever its stop conditions say. */
	if (unknown_from <= work->stops_at)
		work->stops_at = NEVER;

	if (now >= unknown_from)
	{
		work->stage = STAGE_UNKNOWN;
		work->due_at = NEVER;
	}
	else if (leased)
	{
		work->stage = STAGE_TAKEN;
		work->due_at = work->lease_until;
	}
	else
		offer(work, now);
	work->holds_lane = leased || work->stage == STAGE_UNKNOWN;
}

static void
derive_times(WorkRow *work, TimestampTz now)
{
	TimestampTz idle_from = work->lease_until != NEVER ? work->lease_until : now;
	TimestampTz end = NEVER;

	if (work->queue != NULL)
	{
		derive_task_times(work, now, idle_from);
		end = span_after(work->stops_at, failure_ttl_of(work));
	}
	else if (!work->doubtful && work->unknown_at == NEVER)
		end = span_after(idle_from, work->ttl);
	key_set_expiry(end, work->spent_ttl, &work->spent_at, &work->expires_at);
}

void
work_save(Entry *entry)
{
	derive_times(&entry->work, entry->now);
	if (entry->now >= entry->work.stops_at)
		work_stop(entry, NULL);
	else
		store_write_work(entry);
}

void
work_save_parked(Entry *entry)
{
	derive_times(&entry->work, entry->now);
	entry->work.stage = STAGE_PARKED;
	store_write_work(entry);
}

void
work_unpark(Entry *entry)
{
	offer(&entry->work, entry->now);
	store_write_work(entry);
}

void
work_start(Entry *entry, const KeyCall *call, bool at_most_once)
{
	int64 last_fence = entry->exists ? entry->row.fence : 0;

	entry->row = store_new_row(ROW_UNFINISHED, call->origin, entry->now);
	entry->row.digest = call->digest;
	entry->row.run_id = store_random_uuid();
	store_write_row(entry);
	entry->work = (WorkRow){.id = entry->id,
							.fence = call->origin == ORIGIN_LEASE ? last_fence : 0,
							.run_id = entry->row.run_id,
							.request = (Stored *) key_request_to_keep(call),
							.at_most_once = at_most_once,
							.run_at = entry->now,
							.lease_until = NEVER,
							.stops_at = NEVER,
							.submitted_at = NEVER,
							.first_due = NEVER,
							.due_at = NEVER,
							.deadline_at = NEVER,
							.unknown_at = NEVER};
	work_set_lifetime(&entry->work, &call->lifetime);
}

/* What no policy has changed is stored as NULL, which keeps the usual row small. */
void
work_set_lifetime(WorkRow *work, const Lifetime *lifetime)
{
	work->ttl = &lifetime->ttl;
	work->failure_ttl = memcmp(&lifetime->failure_ttl, &lifetime->ttl, sizeof(Interval)) != 0
							? &lifetime->failure_ttl
							: NULL;
	work->spent_ttl = span_length(&lifetime->spent_ttl) > 0 ? &lifetime->spent_ttl : NULL;
}

void
work_start_retry_clock(Entry *entry)
{
	const Interval *retry_for = policy_of(entry->id.scope)->retry_for;

	/* NEVER would mean that there is no such policy, and let the key expire. */
	entry->work.unknown_at = retry_for != NULL ? work_lease_end(entry->now, retry_for) : NEVER;
}

/* A lease_until of NEVER means that there is no lease, so the longest one ends a little sooner. */
TimestampTz
work_lease_end(TimestampTz now, const Interval *duration)
{
	TimestampTz end = span_after(now, duration);

	return end != NEVER ? end : now + LONGEST_LEASE;
}

void
work_grant(Entry *entry, const Interval *duration)
{
	WorkRow *work = &entry->work;

	/* The clock keeps fences rising where the last one is lost, to a purge or a restore. */
	work->fence = Max(work->fence + 1, entry->now + UNIX_EPOCH_OFFSET);
	work->lease_until = work_lease_end(entry->now, duration);
	work->attempt += work->attempt < PG_INT32_MAX;
	work->doubtful = work->at_most_once;
	work->preempted = work->settling = false;
	if (work->unknown_at == NEVER)
		work_start_retry_clock(entry);
}

/* Doubles with each attempt.  Its second half is random, so tasks that fail together spread out. */
static int64
backoff(const WorkRow *work)
{
	double longest = Min(ldexp(FIRST_BACKOFF, Min(work->attempt - 1, 32)), LONGEST_BACKOFF);
	double jitter = murmurhash32((uint32) work->fence) / (double) PG_UINT32_MAX;

	return (int64) (longest * (1 + jitter) / 2);
}

void
work_release(Entry *entry, const Release *release)
{
	WorkRow *work = &entry->work;

	/* Whoever says that a key in doubt was not done speaks for all its attempts so far. */
	if (release->not_done && (work->doubtful || key_state(entry) == KEY_UNKNOWN))
		work_start_retry_clock(entry);

	work->run_at = entry->now;
	if (release->retry_in != NULL)
		work->run_at = span_after(entry->now, release->retry_in);
	else if (work->queue != NULL && !release->refund)
		work->run_at += backoff(work);

	if (release->error != NULL)
		work->last_error = (Stored *) release->error;
	work->attempt -= release->refund && !work->settling;
	work->lease_until = NEVER;
	work->settling &= !release->not_done;
	work->doubtful = release->doubtful || work->settling;
	work->preempted = false;
	work_save(entry);
}

static void
finish_at(Entry *entry, const Outcome *outcome, TimestampTz time, int64 fence)
{
	WorkRow *work = &entry->work;
	KeyCall call = {.id = entry->id,
					.origin = entry->row.origin,
					.digest = entry->row.digest,
					.lifetime = {*work->ttl, *failure_ttl_of(work),
								 work->spent_ttl != NULL ? *work->spent_ttl : (Interval){0}}};
	TimestampTz started_at = entry->row.written_at;

	entry->row = key_finished_row(&call, outcome, time);
	entry->row.run_id = work->run_id;
	entry->row.fence = fence;
	entry->row.started_at = started_at;
	entry->row.attempt = work->attempt;
	if (policy_of(entry->id.scope)->keep_request)
	{
		entry->row.request = work->request;
		entry->row.steps = work->steps;
	}
	store_write_row(entry);

	work->holds_lane = false;
	if (!outcome->failed || work->queue == NULL)
	{
		store_delete_work(entry);
		return;
	}

	/* A failed task keeps its request and steps for retry. */
	work->stage = STAGE_FAILED;
	work->doubtful = work->settling = false;
	work->lease_until = work->stops_at = work->due_at = NEVER;
	work->expires_at = entry->row.expires_at;
	work->spent_at = entry->row.spent_at;
	store_write_work(entry);
}

void
work_finish(Entry *entry, const Outcome *outcome)
{
	finish_at(entry, outcome, entry->now, entry->work.fence);
}

/* It is stored with the fence 0, so that no worker can take this end for its own. */
void
work_stop(Entry *entry, const char *reason)
{
	Outcome outcome = {.failed = true, .result = (Stored *) key_stop_result(&entry->work, reason)};

	finish_at(entry, &outcome, Min(entry->now, entry->work.stops_at), 0);
}

bool
work_catch_up(Entry *entry)
{
	KeyState state = key_state(entry);

	/* It has just finished, or its key was deleted by hand and left the work row behind. */
	if (!entry->has_work)
		store_delete_work(entry);
	else if (state == KEY_MISSING)
		store_delete(entry);
	else if (key_is_used(state) && entry->row.state == ROW_UNFINISHED && entry->work.queue != NULL)
		work_stop(entry, NULL);
	else if (state == KEY_UNKNOWN && entry->work.stage != STAGE_UNKNOWN)
		work_save(entry);
	return !entry->has_work || entry->work.stage == STAGE_FAILED;
}

const void *
work_steps(const WorkRow *work)
{
	if (work->steps != NULL)
		return work->steps;
	return JsonbValueToJsonb(&(JsonbValue){.type = jbvObject});
}
