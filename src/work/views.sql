-- key_state in keys/state.c has this in C.
CREATE VIEW idempotency._work_states AS
SELECT w.*,
       CASE WHEN w.stops_at <= c.now AND idempotency._is_changing(w.tableoid, w.ctid)
                THEN CASE WHEN w.lease_until IS NULL THEN 'queued' ELSE 'running' END
            WHEN w.expires_at <= c.now THEN 'expired'
            WHEN w.stage = 'f' OR w.stops_at <= c.now THEN 'failed'
            WHEN w.lease_until > c.now THEN 'running'
            WHEN w.doubtful THEN 'unknown'
            WHEN w.queue IS NOT NULL THEN 'queued'
            ELSE 'lapsed'
       END AS state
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
SELECT scope, key,
       jsonb_build_object(
           'stopped', CASE WHEN stops_at >= deadline_at THEN 'deadline' ELSE 'max_attempts' END,
           'last', last_error),
       request, stops_at
FROM idempotency._work_states
WHERE state = 'failed' AND stage <> 'f';
COMMENT ON VIEW idempotency.failures IS 'failed keys and stopped tasks that have not expired';

