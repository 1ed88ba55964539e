-- Preemption.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

CREATE FUNCTION pg_temp.told() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(key, ' ' ORDER BY key), '-')
    FROM (SELECT * FROM pending WHERE scope = 'preempt' AND state = 'running' OFFSET 0) AS p,
        renew(scope, key, fence, '1 day') WHERE preempted;
$$;
SELECT count(*) FROM submit('preempt', 'p59', priority => 59, max_attempts => 1, lane => 'busy');
SELECT count(*) FROM submit('preempt', 'p60', priority => 60);
SELECT pg_temp.taken('preempt');

-- None of these is urgent, in this queue, and able to run.
SELECT count(*) FROM submit('preempt', 'p89', priority => 89);
SELECT count(*) FROM submit('preempt', 'elsewhere', priority => 90, queue => 'preempt-2');
SELECT count(*) FROM submit('preempt', 'behind', priority => 90, lane => 'busy');
SELECT count(*) FROM submit('preempt', 'late', priority => 90, run_at => now() - interval '2 hours', deadline => '1 hour');
SELECT count(*) FROM submit('preempt', 'later', priority => 90, run_at => now() + '1 hour');
SELECT pg_temp.told();

CALL pg_temp.pass('preempt', '2 hours');
SELECT pg_temp.told();

-- Giving way costs no attempt, even the last, and no backoff.
SELECT release('preempt', 'p59', pg_temp.fence('preempt', 'p59'));
SELECT key, attempt FROM take('preempt', '1 day', 9);
SELECT pg_temp.told();

-- An urgent task counts once the task before it has stopped, with no take in between.
SELECT count(*) FROM submit('preempt', 'head', priority => 0, deadline => '1 hour', lane => 'stalled');
SELECT count(*) FROM submit('preempt', 'urgent', priority => 90, lane => 'stalled');
SELECT pg_temp.told();
CALL pg_temp.pass('preempt', '2 hours');
SELECT pg_temp.told();

-- Once it is taken, a release costs its attempt again.
SELECT pg_temp.taken('preempt'), pg_temp.told();
SELECT release('preempt', 'p59', pg_temp.fence('preempt', 'p59'));
SELECT state, result FROM lookup('preempt', 'p59');
