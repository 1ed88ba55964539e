-- Stored rows replay exactly, under any settings, or else raise ID010.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_values;
SET search_path = keyed_values, idempotency;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (span interval, ratio float8);
CREATE DOMAIN moment AS timestamptz NOT NULL;
CREATE TABLE odd (
    a bigint, b numeric, c numeric(6, 3), d float8, e float4, f timestamptz, g timestamp, h date, i interval,
    j timetz, k bytea, l text, m char(4), n json, o jsonb, p text[], q pair[], r mood, s moment, t money,
    u regclass, v tstzrange, w bit(3), x point, y uuid, z "char");
INSERT INTO odd VALUES
    (-9223372036854775808, 1e-30, 1.5, 0.1::float8 + 0.2, '-0', '1890-03-04 05:06:07.000008+00', '0044-03-15 BC',
     '2026-02-03', '-1 day +02:03:04.000005', '01:02+05:45', '\x005c27', E'é "\\\n', 'a', '{"a":  1, "a": 2}',
     'null', '[0:2]={NULL,"NULL",""}', ARRAY[('-1 year -2 days +3 hours', 1 / 3::float8)::pair], 'glad',
     '2026-11-01 08:30+00', 12.34, 'odd', '[2026-02-03,)', '101', '(0.1,1e-300)', gen_random_uuid(), 'x'),
    (NULL, 'NaN', NULL, '-Infinity', 'NaN', 'infinity', '-infinity', NULL, '-1 day -2 hours', NULL, '',
     (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 5000) AS n), '', '""', '1.10', '{}', NULL, NULL,
     now(), -0.01, 'pg_class', 'empty', NULL, NULL, NULL, '');

-- record_send shows every bit. The statement also returns its row as one value, and a NULL of a NOT NULL domain.
CREATE FUNCTION bits(key text) RETURNS SETOF bytea LANGUAGE plpgsql AS $$
DECLARE
    returned record;
BEGIN
    FOR returned IN UPDATE keyed_values.odd SET a = a WHERE idempotency.keyed('values', key)
                    RETURNING *, odd, (SELECT s WHERE false) AS absent LOOP
        RETURN NEXT record_send(returned);
    END LOOP;
END $$;
CREATE FUNCTION odd_bits(key text) RETURNS SETOF bytea LANGUAGE sql
SET TimeZone = 'Asia/Kathmandu' SET DateStyle = 'SQL, DMY' SET IntervalStyle = sql_standard
SET extra_float_digits = -5 SET bytea_output = escape SET array_nulls = off SET search_path = pg_catalog
AS 'SELECT keyed_values.bits(key)';
SELECT count(*), bool_and(first = repeat) FROM ROWS FROM (bits('usual'), odd_bits('usual')) AS r (first, repeat);
SELECT count(*), bool_and(first = repeat) FROM ROWS FROM (odd_bits('odd'), bits('odd')) AS r (first, repeat);
SELECT count(DISTINCT result) FROM keys WHERE scope = 'values';
SELECT (result #> '{rows, 0}') - 26 - 24 FROM lookup('values', 'odd');

-- Without the rarer types, fewer settings are changed.
BEGIN;
SET LOCAL array_nulls = off; SET LOCAL IntervalStyle = sql_standard; SET LOCAL extra_float_digits = -5;
UPDATE odd SET a = a WHERE keyed('values', 'common') AND a < 0 RETURNING p, i, d; \g
COMMIT;
UPDATE odd SET a = a WHERE keyed('values', 'common') AND a < 0 RETURNING p, i, d;

-- The client gets them in its own formats, and so does the statement while it runs.
BEGIN;
SET LOCAL DateStyle = German; SET LOCAL TimeZone = 'Asia/Kathmandu';
UPDATE odd SET a = a WHERE keyed('values', 'formats') AND a < 0 RETURNING s, h::text, u; \g
COMMIT;

-- Columns are matched by name, and those of one name in order.
CREATE TABLE t (id int, price numeric, label text, feeling mood);
INSERT INTO t VALUES (1, 2.50, 'three', 'sad') RETURNING *, 4 AS id, 5, 6, keyed('values', 'names', '1');
INSERT INTO t DEFAULT VALUES RETURNING 0, label, id, 0, id, keyed('values', 'names', '1') AS renamed;
UPDATE t SET id = 0 WHERE keyed('values', 'names', '1');
\echo :ROW_COUNT
INSERT INTO t DEFAULT VALUES RETURNING id, id, id, keyed('values', 'names', '1'); :code
DELETE FROM t WHERE keyed('values', 'no columns', '1');
DELETE FROM t RETURNING keyed('values', 'no columns', '1');
DELETE FROM t WHERE keyed('values', 'no columns', '1') RETURNING id; :code

-- The table changes between a statement and its repeat.
\set statement 'INSERT INTO t (id, price, label, feeling) VALUES (1, 2.50, $$333$$, $$sad$$) RETURNING *, keyed($$values$$, $$changes$$)'
:statement;
TRUNCATE t;
BEGIN;
ALTER TABLE t ALTER id TYPE bigint, ALTER label TYPE int USING 0, DROP price, ADD price numeric(5, 3);
:statement;
ROLLBACK;
BEGIN;
ALTER TABLE t ADD added int;
:statement; :code
ROLLBACK;
BEGIN;
ALTER TABLE t ALTER price TYPE int;
:statement; :code
ROLLBACK;
BEGIN;
ALTER TABLE t ALTER price TYPE numeric(5, 0);
:statement; :code
ROLLBACK;
BEGIN;
CREATE DOMAIN dear AS numeric CHECK (VALUE > 100);
ALTER TABLE t ALTER price TYPE dear;
:statement; :code
ROLLBACK;
SELECT count(*) FROM t;

-- Some types read more than they can hold.
CREATE TABLE loose (amount numeric, at timestamp);
\set statement 'INSERT INTO loose SELECT 5.00, $$2026-01-02$$ RETURNING *, keyed($$values$$, $$fits$$)'
\set other 'INSERT INTO loose SELECT 12345678.91, $$2026-01-02 04:30$$ RETURNING *, keyed($$values$$, $$too fine$$)'
SET datestyle = ISO;
:statement;
:other;
ALTER TABLE loose ALTER at TYPE date;
:other; :code
ALTER TABLE loose ALTER amount TYPE real;
:other; :code
:statement;

-- On PostgreSQL 14 this value prints as a byte that is no character, and must not be stored so.
SELECT pg_temp.try($$INSERT INTO loose DEFAULT VALUES RETURNING (-61)::"char", keyed('values', 'byte')$$)
    ~ '^(\\303|22021 invalid byte sequence.*)$';

-- A result that someone has edited.
CREATE FUNCTION replay_of(edited jsonb) RETURNS text LANGUAGE sql AS $$
    UPDATE keys SET result = edited WHERE scope = 'values' AND key = 'names';
    SELECT pg_temp.try($q$DELETE FROM t WHERE keyed('values', 'names', '1') RETURNING id$q$) $$;
SELECT edited, replay_of(edited::jsonb)
FROM (VALUES (NULL), ('1'), ('[]'), ('{}'), ('{"row_count": "1"}'), ('{"row_count": -1}'),
             ('{"row_count": 1, "columns": 1}'), ('{"row_count": 1, "columns": [1, "id"]}'),
             ('{"row_count": 2, "columns": ["id"], "rows": [["1"]]}'),
             ('{"row_count": 1, "columns": ["id"], "rows": ["1"]}'),
             ('{"row_count": 1, "columns": ["id"], "rows": [[]]}'),
             ('{"row_count": 1, "columns": ["id"], "rows": [[1]]}'),
             ('{"row_count": 1, "columns": ["id"], "rows": [["7"]]}')) AS cases (edited);

-- Many rows come back in their order.
CREATE FUNCTION many() RETURNS SETOF text LANGUAGE sql AS $$
    UPDATE t SET label = random() WHERE keyed('values', 'many') RETURNING label $$;
INSERT INTO t (id) SELECT generate_series(1, 20000);
SELECT count(*), bool_and(first = repeat) FROM ROWS FROM (many(), many()) AS r (first, repeat);

SET client_min_messages = warning;
DROP SCHEMA keyed_values CASCADE;
