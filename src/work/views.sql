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
SELECT w.*,
       idempotency._work_state(
           c.now, w.stage, w.queue, w.lease_until, w.stops_at, w.expires_at, w.doubtful,
           CASE WHEN w.stops_at <= c.now THEN idempotency._is_changing(w.tableoid, w.ctid) END
       ) COLLATE "default" AS state -- not the "C" of queue: an update can't change a view's collations
FROM idempotency._work AS w, clock_timestamp() AS c(now);
COMMENT ON VIEW idempotency._work_states IS 'private: each work row, with its state right now';

CREATE VIEW idempotency.pending AS
SELECT scope, key, state, fence, run_id, attempt, lease_until, coalesce(steps, '{}') AS steps,
       last_error, queue, lane, CASE WHEN queue IS NOT NULL THEN priority END AS priority,
       run_at, request
FROM idempotency._work_states
WHERE state NOT IN ('expired', 'failed');
COMMENT ON VIEW idempotency.pending IS 'unfinished leases and tasks';

CREATE VIEW idempotency.failures AS
SELECT k.scope, k.key, k.result, w.request, k.written_at AS failed_at
FROM idempotency.keys AS k LEFT JOIN idempotency._work AS w USING (scope, key)
WHERE k.state = 'f' AND coalesce(k.expires_at > clock_timestamp(), true)
UNION ALL
-- Tasks that have met a stop condition, which no take has written down yet.
SELECT scope, key, idempotency._stop_result(stops_at, deadline_at, last_error), request, stops_at
FROM idempotency._work_states
WHERE state = 'failed' AND stage <> 'f';
COMMENT ON VIEW idempotency.failures IS 'failed keys and stopped tasks that have not expired';

