-- Lanes: one task at a time, oldest first, and never one left behind.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT count(*) FROM generate_series(1, 9) AS n,
    submit('lanes', 'a' || n, priority => n, lane => 'a', max_attempts => 3, on_lapse => 'retry');
SELECT count(*) FROM submit('lanes', 'other', lane => 'b');
SELECT count(*) FROM submit('lanes', 'elsewhere', lane => 'a', queue => 'lanes-2');
SELECT pg_temp.taken('lanes'), pg_temp.taken('lanes'), pg_temp.taken('lanes-2');
CALL pg_temp.finish('lanes', 'other');

-- A task keeps its place while it backs off, and when it lapses.
SELECT release('lanes', 'a1', pg_temp.fence('lanes', 'a1'), '1 hour'), pg_temp.taken('lanes');
CALL pg_temp.pass('lanes', '2 hours');
SELECT pg_temp.taken('lanes');
CALL pg_temp.pass('lanes', '2 hours');
SELECT pg_temp.taken('lanes');

-- Every way of ending moves the lane on.
CALL pg_temp.pass('lanes', '2 hours');
SELECT pg_temp.taken('lanes') AS after_last_attempt;
SELECT complete('lanes', 'a2', '1', pg_temp.fence('lanes', 'a2')), pg_temp.taken('lanes');
SELECT fail('lanes', 'a3', '1', pg_temp.fence('lanes', 'a3')), pg_temp.taken('lanes');
SELECT cancel('lanes', 'a4'), pg_temp.taken('lanes');
SELECT forget('lanes', 'a5'), pg_temp.taken('lanes');

-- An unknown task holds the lane until it is settled.
SELECT release('lanes', 'a6', pg_temp.fence('lanes', 'a6'), outcome_unknown => true), pg_temp.taken('lanes');
SELECT complete('lanes', 'a6', '1', pg_temp.fence('lanes', 'a6')), pg_temp.taken('lanes');

-- A retried task is the oldest, but waits for the lease that is out.
SELECT retry('lanes', 'a3'), pg_temp.taken('lanes');
CALL pg_temp.pass('lanes', '2 hours');
SELECT pg_temp.taken('lanes'), pg_temp.taken('lanes');
SELECT * FROM pg_temp.with_fence('lanes', 'a7', pg_temp.fence('lanes', 'a7')) \gx
SELECT complete('lanes', 'a3', '1', pg_temp.fence('lanes', 'a3')), pg_temp.taken('lanes');

-- A task that stopped while it held its lane gives the lane up when it is retried.
SELECT submitted FROM submit('lanes-retry', 'older', priority => 95, lane => 'a');
SELECT submitted FROM submit('lanes-retry', 'holder', lane => 'a', max_attempts => 1);
SELECT cancel('lanes-retry', 'older'), pg_temp.taken('lanes-retry');
CALL pg_temp.pass('lanes-retry', '2 hours');
BEGIN;
SELECT retry('lanes-retry', 'holder'), retry('lanes-retry', 'older'), pg_temp.taken('lanes-retry', 9, 90);
ROLLBACK;
SELECT retry('lanes-retry', 'older'), retry('lanes-retry', 'holder'), pg_temp.taken('lanes-retry', 9, 90);

-- Stopped tasks of a low priority hold up no urgent one, in any band.
SELECT count(*) FROM generate_series(1, 3) AS n,
    submit('lanes-3', 'stopped' || n, priority => 0, deadline => '1 hour', lane => 'a', ttl => '1 day');
SELECT count(*) FROM submit('lanes-3', 'urgent', priority => 95, lane => 'a');
SELECT count(*) FROM submit('lanes-3', 'normal');
CALL pg_temp.pass('lanes-3', '2 hours');
SELECT arguments, pg_temp.try(format($$SELECT pg_temp.taken('lanes-3', %s)$$, arguments))
FROM unnest(ARRAY['1', '9, 90', '9, 0, 89']) AS arguments;

-- Nor when they have expired, purged or not.
CALL pg_temp.pass('lanes-3', '2 days');
SELECT pg_temp.try($$SELECT pg_temp.taken('lanes-3')$$);
CALL purge() \gset
SELECT pg_temp.taken('lanes-3');

-- Tasks of one microsecond, as from several connections.
SELECT count(*) FROM generate_series(1, 4) AS n, submit('lanes-4', 't' || n, lane => 'a');
SELECT pg_temp.taken('lanes-4');
UPDATE _work SET submitted_at = now() WHERE scope = 'lanes-4';
CALL pg_temp.finish('lanes-4', 't1');
SELECT (SELECT count(complete(scope, key, '1', fence)) FROM take('lanes-4', '1 hour', n)) AS finished
FROM generate_series(1, 4) AS n;

-- Many lanes change in one transaction, which keeps no lock on them.
SELECT count(*) FROM generate_series(1, 80) AS lane, generate_series(1, 4) AS n,
    submit('lanes-5', n || '-' || lane, lane => lane::text);
SELECT count(*) FILTER (WHERE stage = 'p') AS parked FROM _work WHERE scope = 'lanes-5';
BEGIN;
SELECT count(*) FROM generate_series(1, 80) AS lane WHERE forget('lanes-5', '1-' || lane);
SELECT left(key, 1), count(complete(scope, key, '1', fence)) FROM take('lanes-5', '1 hour', 999) GROUP BY 1;
SELECT left(key, 1), count(complete(scope, key, '1', fence)) FROM take('lanes-5', '1 hour', 999) GROUP BY 1;
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;
SELECT left(key, 1), count(*) FROM take('lanes-5', '1 hour', 999) GROUP BY 1;
SELECT count(*) AS notes FROM _lane_checks WHERE queue = 'lanes-5';

-- Nothing keeps the name of a lane whose tasks were erased, however many there were.
SELECT count(*) FROM generate_series(1, 3000) AS n, submit('lanes-6', n::text, lane => (n % 3)::text);
SELECT count(*) FROM generate_series(1, 3000, 3) AS n,
    LATERAL (SELECT complete(scope, key, '1', fence) FROM take_key('lanes-6', n::text, '1 hour') OFFSET 0) AS done;
SELECT forget_scope('lanes-6');
SELECT count(*) AS notes FROM _lane_checks WHERE queue = 'lanes-6';

-- A task that became unknown while it waited is not settled beside the lane's running task.
SELECT configure('lanes-7', retry_for => '1 hour');
SELECT count(*) FROM unnest('{older,holder}'::text[]) AS key, submit('lanes-7', key, lane => 'a');
SELECT fail(scope, key, '1', fence) FROM take('lanes-7', '1 hour');
SELECT key, retry('lanes-7', 'older') FROM take('lanes-7', '1 day');
CALL pg_temp.pass('lanes-7', '2 hours');
SELECT state, (SELECT key FROM take_key('lanes-7', 'older', '1 hour', settle => true)) FROM lookup('lanes-7', 'older');
CALL pg_temp.finish('lanes-7', 'holder');
SELECT key, configure('lanes-7') FROM take_key('lanes-7', 'older', '1 hour', settle => true);
