-- One task for each key.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT submitted, state, result, run_id AS run FROM submit('submit', 'a', '{"n": 1}') \gset
SELECT :'submitted' AS submitted, :'state' AS state;
SELECT submitted, state, run_id = :'run' AS same_run FROM submit('submit', 'a', '{"n": 1.0}', 99);
SELECT pg_temp.try($$SELECT submitted FROM submit('submit', 'a', '{"n": 2}')$$);
SELECT scope, key, request, priority, run_id = :'run' AS same_run, attempt, steps
FROM take('submit', '1 hour', 10);
SELECT submitted, state FROM submit('submit', 'a');
CALL pg_temp.finish('submit', 'a');
SELECT submitted, state, result, run_id = :'run' AS same_run FROM submit('submit', 'a');
SELECT pg_temp.taken('submit');

-- After its ttl the key is new again.
CALL pg_temp.pass('submit', '8 days');
SELECT submitted, state, run_id = :'run' AS same_run FROM submit('submit', 'a', '{"n": 2}');
SELECT forget('submit', 'a'), pg_temp.taken('submit');

-- Submitted, taken and finished in one transaction, at any isolation level.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT submitted FROM submit('submit', 'b');
SAVEPOINT s;
SELECT submitted FROM submit('submit', 'undone');
SELECT pg_temp.taken('submit');
ROLLBACK TO s;
SELECT key, attempt, complete(scope, key, '1', fence) FROM take('submit', '1 hour', 10);
COMMIT;
SELECT key, state FROM lookup_batch('submit', '{b,undone}');

-- Scopes share a queue.
SELECT submitted FROM unnest('{submit-1,submit-2}'::text[]) AS s, submit(s, 'k', queue => 'submit');
SELECT pg_temp.taken('submit-1');
SELECT scope, key FROM take('submit', '1 hour', 10);

-- A task scheduled beyond its ttl survives a purge.
SELECT state FROM submit('submit', 'far', run_at => now() + '30 days', ttl => '1 hour', queue => 'far');
CALL pg_temp.pass('submit', '29 days');
CALL purge() \gset
SELECT state, expires_at, pg_temp.taken('far') FROM lookup('submit', 'far');
CALL pg_temp.pass('submit', '2 days');
SELECT pg_temp.taken('far');

-- The longest names and a toasted request.
SELECT to_jsonb(string_agg(md5(n::text), '')) AS large FROM generate_series(1, 2000) AS n \gset
SELECT substr(:'large', 2, 255) AS queue, substr(:'large', 2, 1023) AS name \gset
SELECT submitted FROM generate_series(1, 2) AS n,
    submit(:'queue', :'name' || n, :'large', lane => :'name' || 'x', deadline => '1 day');
SELECT right(key, 1), request = :'large' AS whole, complete(scope, key, '1', fence) FROM take(:'queue', '1 hour', 9);
SELECT right(key, 1), request = :'large' AS whole, complete(scope, key, '1', fence) FROM take(:'queue', '1 hour', 9);
