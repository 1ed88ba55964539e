-- Granting a lease: transaction boundaries, holder, require, renew and expiry.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

-- A lease must be committed before it is finished.
BEGIN;
SELECT fence FROM lease('grant', 'open', '1 hour') \gset
SELECT * FROM pg_temp.with_fence('grant', 'open', :fence) \gx
SET LOCAL idempotency.require_committed_lease = off;
SELECT complete('grant', 'open', '1', :fence);
ROLLBACK;
SELECT state FROM lookup('grant', 'open');

-- So must a takeover, also one made in a savepoint.
SELECT claimed FROM lease('grant', 'open', '1 hour');
CALL pg_temp.pass('grant', '2 hours');
BEGIN;
SAVEPOINT s;
SELECT fence FROM lease('grant', 'open', '1 hour') \gset
RELEASE s;
SELECT complete, fail FROM pg_temp.with_fence('grant', 'open', :fence) \gx
COMMIT;

-- A rolled-back completion leaves the lease held.
BEGIN;
SELECT complete('grant', 'open', '1', :fence);
ROLLBACK;
SELECT state FROM lookup('grant', 'open');
SELECT complete('grant', 'open', '2', :fence);

-- A commit inside a procedure counts.
DO $$
DECLARE
    granted bigint := (SELECT fence FROM lease('grant', 'procedure', '1 hour'));
BEGIN
    COMMIT;
    PERFORM complete('grant', 'procedure', '3', granted);
END $$;
SELECT state, result FROM lookup('grant', 'procedure');

-- The same holder gets the same grant, for as long as it lasts.
SELECT fence FROM lease('grant', 'held', '1 hour', '1', holder => 'h1') \gset
SELECT claimed, fence = :fence AS same, attempt FROM lease('grant', 'held', '9 hours', holder => 'h1');
SELECT pg_temp.hours(lease_until) FROM lookup('grant', 'held');
SELECT pg_temp.try($$SELECT claimed FROM lease('grant', 'held', '1 hour', holder => 'h2')$$);
SELECT pg_temp.try($$SELECT claimed FROM lease('grant', 'held', '1 hour')$$);
SELECT pg_temp.try($$SELECT claimed FROM lease('grant', 'held', '1 hour', '2', holder => 'h1')$$);
CALL pg_temp.pass('grant', '2 hours');
SELECT claimed, attempt FROM lease('grant', 'held', '1 hour');
SELECT pg_temp.try($$SELECT claimed FROM lease('grant', 'held', '1 hour', holder => 'h1')$$);

-- renew counts from now.
SELECT pg_temp.hours(lease_until), preempted
FROM renew('grant', 'held', pg_temp.fence('grant', 'held'), '5 hours');
CALL pg_temp.pass('grant', '4 hours');
SELECT state, pg_temp.hours(lease_until), expires_at FROM lookup('grant', 'held');

-- Required members, which a takeover keeps and a failure does not need.
SELECT claimed FROM lease('grant', 'proof', '1 hour', require => '{id,url}');
CALL pg_temp.pass('grant', '2 hours');
SELECT fence FROM lease('grant', 'proof', '1 hour') \gset
SELECT result, pg_temp.try(format($$SELECT '' FROM complete('grant', 'proof', %L, %s)$$, result, :fence))
FROM unnest(ARRAY[NULL, '["id", "url"]', '"id"', '{"id": 1}', '{"id": 1, "url": null}',
    '{"id": 0, "url": false}']) AS result;
SELECT fail FROM pg_temp.with_fence('grant', 'proof', :fence);

-- A lapsed key expires its ttl after it lapsed, and takes its steps and request with it.
SELECT fence, run_id AS run FROM lease('grant', 'short', '10 hours', '1', ttl => '2 hours') \gset
SELECT checkpoint('grant', 'short', :fence, 'a', '1');
CALL pg_temp.pass('grant', '11 hours');
SELECT state, pg_temp.hours(expires_at) FROM lookup('grant', 'short');
CALL pg_temp.pass('grant', '1 hour');
SELECT state FROM lookup('grant', 'short');
SELECT fence > :fence AS rose, run_id = :'run' AS same_run, attempt, steps
FROM lease('grant', 'short', '1 hour', '2');

-- Without a write, a read-only transaction still replays.
BEGIN READ ONLY;
SELECT claimed, result FROM lease('grant', 'open', '1 hour');
SELECT claimed FROM lease('grant', 'new', '1 hour'); :code
ROLLBACK;
