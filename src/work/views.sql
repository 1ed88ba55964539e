CREATE FUNCTION idempotency._work_state(
    now timestamptz, stage "char", queue text, lease_until timestamptz, stops_at timestamptz,
    expires_at timestamptz, doubtful boolean, changing boolean) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_work_state';
COMMENT ON FUNCTION idempotency._work_state(
    timestamptz, "char", text, timestamptz, timestamptz, timestamptz, boolean, boolean) IS
    'private: the state of a work row, as lookup gives it, or "expired"';

CREATE FUNCTION idempotency._stop_result(
    stops_at timestamptz, deadline_at timestamptz, last_error jsonb) RETURNS jsonb
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_stop_result';
COMMENT ON FUNCTION idempotency._stop_result(timestamptz, timestamptz, jsonb) IS
    'private: the result of a task that has met a stop condition';

-- The views' readers need these, even where default privileges keep new functions from PUBLIC.
GRANT EXECUTE ON FUNCTION idempotency._work_state, idempotency._stop_result TO PUBLIC;

CREATE VIEW idempotency._work_states AS
SELECT fence, granted_by, lease_until, run_at, stops_at, expires_at, submitted_at, first_due, due_at,
       deadline_at, ttl, deadline, attempt, max_attempts, priority, at_most_once, doubtful, preempted,
       holds_lane, stage, run_id, scope, key, queue, lane, holder, required, stop_when, request, steps,
       last_error,
       CASE WHEN spent_at <= now AND coalesce(expires_at > now, true) THEN 'spent'
            ELSE idempotency._work_state(
                now, stage, queue, lease_until, stops_at, expires_at, doubtful OR unknown_at <= now,
                CASE WHEN stops_at <= now THEN idempotency._is_changing(w.tableoid, w.ctid) END)
       END COLLATE "default" AS state, -- not the "C" of queue: an update can't change a view's collations
       spent_at
FROM idempotency._work AS w, clock_timestamp() AS c(now);
COMMENT ON VIEW idempotency._work_states IS 'private: each work row, with its state right now';

CREATE VIEW idempotency.pending WITH (security_barrier) AS
SELECT scope, key, state, fence, run_id, attempt, lease_until, coalesce(steps, '{}') AS steps,
       last_error, queue, lane, CASE WHEN queue IS NOT NULL THEN priority END AS priority,
       run_at, request, holder
FROM idempotency._work_states
WHERE state NOT IN ('expired', 'failed', 'spent') AND idempotency._may_see(scope);
COMMENT ON VIEW idempotency.pending IS 'unfinished leases and tasks';

CREATE VIEW idempotency.failures WITH (security_barrier) AS
SELECT k.scope, k.key, k.result, coalesce(w.request, k.kept_request) AS request, k.written_at AS failed_at,
       w.queue, k.run_id, coalesce(w.attempt, k.work_attempt::integer) AS attempt,
       coalesce(w.steps, k.kept_steps, '{}') AS steps,
       -- A stopped task has no fence.  A worker's own result could have a member "stopped" too.
       CASE WHEN k.origin = 't' AND k.fence IS NULL THEN k.result ->> 'stopped' ELSE 'failed' END AS reason
FROM idempotency.keys AS k LEFT JOIN idempotency._work AS w USING (scope, key)
WHERE k.state = 'f' AND coalesce(least(k.spent_at, k.expires_at) > clock_timestamp(), true)
  AND idempotency._may_see(k.scope)
UNION ALL
-- Tasks that have met a stop condition, which no take has written down yet.
SELECT scope, key, idempotency._stop_result(stops_at, deadline_at, last_error), request, stops_at,
       queue, run_id, attempt, coalesce(steps, '{}'),
       idempotency._stop_result(stops_at, deadline_at, NULL) ->> 'stopped'
FROM idempotency._work_states
WHERE state = 'failed' AND stage <> 'f' AND idempotency._may_see(scope);
COMMENT ON VIEW idempotency.failures IS 'failed keys and stopped tasks that have not expired';

CREATE VIEW idempotency.queues WITH (security_barrier) AS
SELECT queue,
       count(*) FILTER (WHERE state = 'queued' AND is_due) AS ready,
       count(*) FILTER (WHERE state = 'queued' AND NOT is_due) AS delayed,
       count(*) FILTER (WHERE state = 'running') AS running,
       count(*) FILTER (WHERE state = 'unknown') AS unknown,
       count(*) FILTER (WHERE state = 'failed') AS failed,
       min(greatest(run_at, lease_until)) FILTER (WHERE state = 'queued' AND is_due) AS oldest_due
FROM (SELECT queue, state, run_at, lease_until, coalesce(run_at <= clock_timestamp(), false) AS is_due
      FROM idempotency._work_states
      WHERE queue IS NOT NULL AND idempotency._may_see(scope) AND idempotency._may_see(queue)) AS task
WHERE state NOT IN ('expired', 'spent')
GROUP BY queue;
COMMENT ON VIEW idempotency.queues IS 'how many tasks each queue has in each state, and the longest wait';

