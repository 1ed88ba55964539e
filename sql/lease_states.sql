-- Every cell of the state table: what each call does with a key in each state.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

CREATE TABLE public.lease_totals (id integer PRIMARY KEY, total integer);
CREATE TEMP TABLE cases (n serial, name text, key text);
INSERT INTO cases (name, key) SELECT name, name FROM unnest(ARRAY['missing', 'expired',
    'expired lease', 'completed', 'failed', 'stopped task', 'running', 'running task', 'queued',
    'lapsed', 'released', 'released for later', 'unknown', 'unknown task']) AS name;

SELECT count(*) FROM cases, lease('states', key, '1 hour', '1', ttl => '1 day')
WHERE key IN ('expired', 'expired lease');
CALL pg_temp.finish('states', 'expired');
CALL pg_temp.pass('states', '26 hours');

SELECT count(*) FROM cases, lease('states', key, '1 hour', '1')
WHERE key IN ('completed', 'failed', 'lapsed', 'released', 'released for later');
SELECT claimed FROM lease('states', 'unknown', '1 hour', '1', on_lapse => 'stop');
SELECT claimed FROM lease('states', 'running', '1 day', '1');
SELECT submitted FROM submit('states', 'stopped task', '1', max_attempts => 1);
SELECT submitted FROM submit('states', 'unknown task', '1', on_lapse => 'stop');
SELECT pg_temp.taken('states');
CALL pg_temp.pass('states', '2 hours');
SELECT submitted FROM submit('states', 'running task', '1');
SELECT pg_temp.taken('states');
SELECT submitted FROM submit('states', 'queued', '1');
CALL pg_temp.finish('states', 'completed');
SELECT fail('states', 'failed', '"no"', pg_temp.fence('states', 'failed')),
       release('states', 'released', pg_temp.fence('states', 'released')),
       release('states', 'released for later', pg_temp.fence('states', 'released for later'), '1 hour');
INSERT INTO cases (name, key) VALUES ('issued', issue_token('states'));

SELECT name, (SELECT state FROM lookup('states', key)),
    pg_temp.try(format($$SELECT claimed FROM claim('states', %L, '1')$$, key)) AS claim,
    pg_temp.try(format($$SELECT once('states', %L, '1')$$, key)) AS once,
    pg_temp.try(format($$SELECT count(*) FROM once_batch('states', ARRAY[%L])$$, key)) AS batch,
    pg_temp.try(format($$SELECT executed FROM execute('states', %L, 'SELECT 1', request => '1')$$,
        key)) AS execute,
    pg_temp.try(format($$SELECT claimed FROM lease('states', %L, '1 hour', '1')$$, key)) AS lease,
    pg_temp.try(format($$SELECT (submitted, state) FROM submit('states', %L, '1')$$, key)) AS submit
FROM cases ORDER BY n \gx

-- The request is checked first, in every state.
SELECT name,
    pg_temp.try(format($$SELECT claimed FROM claim('states', %L, '2')$$, key)) AS claim,
    pg_temp.try(format($$SELECT claimed FROM lease('states', %L, '1 hour', '2')$$, key)) AS lease,
    pg_temp.try(format($$SELECT submitted FROM submit('states', %L, '2')$$, key)) AS submit
FROM cases ORDER BY n \gx

-- increment's request is its own, so it meets the states on keys that have none.
UPDATE keys SET digest = NULL WHERE scope = 'states';
SELECT name,
    pg_temp.try(format($$SELECT applied FROM increment('states', %L, 'public.lease_totals',
        '{"id": 1}', '{"total": 1}')$$, key)) AS increment,
    pg_temp.try(format($$SELECT result FROM await('states', %L, '0')$$, key)) AS await,
    pg_temp.try(format($$SELECT cancel('states', %L)$$, key)) AS cancel,
    pg_temp.try(format($$SELECT retry('states', %L)$$, key)) AS retry,
    pg_temp.try(format($$SELECT forget('states', %L)$$, key)) AS forget
FROM cases ORDER BY n \gx

SELECT key, state, attempt, queue, priority FROM pending WHERE scope = 'states' ORDER BY key;
SELECT key, result, request FROM failures WHERE scope = 'states' ORDER BY key;
DROP TABLE public.lease_totals;
