-- The members "min" and "max" of an event.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_min_max;
SET search_path = state_min_max, idempotency;
SET datestyle = ISO;
SET timezone = UTC;

CREATE TABLE days (id int PRIMARY KEY, n int, low int DEFAULT -100, high int DEFAULT 100, spot point, doc jsonb);
CREATE FUNCTION apply(target regclass, changes jsonb) RETURNS SETOF jsonb LANGUAGE sql
AS $$SELECT add_batch(target, changes) WHERE once('extremes', gen_random_uuid()::text)$$;

-- A new row starts from the given value, not the default.  A stored NULL is ignored.
INSERT INTO days VALUES (2, NULL, NULL, NULL), (3, 0, 4, 6);
SELECT apply('days', jsonb_agg(jsonb_build_object('match', jsonb_build_object('id', id), 'deltas', '{"n": 1}'::jsonb,
                               'min', jsonb_build_object('low', v), 'max', jsonb_build_object('high', v::text))))
FROM generate_series(1, 3) AS id, unnest('{5, 10, 9}'::int[]) AS v;
SELECT apply('days', '[{"match": {"id": 1}, "min": {"low": -1}, "deltas": {}, "max": null},
                       {"match": {"id": "1"}, "max": {"high": 7}}]');

-- A row that an earlier event creates has its defaults, wherever the batches are cut.
\set creates '[{"match": {"id": 10}, "deltas": {"n": 1}}]'
\set follows '[{"match": {"id": "10"}, "min": {"low": -200}, "max": {"high": 5, "doc": 5}}]'
SELECT apply('days', :'creates'::jsonb || :'follows');
DELETE FROM days WHERE id = 10;
SELECT apply('days', :'creates') UNION ALL SELECT apply('days', :'follows');

-- The same columns under other operations get other statements.
SELECT apply('days', '[{"match": {"id": 1}, "deltas": {"high": 7}}]');
SELECT apply('days', '[{"match": {"id": 1}, "max": {"high": 7}}]');
SELECT apply('days', '[{"match": {"id": 1}, "min": {"high": 7}}]');

-- Any type with an order, compared as SQL's min and max do, within a batch and across batches.
CREATE TYPE size AS ENUM ('small', 'medium', 'large');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN code AS varchar(3) COLLATE "POSIX" CHECK (VALUE <> 'bad');
CREATE FUNCTION extremes(type text, given jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    changes jsonb := jsonb_agg(jsonb_build_object('match', '{"id": 1}'::jsonb, 'min', jsonb_build_object('low', v),
                                                  'max', jsonb_build_object('high', v)))
                     FROM jsonb_array_elements(given) AS v;
    together jsonb;
    singly jsonb;
BEGIN
    EXECUTE format('CREATE TABLE typed (id int PRIMARY KEY, low %1$s, high %1$s)', type);
    together := apply('typed', changes) LIMIT 1;
    TRUNCATE typed;
    FOR i IN 0 .. jsonb_array_length(changes) - 1 LOOP
        singly := apply('typed', jsonb_build_array(changes -> i));
    END LOOP;
    DROP TABLE typed;
    RETURN concat_ws(' ', together -> 'low', together -> 'high', together::text = singly::text);
END $$;
SELECT type, extremes(type, given::jsonb) FROM (VALUES
    ('numeric', '[2, 1.0, 10, 1.00]'), ('numeric(4, 1)', '[2.26, 2.31, -1]'), ('real', '[0.1, "-Infinity", 1e30]'),
    ('text', '["b", "a", "ab", 10]'), ('char(3)', '["ab", "b", "abc"]'), ('code COLLATE "C"', '["b", "c", "B"]'),
    ('size', '["medium", "large", "small"]'), ('boolean', '[true, false]'), ('interval', '["25 hours", "1 day", "1 mon"]'),
    ('timestamptz', '["2026-07-01T12:00+02", "2026-07-01T11:00Z", "2026-07-01T09:00Z"]'),
    ('pg_lsn', '["0/10", "1/0", "0/9"]'), ('int[]', '[[1, 2], [1], [2]]'), ('bit(2)', '["01", "10", "00"]'),
    ('pair', '[{"a": 1, "b": "x"}, {"a": 1}, {"a": 0}]')) AS cases (type, given);
SELECT pg_temp.try($$SELECT extremes('code', '["a", "bad"]')$$);

SELECT pg_temp.try(format($$SELECT apply('days', %L)$$, changes)) FROM unnest(ARRAY[
    '[{"match": {"id": 1}, "max": {"spot": "(1,1)"}}]', '[{"match": {"id": 1}, "max": {"high": null}}]',
    '[{"match": {"id": 1}, "max": {"doc": null}}]', '[{"match": {"id": 1}, "max": {"high": "x"}}]',
    '[{"match": {"id": 1}, "max": {"peak": 1}}]', '[{"match": {"id": 1}, "min": {"id": 1}}]',
    '[{"match": {"id": 1}, "max": {}}]', '[{"match": {"id": 1}, "min": null}]',
    '[{"match": {"id": 1}, "deltas": {"n": 1}, "max": 5}]',
    '[{"match": {"id": 1}, "min": {"low": 1}, "max": {"low": 1}}]',
    '[{"match": {"id": 1}, "max": {"n": 1}}, {"match": {"id": 2}, "deltas": {"n": 1}}]',
    '[{"match": {"id": 1}, "deltas": {"high": {"max": 1}}}]']) AS changes;

-- The caller needs no right to the schema of a column's type or collation.
CREATE SCHEMA state_min_max_hidden;
CREATE COLLATION state_min_max_hidden.bytes FROM "C";
CREATE TABLE hidden (id int PRIMARY KEY, word text COLLATE state_min_max_hidden.bytes, size size);
ALTER TYPE size SET SCHEMA state_min_max_hidden;
CREATE DOMAIN a_size AS state_min_max_hidden.size;
ALTER TABLE hidden ALTER size TYPE a_size;
INSERT INTO hidden VALUES (1, 'a', 'small');
CREATE ROLE regress_min_max;
GRANT USAGE ON SCHEMA state_min_max TO regress_min_max;
GRANT ALL ON hidden TO regress_min_max;
SELECT grant_scope('regress_min_max', 'extremes');
SET ROLE regress_min_max;
SELECT apply('hidden', '[{"match": {"id": 1}, "max": {"word": "b", "size": "large"}}]');
RESET ROLE;
SELECT revoke_access('regress_min_max');
DROP OWNED BY regress_min_max;
DROP ROLE regress_min_max;

-- A trigger may skip an update that changes nothing, and no other.
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE UPDATE ON days FOR EACH ROW EXECUTE FUNCTION skip();
SELECT apply('days', '[{"match": {"id": 3}, "deltas": {"n": 0}, "min": {"low": 4}, "max": {"high": 1}}]');
SELECT apply('days', '[{"match": {"id": 3}, "min": {"low": 3}}]'); :code
DROP TRIGGER skip ON days;

-- They are part of a key's request, and unused members are not.
SELECT * FROM increment_batch('extremes', 'days', '[
    {"key": "a", "match": {"id": 4}, "deltas": {"n": 1}, "max": {"high": 1}},
    {"key": "b", "match": {"id": 4}, "deltas": {"n": 2}, "max": {}},
    {"key": "c", "match": {"id": 4}, "min": {"low": 1}}]');
SELECT key, applied, mismatch FROM increment_batch('extremes', 'days', on_mismatch => 'skip', events => '[
    {"key": "a", "match": {"id": 4}, "deltas": {"n": 1}, "max": {"high": 1.0}},
    {"key": "a", "match": {"id": 4}, "deltas": {"n": 1}, "max": {"high": 2}},
    {"key": "a", "match": {"id": 4}, "deltas": {"n": 1}, "min": {"high": 1}},
    {"key": "a", "match": {"id": 4}, "deltas": {"n": 1}},
    {"key": "c", "match": {"id": 4}, "deltas": {"low": 1}}]');
SELECT applied FROM increment('extremes', 'b', 'days', '{"id": 4}', '{"n": 2}');

-- A report of growth knows a row by its matching columns alone.
SELECT key, deltas FROM increments WHERE scope = 'extremes' ORDER BY key;
SELECT * FROM top_growth('days', 'n');

-- A kept request has them too.
SELECT configure('extremes', keep_request => true);
SELECT applied FROM increment_batch('extremes', 'days', '[{"key": "d", "match": {"id": 4}, "max": {"high": 1}}]');
SELECT inspect('extremes', 'd') -> 'request';
SELECT pg_temp.try($$SELECT increment_batch('extremes', 'days', '[{"key": "d", "match": {"id": 4}, "max": {"high": 2}}]')$$);

SELECT configure('extremes'), forget_scope('extremes') > 0;
SET client_min_messages = warning;
DROP SCHEMA state_min_max, state_min_max_hidden CASCADE;
