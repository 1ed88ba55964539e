-- No attempt is made after the provider may have forgotten its key, and no checkpoint vanishes.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE FUNCTION pg_temp.states(scope text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(key || ' ' || l.state || CASE WHEN p.state <> l.state THEN ' BUT pending has ' || p.state ELSE '' END,
                      ', ' ORDER BY key)
    FROM keys LEFT JOIN pending AS p USING (scope, key), lookup(scope, key) AS l WHERE scope = $1;
$$;
SELECT configure('rf', ttl => '1 hour', retry_for => '20 hours');

-- It counts from the first grant, and the lease outlives its ttl.
SELECT checkpoint('rf', 'a', fence, 'charged', '"ch_1"') FROM lease('rf', 'a', '1 minute');
CALL pg_temp.pass('rf', '15 hours');
CALL purge() \gset
SELECT state, expires_at FROM lookup('rf', 'a');
SELECT attempt, steps FROM lease('rf', 'a', '1 minute');
CALL pg_temp.pass('rf', '6 hours');
SELECT lease('rf', 'a', '1 minute'); :code
CALL pg_temp.pass('rf', '10 years');
CALL purge() \gset
SELECT key, state, steps FROM pending WHERE scope = 'rf';

-- A plain release leaves it unknown.  Saying that it was not done starts the time again.
SELECT release('rf', 'a', pg_temp.fence('rf', 'a')), pg_temp.states('rf');
SELECT release('rf', 'a', fence, outcome_unknown => false), pg_temp.states('rf') FROM take_key('rf', 'a', '1 hour', true);
CALL pg_temp.pass('rf', '19 hours');
SELECT attempt FROM lease('rf', 'a', '5 hours');

-- A live holder goes on.  It can't speak for the attempts before its own, though.
CALL pg_temp.pass('rf', '2 hours');
SELECT pg_temp.states('rf');
SELECT release('rf', 'a', pg_temp.fence('rf', 'a'), outcome_unknown => false), pg_temp.states('rf');
SELECT complete('rf', 'a', '1', pg_temp.fence('rf', 'a')), pg_temp.states('rf');

-- A task's time starts when it is first taken.  Once unknown, it holds its lane.
SELECT submit('rf/t', 'first', lane => 'l'), submit('rf/t', 'second', lane => 'l') \gset
CALL pg_temp.pass('rf/t', '30 hours');
SELECT release(scope, key, fence, '1 hour'), key FROM take('rf/t', '1 hour');
CALL pg_temp.pass('rf/t', '21 hours');
SELECT pg_temp.states('rf/t'), pg_temp.taken('rf/t'), pg_temp.states('rf/t'), cancel('rf/t', 'first');
SELECT fail(scope, key, NULL, fence) FROM take_key('rf/t', 'first', '1 hour', true);
SELECT pg_temp.taken('rf/t');
CALL pg_temp.finish('rf/t', 'second');

-- retry starts the time again.
SELECT retry('rf/t', 'first'), pg_temp.states('rf/t');
CALL pg_temp.pass('rf/t', '19 hours');
SELECT pg_temp.taken('rf/t');
CALL pg_temp.pass('rf/t', '2 hours');
SELECT pg_temp.states('rf/t');

-- Whichever comes first decides between a stop condition and the doubt.
SELECT submit('rf/s', 'early deadline', deadline => '19 hours', ttl => '1 year'),
       submit('rf/s', 'late deadline', deadline => '21 hours'), submit('rf/s', 'last attempt', max_attempts => 1) \gset
SELECT count(*) FROM take('rf/s', '1 hour', 2);
SELECT count(*) FROM take('rf/s', '21 hours');
CALL pg_temp.pass('rf/s', '22 hours');
SELECT pg_temp.states('rf/s'), pg_temp.taken('rf/s'), pg_temp.states('rf/s');

-- A renewal cannot pass the deadline, but nor does it stop a task that is unknown.
SELECT FROM submit('rf/r', 'k', deadline => '1 hour');
SELECT fence FROM take('rf/r', '30 hours') \gset
CALL pg_temp.pass('rf/r', '21 hours');
SELECT release('rf/r', 'k', :fence), pg_temp.states('rf/r');
SELECT (renew('rf/r', 'k', :fence, '1 hour')).preempted, pg_temp.states('rf/r');

-- Forever only keeps unfinished keys from expiring.
SELECT configure('rf', ttl => '1 hour', retry_for => '1000 years');
SELECT claimed FROM lease('rf/f', 'a', '1 hour');
CALL pg_temp.pass('rf/f', '100 years');
SELECT pg_temp.states('rf/f');

SELECT configure('rf'), forget_scope('rf');
