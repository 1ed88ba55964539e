-- Which fence may do what.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT fence AS first, run_id AS run FROM lease('fences', 'a', '1 hour', '1', ttl => '1 day') \gset
SELECT :first BETWEEN 1 AND 2::numeric ^ 53 AS fits_a_double;
SELECT * FROM pg_temp.with_fence('fences', 'a', :first) \gx

-- A wrong or missing fence, or a fence on another key.
SELECT wrong.* FROM unnest(ARRAY[:first - 1, :first + 1, 0, -1, NULL]) AS fence,
    pg_temp.with_fence('fences', 'a', fence) AS wrong \gx
SELECT * FROM pg_temp.with_fence('fences', 'other', :first) \gx

-- A lapsed holder may go on until someone takes over.
CALL pg_temp.pass('fences', '2 hours');
SELECT * FROM pg_temp.with_fence('fences', 'a', :first) \gx
SELECT fence AS second, run_id = :'run' AS same_run, attempt FROM lease('fences', 'a', '1 hour') \gset
SELECT :second > :first AS rose, :'same_run' AS same_run, :attempt AS attempt;
SELECT * FROM pg_temp.with_fence('fences', 'a', :first) \gx

-- A released fence can only repeat its release, which does nothing.
SELECT release('fences', 'a', :second, '2 hours', '"timeout"');
SELECT * FROM pg_temp.with_fence('fences', 'a', :second) \gx
SELECT release('fences', 'a', :second, '0', '"other"', outcome_unknown => true);
SELECT state, last_error, pg_temp.hours(run_at) FROM pending WHERE scope = 'fences';
SELECT pg_temp.try($$SELECT claimed FROM lease('fences', 'a', '1 hour')$$);
CALL pg_temp.pass('fences', '2 hours');
SELECT pg_temp.try($$SELECT claimed FROM lease('fences', 'a', '1 hour', '2')$$);
SELECT fence AS third FROM lease('fences', 'a', '1 hour', '1', ttl => '1 day') \gset
SELECT * FROM pg_temp.with_fence('fences', 'a', :second) \gx

-- The finishing fence gets the stored result again, and changes nothing.
SELECT checkpoint('fences', 'a', :third, 'old', '1');
SELECT complete('fences', 'a', '"first"', :third, '\x00ff');
SELECT * FROM pg_temp.with_fence('fences', 'a', :third) \gx
SELECT * FROM pg_temp.with_fence('fences', 'a', :second) \gx
SELECT claimed, result, body, failed, fence, run_id = :'run' AS same_run
FROM lease('fences', 'a', '1 hour');
SELECT state, pg_temp.hours(expires_at) FROM lookup('fences', 'a');

-- After expiry and a purge, the key starts a new run.
CALL pg_temp.pass('fences', '25 hours');
SELECT * FROM pg_temp.with_fence('fences', 'a', :third) \gx
CALL purge() \gset
SELECT count(*) FROM keys WHERE scope = 'fences';
SELECT fence > :third AS rose, run_id = :'run' AS same_run, attempt, steps
FROM lease('fences', 'a', '1 hour', '2');
SELECT old.* FROM unnest(ARRAY[:first, :third]) AS fence, pg_temp.with_fence('fences', 'a', fence) AS old \gx

-- Fences rise even if the clock has gone back.
UPDATE _work SET fence = 8000000000000000 WHERE scope = 'fences';
CALL pg_temp.pass('fences', '2 hours');
SELECT fence FROM lease('fences', 'a', '1 hour');

-- A failure replays as one.
SELECT fail('fences', 'a', '{"declined": true}', 8000000000000001);
SELECT claimed, result, failed FROM lease('fences', 'a', '1 hour');

SELECT renew('fences', 'a', 1, '1 hour'); :code
