-- Priority, age, bands, quotas and backoff.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT count(*) FROM (VALUES ('a', 50), ('b', 0), ('c', 100), ('d', 50), ('e', 90), ('f', 19), ('g', 50))
    AS t(key, priority), submit('order', key, priority => priority);
SELECT count(*) FROM submit('order', 'later', priority => 100, run_at => now() + '5 hours');
SELECT count(*) FROM submit('order', 'backdated', run_at => now() - interval '1 hour');
SELECT arguments, pg_temp.try(format($$SELECT pg_temp.taken('order', %s)$$, arguments))
FROM unnest(ARRAY['100', '3', '100, 90', '100, 0, 19', '100, 19, 50', '100, 51, 89']) AS arguments;

-- Lapsed tasks keep their age, whichever lease ended first, and so does one released at once.
SELECT pg_temp.taken('order', 3, 50, 50);
SELECT count(*) FROM renew('order', 'backdated', pg_temp.fence('order', 'backdated'), '3 hours');
SELECT release('order', 'a', pg_temp.fence('order', 'a'), '0');
CALL pg_temp.pass('order', '4 hours');
SELECT pg_temp.try($$SELECT pg_temp.taken('order')$$);
CALL pg_temp.pass('order', '2 hours');
SELECT key, attempt FROM take('order', '1 hour', 100);

-- One call never takes a task twice, however short the lease.
CALL pg_temp.pass('order', '2 hours');
SELECT count(*), count(DISTINCT key) FROM take('order', '1 microsecond', 100);

-- A quota counts live leases, of any priority.
SELECT count(*) FROM generate_series(1, 6) AS n, submit('quota', 'q' || n, priority => 100 - n);
SELECT pg_temp.taken('quota', 1, max_running => 3), pg_temp.taken('quota', 9, max_running => 3);
SELECT pg_temp.taken('quota', 9, 0, 96, max_running => 3), pg_temp.taken('quota', 9, max_running => 2);
CALL pg_temp.finish('quota', 'q1');
SELECT release('quota', 'q2', pg_temp.fence('quota', 'q2'), '9 hours');
SELECT count(*) FROM renew('quota', 'q3', pg_temp.fence('quota', 'q3'), '9 hours');
SELECT pg_temp.taken('quota', 9, max_running => 3);
CALL pg_temp.pass('quota', '2 hours');
SELECT pg_temp.taken('quota', 9, max_running => 2);

-- The backoff doubles from a second to ten minutes, with up to half taken off at random.
SELECT submitted FROM submit('backoff', 'a', max_attempts => 1000);
CREATE TEMP TABLE delays (attempt integer, at_least float8, at_most float8);
DO $$
DECLARE
    task record;
    started timestamptz;
BEGIN
    FOR n IN 1..100 LOOP
        SELECT * INTO STRICT task FROM take('backoff', '1 hour');
        started := clock_timestamp();
        PERFORM release('backoff', 'a', task.fence);
        INSERT INTO delays
        SELECT attempt, extract(epoch FROM run_at - clock_timestamp()), extract(epoch FROM run_at - started)
        FROM pending WHERE scope = 'backoff';
        CALL pg_temp.pass('backoff', '10 minutes');
    END LOOP;
END $$;
SELECT count(*), bool_and(at_most >= longest / 2 AND at_least <= longest) AS within_bounds,
    stddev(at_most) FILTER (WHERE attempt > 20) > 30 AS jittered
FROM delays, least(2 ^ (attempt - 1), 600) AS longest;
