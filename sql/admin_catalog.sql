-- Calls follow the catalog as it is now, not as it was when the session first saw it.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA admin_catalog;
SET search_path = admin_catalog, idempotency;

-- An older catalog declares fewer arguments, or fewer columns.
SELECT once('catalog', 'load');
CREATE FUNCTION old_once(scope text, key text) RETURNS boolean LANGUAGE c AS '$libdir/idempotency', 'idempotency_once';
CREATE FUNCTION old_lookup(scope text, key text, OUT state text, OUT result jsonb)
LANGUAGE c AS '$libdir/idempotency', 'idempotency_lookup';
SELECT old_once('catalog', 'a'), old_once('catalog', 'a');
SELECT * FROM old_lookup('catalog', 'a');
SELECT state, expires_at > now() + '6 days' FROM lookup('catalog', 'a');
SELECT * FROM old_lookup('catalog', 'b');

-- Every function, declared without any of its optional arguments.
DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT *, pg_get_function_result(oid) AS result FROM pg_proc
             WHERE pronamespace = 'idempotency'::regnamespace AND pronargdefaults > 0 AND probin IS NOT NULL
    LOOP
        EXECUTE format('CREATE %s %I(%s) %s LANGUAGE c AS %L, %L',
            CASE f.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, 'short_' || f.proname,
            (SELECT string_agg(format('%s %I %s', CASE WHEN mode IN ('o', 'b') THEN 'OUT' END,
                                      name, type::regtype), ', ' ORDER BY place)
             FROM unnest(coalesce(f.proallargtypes, f.proargtypes), f.proargmodes, f.proargnames)
                  WITH ORDINALITY AS a(type, mode, name, place)
             WHERE mode IN ('o', 'b') OR place <= f.pronargs - f.pronargdefaults),
            'RETURNS ' || f.result, f.probin, f.prosrc);
    END LOOP;
END $$;
CREATE TABLE t (id int PRIMARY KEY, n int);
BEGIN;
SELECT claimed, short_complete('catalog', 'b') FROM short_claim('catalog', 'b');
SELECT claimed, short_fail('catalog', 'c') FROM short_claim('catalog', 'c');
SELECT short_release('catalog', token) FROM short_issue_token('catalog') AS token, short_redeem('catalog', token);
SELECT short_once('catalog', 'd'), short_once_batch('catalog', '{e}'), state FROM short_lookup('catalog', 'c');
SELECT * FROM short_execute('catalog', 'f', 'SELECT 1 AS one');
SELECT * FROM short_increment('catalog', 'g', 't', '{"id": 1}', '{"n": 1}');
SELECT * FROM short_increment_batch('catalog', 't', '[{"key": "h", "match": {"id": 1}, "deltas": {"n": 1}}]');
SELECT short_add('t', '{"id": 1}', '{"n": 1}');
SELECT * FROM short_top_growth('t', 'n');
SELECT short_put('t', '{"id": 2}'), short_get_or_create('t', '{"id": 2}'), short_verify('t', '{"id": 2}');
SELECT short_converge('t', '{"n": 3}', '[]'), short_rehearse('SELECT 1');
SELECT short_checkpoint('catalog', 'i', fence, 'step') FROM short_lease('catalog', 'i', '1 hour');
SELECT submitted FROM short_submit('catalog', 'j');
SELECT short_report(scope, key, fence, '1') FROM short_take('catalog', '1 hour');
SELECT * FROM short_await('catalog', 'b', '0');
ROLLBACK;

-- A newer catalog than the library.
CREATE FUNCTION newer(target regclass, match jsonb, OUT created boolean, OUT state jsonb, OUT more text)
LANGUAGE c AS '$libdir/idempotency', 'idempotency_get_or_create';
SELECT * FROM newer('t', '{"id": 1}'); :code

-- A cached statement finds objects that were made anew, and follows the parser's settings.
CREATE SEQUENCE keys;
CREATE FUNCTION run(statement text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT result #> '{rows, 0, x}' FROM execute('catalog', 'run ' || nextval('keys'), statement) $$;
CREATE TEXT SEARCH CONFIGURATION words (COPY = english);
SELECT run($$SELECT to_tsvector('words', 'running') AS x$$);
DROP TEXT SEARCH CONFIGURATION words;
CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
SELECT run($$SELECT to_tsvector('words', 'running') AS x$$);

CREATE COLLATION sorting FROM "C";
SELECT run($$SELECT pg_collation_for('a' COLLATE sorting) AS x$$);
DROP COLLATION sorting;
CREATE COLLATION sorting FROM "POSIX";
SELECT run($$SELECT pg_collation_for('a' COLLATE sorting) AS x$$);

CREATE TYPE mood AS ENUM ('glad');
CREATE FUNCTION shout(mood) RETURNS text LANGUAGE sql AS $$ SELECT 'GLAD' $$;
SELECT run($$SELECT 'glad'::mood::text AS x$$);
CREATE CAST (mood AS text) WITH FUNCTION shout(mood);
SELECT run($$SELECT 'glad'::mood::text AS x$$);

SELECT run($$SELECT '{NULL}'::text[] AS x$$), run('SELECT 1 = NULL AS x');
SET array_nulls = off;
SELECT run($$SELECT '{NULL}'::text[] AS x$$), run('SELECT 1 = NULL AS x');
SET transform_null_equals = on;
SELECT run('SELECT 1 = NULL AS x');
SELECT run('SELECT (1 / 3::float8)::text AS x');
SET extra_float_digits = -12;
SELECT run('SELECT (1 / 3::float8)::text AS x');
RESET extra_float_digits;
RESET array_nulls;
RESET transform_null_equals;

-- One of our indexes is rebuilt under another name, and then renamed.
SELECT submitted FROM submit('catalog', 'task');
SELECT replace(pg_get_indexdef('_work_by_time'::regclass), '_work_by_time', 'rebuilt') AS rebuild \gset
:rebuild;
DROP INDEX _work_by_time;
SELECT key FROM take('catalog', '1 hour'); :code
CREATE INDEX _work_by_time ON _work (attempt);
SELECT key FROM take('catalog', '1 hour'); :code
DROP INDEX _work_by_time;
SELECT key FROM take('catalog', '1 hour'); :code
ALTER INDEX rebuilt RENAME TO _work_by_time;
SELECT key FROM take('catalog', '1 hour');
SELECT forget('catalog', 'task');

-- Another schema takes the extension's name, with a table that knows none of the keys.
BEGIN;
ALTER SCHEMA idempotency RENAME TO moved;
CREATE SCHEMA idempotency;
CREATE TABLE idempotency.keys (LIKE moved.keys INCLUDING ALL);
SELECT moved.once('catalog', 'a'); :code
ROLLBACK;

-- The setting takes whatever the argument takes: 'infinity' is an interval from PostgreSQL 17 on.
SELECT CASE WHEN current_setting('server_version_num')::int >= 170000 THEN 'infinity' ELSE '1000 years' END AS forever \gset
SET idempotency.ttl = :'forever';
SELECT once('catalog', 'forever');
SELECT state, expires_at FROM lookup('catalog', 'forever');
SET idempotency.ttl = '-infinity'; :code
RESET idempotency.ttl;

SET client_min_messages = warning;
DROP SCHEMA admin_catalog CASCADE;
