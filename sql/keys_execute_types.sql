-- How JSON params become SQL values, and SQL values become JSON.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SET DateStyle = ISO;
SET TimeZone = 'UTC';
SET IntervalStyle = postgres;
SET lc_monetary = 'C';
CREATE SCHEMA regress_keys_types;
SET search_path = regress_keys_types, idempotency;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS integer NOT NULL CHECK (VALUE > 0);
CREATE DOMAIN price AS numeric(5, 2);
CREATE DOMAIN code AS varchar(3);
CREATE DOMAIN codes AS varchar(3)[] CHECK (cardinality(VALUE) < 3);
CREATE DOMAIN document AS jsonb;
CREATE TYPE item AS (id positive, gone integer, "Name" varchar(3), tags text[]);
ALTER TYPE item DROP ATTRIBUTE gone;

-- The bound value as a literal, or the error.
CREATE FUNCTION bound(type text, value text) RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.try(format($q$SELECT result #>> '{rows,0,v}' FROM execute('execute types', 'k', %L, %L)$q$,
                              format('SELECT quote_nullable($1::%s) AS v', type), jsonb_build_array(value::jsonb)))
$$;

SELECT type, value, bound(type, value) FROM (VALUES
    ('integer', '7'), ('integer', '7.0'), ('integer', '7e2'), ('integer', '"7"'), ('integer', 'null'),
    ('integer', '7.5'), ('integer', '"7.5"'), ('integer', '2147483648'), ('integer', 'true'),
    ('integer', '[7]'), ('smallint', '-32768'), ('smallint', '0.5'), ('smallint', '32768'),
    ('bigint', '9007199254740993'), ('bigint', '1.0000000000000000001'), ('bigint', '1e19'),
    ('numeric', '10.50'), ('numeric', '"10.50"'), ('numeric', '"NaN"'), ('numeric', '"ten"'),
    ('float8', '0.1'), ('float8', '1e400'), ('money', '10.5'),
    ('boolean', 'false'), ('boolean', '"yes"'), ('boolean', '2'),
    ('text', '""'), ('text', '"null"'), ('text', '1.50'), ('text', 'true'), ('text', '{"a": 1}'),
    ('bytea', '"\\x00ff"'), ('date', '"2026-07-01"'), ('date', '"2026-02-30"'),
    ('timestamptz', '"2026-07-01T09:00:00+02:00"'), ('interval', '"PT90M"'),
    ('uuid', '"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"'), ('int4range', '"[1,5]"'),
    ('mood', '"glad"'), ('mood', '"mad"'),
    ('jsonb', '"7"'), ('jsonb', '7'), ('jsonb', '[7]'), ('jsonb', 'null'), ('jsonb', '{"a": null}'),
    ('json', '"a"'), ('json', '{"a": [1]}'), ('document', '"a"'),
    ('positive', '1'), ('positive', '0'), ('positive', 'null'), ('positive', '1.5'),
    ('price', '1.5'), ('price', '"1.5"'), ('price', '1000'), ('code', '"abc"'), ('code', '"abcd"'),
    ('integer[]', '[]'), ('integer[]', '[[]]'), ('integer[]', '[1, null, "3"]'), ('integer[]', '"{1,2}"'),
    ('integer[]', '[[1, 2], [3, 4]]'), ('integer[]', '[[1, 2], [3]]'), ('integer[]', '[[1], 2]'),
    ('integer[]', '[1, [2]]'), ('integer[]', '[[], [1]]'), ('integer[]', '[[[[[[1]]]]]]'),
    ('integer[]', '[[[[[[[1]]]]]]]'), ('integer[]', '{}'), ('integer[]', '1'), ('integer[]', '[1.5]'),
    ('text[]', '["a,b", "NULL", null, ""]'), ('jsonb[]', '[[1, 2], "a", {}]'), ('mood[]', '["sad"]'),
    ('positive[]', '[1, 2]'), ('positive[]', '[1, null]'),
    ('codes', '["a", "b"]'), ('codes', '["abcd"]'), ('codes', '["a", "b", "c"]'),
    ('codes[]', '[["a"], ["b", "c"]]'),
    ('item', '{"id": 1, "Name": "a b", "tags": ["x"]}'), ('item', '{"id": 1}'), ('item', '"(1,a,)"'),
    ('item', '{}'), ('item', '{"id": 1, "name": "a"}'), ('item', '{"id": 1, "Name": "abcd"}'),
    ('item', '[1]'), ('item[]', '[{"id": 1}, null]')) cases (type, value);

SELECT bound('int2vector', '[1, 2]');

-- A type can change between two calls.
ALTER TYPE item ADD ATTRIBUTE extra mood;
ALTER DOMAIN positive ADD CHECK (VALUE < 10);
SELECT bound('item', '{"id": 1, "extra": "sad"}'), bound('positive', '10');

-- A param takes the type of its column, and is not cut or rounded to fit an integer.
CREATE TABLE goods (id integer, code varchar(3), cost numeric(5, 2));
\set insert 'INSERT INTO goods VALUES ($1, $2, $3) RETURNING *'
SELECT result FROM execute('execute types', 'fits', :'insert', '["1", 42, "10.5"]');
SELECT result FROM execute('execute types', 'fraction', :'insert', '[1.5, "a", 1]'); :code
SELECT result FROM execute('execute types', 'long', :'insert', '[1, "abcd", 1]'); :code

-- Rows come back as to_jsonb gives them.
CREATE TABLE sample AS SELECT
    true AS bool, 1::int2 AS int2, -2 AS int4, 9007199254740993 AS int8, 1.50 AS numeric,
    'NaN'::numeric AS nan, '-Infinity'::numeric AS infinity, 0.1::float8 AS float8,
    'a"b' AS text, 'a'::char(3) AS bpchar, NULL::integer AS nothing, '\x00'::bytea AS bytea,
    timestamptz '2026-07-01 09:00+02' AS timestamptz, 'glad'::mood AS mood, 1::positive AS domain,
    '{{1,2},{3,NULL}}'::integer[] AS array, '(1,a,{x},)'::item AS item, '{"b": 1, "a": []}'::json AS json,
    '"s"'::jsonb AS scalar, 'null'::jsonb AS json_null, '[]'::jsonb AS empty,
    (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i) AS toasted,
    (SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 1000) i) AS toasted_json;
SELECT result -> 'rows' = (SELECT jsonb_agg(sample) FROM sample),
       (result #> '{rows,0}') - 'toasted' - 'toasted_json'
FROM execute('execute types', 'sample', 'TABLE sample');
SELECT result FROM execute('execute types', 'record', $$SELECT ROW(1, 'a') AS r, 'b' AS u, pg_sleep(0) AS v$$);

SET client_min_messages = warning;
DROP SCHEMA regress_keys_types CASCADE;
