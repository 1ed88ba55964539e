-- keep_request, and inspect.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE FUNCTION pg_temp.shown(scope text, key text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(name || CASE WHEN name LIKE '%_at' THEN '=' || pg_temp.hours((value #>> '{}')::timestamptz)
                                   WHEN name = 'held_by' THEN '=' || (value::integer = pg_backend_pid())
                                   WHEN name IN ('digest', 'run_id') THEN '' ELSE '=' || value::text END, ' ' ORDER BY name)
    FROM jsonb_each(inspect(scope, key)) AS e(name, value);
$$;
CREATE FUNCTION pg_temp.differs(stored jsonb, given jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT forget('kept', 'k'), once('kept', 'k', stored);
    SELECT split_part(pg_temp.try(format($q$SELECT once('kept', 'k', %L)$q$, given)), 'TIME.', 2);
$$;
SELECT configure('kept', keep_request => true);

-- ID001 names the paths, and no value.
SELECT stored, given, pg_temp.differs(stored::jsonb, given::jsonb) FROM (VALUES
    ('{"cents": 5, "currency": "eur"}', '{"currency": "usd", "cents": 5.0}'),
    ('{"a": {"b": [1, {"c": 2}]}, "gone": null}', '{"a": {"b": [1, {"c": 3}, 4]}, "new": {"x": 1}}'),
    ('{"odd \"name": 1, "1st": 1, "": 1}', '{}'),
    ('{"a": [1]}', '{"a": 1}'), ('{"a": []}', '{"a": {}}'), ('1', '2'), ('[1]', '1'),
    ('[]', '[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]')) AS v(stored, given);
SELECT pg_temp.try($$SELECT lookup('kept', 'k', '[0]')$$);

-- Calls that make their own request keep that one.
CREATE TEMP TABLE totals (id integer PRIMARY KEY, n integer);
PREPARE pay(text, integer) AS UPDATE totals SET n = n + $2 WHERE keyed('kept', $1);
SELECT FROM execute('kept', 'execute', 'SELECT $1::integer', '[1]'),
     increment('kept', 'increment', 'totals', '{"id": 1}', '{"n": 1}'),
     increment_batch('kept', 'totals', '[{"key": "event", "match": {"id": 1}, "deltas": {"n": 1}}]');
EXECUTE pay('keyed', 5);
SELECT key, inspect('kept', key) -> 'request' FROM unnest('{execute,increment,event,keyed}'::text[]) AS key;
SELECT pg_temp.try(call) FROM (VALUES
    ($$SELECT execute('kept', 'execute', 'SELECT $1::integer', '[2]')$$),
    ($$SELECT increment('kept', 'event', 'totals', '{"id": 2}', '{"n": 1}')$$),
    ($$EXECUTE pay('keyed', 6)$$)) AS c(call);

-- Without the policy nothing is kept, and a task's request is not compared.
SELECT once('unkept', 'k', '{"a": 1}'), submitted FROM submit('unkept', 'task', '{"a": 1}');
SELECT pg_temp.try($$SELECT submit('unkept', 'task', '{"a": 2}')$$), pg_temp.shown('unkept', 'k');

-- A request that is kept counts against the limit on stored values, before any work is done.
SET idempotency.max_result_size = '1kB';
SELECT claim('kept', 'large', to_jsonb(repeat('x', 2000))); :code
SELECT once('kept', 'large', to_jsonb(repeat('x', 2000))); :code
SELECT once('unkept', 'large', to_jsonb(repeat('x', 2000)));
RESET idempotency.max_result_size;

-- A claim, from start to end.
SELECT inspect('kept', 'claim');
BEGIN;
SELECT claimed, pg_temp.shown('kept', 'claim') FROM claim('kept', 'claim', '{"cents": 5}');
SELECT complete('kept', 'claim', '"paid"'), pg_temp.shown('kept', 'claim');
COMMIT;

-- A lease shows its request while it is open, and keeps its steps.
SELECT fence FROM lease('kept', 'lease', '1 hour', '{"payee": 7}', holder => 'host-1') \gset
SELECT checkpoint('kept', 'lease', :fence, 'charge', '"ch_1"');
SELECT state, holder, request FROM pending WHERE scope = 'kept';
SELECT pg_temp.try($$SELECT lease('kept', 'lease', '1 hour', '{"payee": 8}')$$);
SELECT release('kept', 'lease', :fence, error => '"timeout"');
CALL pg_temp.pass('kept', '2 hours');
SELECT pg_temp.shown('kept', 'lease');
SELECT fence FROM lease('kept', 'lease', '1 hour') \gset
SELECT fail('kept', 'lease', '{"stopped": "by the bank"}', :fence), pg_temp.shown('kept', 'lease');

SELECT fence FROM lease('unkept', 'lease', '1 hour', '{"payee": 7}') \gset
SELECT checkpoint('unkept', 'lease', :fence, 'charge'), (SELECT request FROM pending WHERE (scope, key) = ('unkept', 'lease'));
SELECT complete('unkept', 'lease', '1', :fence), pg_temp.shown('unkept', 'lease');

-- Tasks, and why each one failed.
SELECT submit('kept', 'completed', '1'), submit('kept', 'failed', '2'), submit('kept', 'max_attempts', '3', max_attempts => 1) \gset
SELECT checkpoint(scope, key, fence, 'step', request) FROM take('kept', '1 hour', 3);
CALL pg_temp.finish('kept', 'completed');
SELECT fail('kept', 'failed', '{"stopped": "deadline"}', pg_temp.fence('kept', 'failed'));
SELECT submit('kept', 'deadline', '4', deadline => '1 hour'), submit('kept', 'cancelled', '5'), cancel('kept', 'cancelled') \gset
SELECT fail('kept', 'refused') FROM claim('kept', 'refused', '6');
CALL pg_temp.pass('kept', '2 hours');
CREATE TEMP VIEW failed AS
SELECT key, request, queue, run_id IS NOT NULL AS has_run, attempt, steps, reason FROM failures WHERE scope = 'kept' ORDER BY 1;
TABLE failed;
SELECT key, pg_temp.shown('kept', key) FROM unnest('{completed,failed,max_attempts}'::text[]) AS key;

-- take writes the stops down, and that changes nothing.
CREATE TEMP TABLE earlier AS SELECT *, inspect('kept', key) FROM failed;
SELECT pg_temp.taken('kept');
SELECT *, inspect('kept', key) FROM failed EXCEPT TABLE earlier;

BEGIN READ ONLY;
SELECT pg_temp.shown('kept', 'claim');
SELECT count(*) AS write_locks FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock';
COMMIT;
SELECT configure('kept'), forget_scope('kept'), forget_scope('unkept');
