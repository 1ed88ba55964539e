-- No function's running state is used again after an error, a cancel or a nested call.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_after_errors;
SET search_path = state_after_errors, idempotency;

-- An SQL function that fails in the middle of a scan leaves its executor half-run.
CREATE TABLE limits (most int);
INSERT INTO limits VALUES (100), (200);
CREATE FUNCTION allowed(value text) RETURNS boolean LANGUAGE sql AS $$
    SELECT bool_and(CASE value WHEN 'cancel' THEN pg_cancel_backend(pg_backend_pid()) AND pg_sleep(10) IS NULL
                               ELSE value::int < most END) FROM limits $$;
CREATE DOMAIN code AS text CHECK (allowed(VALUE));
CREATE TYPE boxed AS (code code);
CREATE TABLE t (id int PRIMARY KEY, code code, codes code[], box boxed);

\set ON_ERROR_ROLLBACK on
BEGIN;
\set insert '''INSERT INTO t (id, code) VALUES ($1, $2)'''
SELECT executed FROM execute('after errors', 'a', :insert, '[1, "1"]');
SELECT executed FROM execute('after errors', 'b', :insert, '[2, "x"]'); :code
SELECT executed FROM execute('after errors', 'b', :insert, '[2, "2"]');
SELECT executed FROM execute('after errors', 'c', :insert, '[3, "cancel"]'); :code
SELECT executed FROM execute('after errors', 'c', :insert, '[3, "3"]');

SELECT updated FROM put('t', '{"id": 1, "code": "4", "codes": ["4"], "box": {"code": "4"}}');
SELECT updated FROM put('t', '{"id": 1, "code": "x"}'); :code
SELECT updated FROM put('t', '{"id": 1, "codes": ["x"]}'); :code
SELECT updated FROM put('t', '{"id": 1, "box": {"code": "cancel"}}'); :code
SELECT updated FROM put('t', '{"id": 1, "code": "5", "codes": ["5"], "box": {"code": "5"}}');

-- As text, arrays and rows go through input functions that keep the domain's checks themselves.
SELECT updated FROM put('t', '{"id": 2, "codes": "{6}", "box": "(6)"}');
SELECT updated FROM put('t', '{"id": 2, "codes": "{x}"}'); :code
SELECT updated FROM put('t', '{"id": 2, "box": "(x)"}'); :code
SELECT updated FROM put('t', '{"id": 2, "codes": "{7}", "box": "(7)"}');
COMMIT;
SELECT * FROM t ORDER BY id;

-- A batch is sorted with the comparison function of its unique index.
CREATE FUNCTION by_number(a text, b text) RETURNS int LANGUAGE sql IMMUTABLE AS $$
    SELECT max(btint4cmp(a::int, b::int)) FROM state_after_errors.limits $$;
CREATE FUNCTION below(text, text) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT $1::int < $2::int';
CREATE FUNCTION same(text, text) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT $1::int = $2::int';
CREATE OPERATOR <<< (FUNCTION = below, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR === (FUNCTION = same, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR CLASS number_ops FOR TYPE text USING btree AS
    OPERATOR 1 <<<, OPERATOR 3 ===, FUNCTION 1 by_number(text, text);
CREATE TABLE numbered (id text);
CREATE UNIQUE INDEX ON numbered (id number_ops);
BEGIN;
SELECT inserted FROM put('numbered', '[{"id": "2"}, {"id": "1"}]', '{id}');
SELECT inserted FROM put('numbered', '[{"id": "x"}, {"id": "3"}]', '{id}'); :code
SELECT inserted FROM put('numbered', '[{"id": "01"}, {"id": "3"}]', '{id}');
COMMIT;
\unset ON_ERROR_ROLLBACK

-- A check that calls put on its own column, while the outer put is in the middle of that check.
CREATE DOMAIN link AS int;
CREATE TABLE chain (id link PRIMARY KEY);
CREATE FUNCTION put_smaller(n int) RETURNS boolean LANGUAGE sql AS $$
    SELECT count(CASE WHEN n > 1 THEN put('chain', jsonb_build_object('id', n - 1)) END) >= 0
    FROM limits WHERE most = 100 $$;
ALTER DOMAIN link ADD CHECK (put_smaller(VALUE));
SELECT inserted FROM put('chain', '{"id": 4}');
SELECT string_agg(id::text, ' ' ORDER BY id) FROM chain;

SET client_min_messages = warning;
DROP SCHEMA state_after_errors CASCADE;
