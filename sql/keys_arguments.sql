-- Bad arguments get the promised SQLSTATE, and leave the key usable.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

CREATE FUNCTION pg_temp.outcome(call text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(pg_temp.described(state, message, detail), 'ok')
           || CASE hint WHEN '' THEN ' without a hint' ELSE '' END
    FROM pg_temp.caught('SELECT * FROM ' || call) $$;

-- For each call: NULL, empty, longest, too long, too long in bytes only, and 4 kB.
CREATE TEMP TABLE calls (call text);
INSERT INTO calls VALUES
    ('claim(%L, %L)'), ('complete(%L, %L)'), ('fail(%L, %L)'), ('release(%L, %L)'),
    ('once(%L, %L)'), ('once_batch(%L, ARRAY[%L::text])'), ($$execute(%L, %L, 'SELECT')$$),
    ('lookup(%L, %L)'), ('lookup_batch(%L, ARRAY[%L::text])'), ('redeem(%L, %L)'),
    ('forget(%L, %L)'), ('issue_token(%L)');
CREATE FUNCTION pg_temp.names(longest integer) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY[NULL, '', repeat('x', longest), repeat('x', longest + 1),
                 repeat(U&'\00E9', longest / 2 + 1), repeat('x', 4096)] $$;
SELECT call, octet_length(scope), pg_temp.outcome(format(call, scope, 'k'))
FROM calls, unnest(pg_temp.names(255)) WITH ORDINALITY names (scope, n) ORDER BY call, n;
SELECT call, octet_length(key), pg_temp.outcome(format(call, 'arguments', key))
FROM calls, unnest(pg_temp.names(1024)) WITH ORDINALITY names (key, n)
WHERE call NOT LIKE 'issue_token%' ORDER BY call, n;

-- The longest scope and key fit the index even when they do not compress.
CREATE TEMP TABLE noise AS SELECT string_agg(md5(i::text), '') AS s FROM generate_series(1, 40) i;
SELECT once(left(s, 255), right(s, 1024)), once(left(s, 255), right(s, 1024)) FROM noise;
SELECT once(repeat('s', 255), repeat('k', 1024)), once(repeat('s', 255), repeat('k', 1024));

-- ttl: negative, zero, zero in sum, NULL and huge.  Then the same for wait.
CREATE TEMP TABLE timed (call text);
INSERT INTO timed VALUES
    ($$claim('arguments', 'k', %s)$$), ($$once('arguments', 'k', %s)$$),
    ($$once_batch('arguments', '{k}', %s)$$), ($$once_batch('arguments', '{}', %s)$$),
    ($$execute('arguments', 'k', 'SELECT', %s)$$),
    ($$redeem('arguments', issue_token('arguments'), %s)$$);
SELECT name, call, span, pg_temp.outcome(format(call, format('%s => %L', name, span)))
FROM unnest('{ttl,wait}'::text[]) name, timed,
     unnest('{-1s,0,1 day -24 hours,NULL,178000000 years}'::text[]) WITH ORDINALITY spans (span, n)
ORDER BY name, call, n;

SELECT call, pg_temp.outcome(call) FROM (VALUES
    ($$issue_token('arguments', '0')$$),
    ($$issue_token('arguments', '-1s')$$),
    ($$issue_token('arguments', NULL)$$),
    ($$once_batch('arguments', NULL)$$),
    ($$lookup_batch('arguments', NULL)$$),
    ($$execute('arguments', 'k', NULL)$$),
    ($$execute('arguments', 'k', 'SELECT', NULL, NULL, NULL, NULL, NULL)$$),
    ($$claim('arguments', 'k', NULL, NULL, NULL)$$),
    ($$lookup('arguments', 'k', NULL)$$)) calls (call);

-- A bad argument is refused on a replay as well.
SELECT once('arguments', 'done');
SELECT once('arguments', 'done', ttl => '0'); :code

-- The size limit covers result and body, and the claim survives it.
SET idempotency.max_result_size = '1kB';
BEGIN;
SELECT claimed FROM claim('arguments', 'k');
\set ON_ERROR_ROLLBACK on
SELECT complete('arguments', 'k', to_jsonb(repeat('x', 2000))); :code
SELECT fail('arguments', 'k', to_jsonb(repeat('x', 2000))); :code
SELECT complete('arguments', 'k', body => repeat('x', 2000)::bytea); :code
SELECT complete('arguments', 'k', to_jsonb(repeat('x', 600)), body => repeat('x', 600)::bytea) IS NULL; :code
SELECT release('arguments', 'k', retry_in => '-1s'); :code
SELECT complete('arguments', 'k', NULL, NULL, repeat('x', 1024)::bytea);
\set ON_ERROR_ROLLBACK off
COMMIT;
-- A lower limit does not stop a replay.
SET idempotency.max_result_size = 1;
SELECT claimed, length(body) FROM claim('arguments', 'k');
RESET idempotency.max_result_size;
SHOW idempotency.max_result_size;

-- A compressed value counts at its full size.
CREATE TEMP TABLE squeezed AS SELECT repeat('x', 17 * 1024 * 1024)::bytea AS body;
BEGIN;
SELECT claimed FROM claim('arguments', 'squeezed');
SELECT complete('arguments', 'squeezed', body => body) FROM squeezed; :code
ROLLBACK;

SELECT key FROM keys WHERE scope = 'arguments' ORDER BY key;

-- No function answers NULL by being strict, and none that writes can run in a worker.
SELECT proname FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND proisstrict
    AND proname !~ '^_';
SELECT proname, provolatile, proparallel FROM pg_proc
WHERE pronamespace = 'idempotency'::regnamespace
    AND proname IN ('claim', 'complete', 'fail', 'release', 'execute', 'once', 'once_batch',
                    'issue_token', 'redeem', 'forget')
ORDER BY proname;
