-- Checkpoints.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT fence, steps FROM lease('steps', 'a', '1 hour') \gset
SELECT :'steps' AS steps;
SELECT checkpoint('steps', 'a', :fence, 'a', '{"id": 7}'), checkpoint('steps', 'a', :fence, 'b', '[1]');
SELECT checkpoint('steps', 'a', :fence, 'a', '{"id": 8}') AS first_wins;

-- The next attempt finds them by name, after a lapse and after a release.
CALL pg_temp.pass('steps', '2 hours');
SELECT fence, steps FROM lease('steps', 'a', '1 hour') \gset
SELECT :'steps' AS steps;
SELECT checkpoint('steps', 'a', :fence, 'b', '0'), checkpoint('steps', 'a', :fence, 'a', '0');
SELECT release('steps', 'a', :fence);
SELECT fence, steps FROM lease('steps', 'a', '1 hour') \gset
SELECT :'steps' AS steps;

-- An empty-looking value is a value.
SELECT value, checkpoint('steps', 'a', :fence, 'v' || n, value) AS first,
    checkpoint('steps', 'a', :fence, 'v' || n, '"later"') AS again
FROM unnest('{NULL, "null", 0, false, "\"\"", "{}", "[]"}'::jsonb[]) WITH ORDINALITY AS v(value, n);

BEGIN;
SELECT checkpoint('steps', 'a', :fence, 'undone', '1');
ROLLBACK;
SELECT checkpoint('steps', 'a', :fence, 'undone', '2');

-- Toasted steps outlive later writes, and together they have a size limit.
SELECT to_jsonb(string_agg(md5(n::text), '')) AS large FROM generate_series(1, 2000) AS n \gset
SELECT checkpoint('steps', 'a', :fence, '名 "x"', :'large') = :'large' AS stored;
SET idempotency.max_result_size = '100kB';
SELECT checkpoint('steps', 'a', :fence, 'second', :'large'); :code
RESET idempotency.max_result_size;
SELECT release('steps', 'a', :fence);
VACUUM _work;
SELECT steps -> '名 "x"' = :'large' AS kept, steps ? 'second' AS refused FROM lease('steps', 'a', '1 hour');

-- They never reach a later run.
SELECT forget('steps', 'a');
SELECT steps FROM lease('steps', 'a', '1 hour');
SELECT checkpoint('steps', 'a', pg_temp.fence('steps', 'a'), 'a', '1');
DELETE FROM keys WHERE scope = 'steps';
SELECT steps, attempt FROM lease('steps', 'a', '1 hour');

-- A key has at most 1,000 steps.  Those stay, and can be asked for again.
SELECT fence FROM lease('steps', 'many', '1 hour') \gset
UPDATE _work SET steps = (SELECT jsonb_object_agg(n, n) FROM generate_series(1, 999) AS n)
WHERE scope = 'steps' AND key = 'many';
SELECT checkpoint('steps', 'many', :fence, '1000', '1000');
SELECT checkpoint('steps', 'many', :fence, '1001', '1001'); :code
SELECT checkpoint('steps', 'many', :fence, '7', '0');
