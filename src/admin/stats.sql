CREATE VIEW idempotency.stats WITH (security_barrier) AS
SELECT scope, state, count(*) AS keys, min(since) AS oldest
FROM (SELECT k.scope,
             CASE WHEN k.expires_at <= clock_timestamp() THEN 'expired'
                  WHEN k.spent_at <= clock_timestamp() OR k.state IN ('s', 'r') THEN 'spent'
                  WHEN k.state = 'c' THEN 'completed'
                  WHEN k.state = 'f' THEN 'failed'
                  WHEN k.state = 'i' THEN 'issued'
                  WHEN k.state = 'o' THEN 'stream'
                  ELSE coalesce(w.state, 'unknown')
             END AS state,
             -- A stopped task dates from its stop, whether or not that has been written down.
             coalesce(CASE WHEN k.state = 'u' AND w.state IN ('failed', 'spent', 'expired')
                           THEN least(w.stops_at, w.spent_at) END,
                      k.written_at, k.expires_at - interval '168 hours') AS since
      FROM idempotency.keys AS k LEFT JOIN idempotency._work_states AS w USING (scope, key)
      WHERE k.state <> 'p' AND idempotency._may_see(k.scope)) AS each_key
GROUP BY scope, state;
COMMENT ON VIEW idempotency.stats IS 'how many keys each scope has in each state, and since when';

CREATE FUNCTION idempotency._counters(
    OUT datid oid, OUT claims bigint, OUT replays bigint, OUT mismatches bigint, OUT waits bigint,
    OUT takeovers bigint, OUT purged bigint)
RETURNS SETOF record
LANGUAGE c VOLATILE ROWS 10 AS 'MODULE_PATHNAME', 'idempotency_counters';
COMMENT ON FUNCTION idempotency._counters() IS 'private: the rows of the view "counters"';

CREATE VIEW idempotency.counters AS
SELECT d.datname, c.claims, c.replays, c.mismatches, c.waits, c.takeovers, c.purged
FROM idempotency._counters() AS c JOIN pg_catalog.pg_database AS d ON d.oid = c.datid;
COMMENT ON VIEW idempotency.counters IS
    'activity in each database since the server started; needs shared_preload_libraries';

