-- make_key.  Its output is stored data: no value in this file may ever change.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT make_key(7, date '2026-07-01'), make_key('refund', 7), make_key('a'), make_key('a', 'b');

-- Different lists give different keys.
SELECT make_key('a:b', 'c'), make_key('a', 'b:c'), make_key('a\', 'b'), make_key('a\:b');
SELECT make_key(''), make_key('', ''), make_key(':'), make_key('é', '日本');
WITH part (p) AS (SELECT unnest(ARRAY['', 'a', ':', '\', '\:', ':\', '::', '\\', 'a:', 'a\'])),
     list (parts) AS (SELECT ARRAY[p] FROM part
                      UNION ALL SELECT ARRAY[a.p, b.p] FROM part a, part b
                      UNION ALL SELECT ARRAY[a.p, b.p, c.p] FROM part a, part b, part c)
SELECT count(*), count(DISTINCT make_key(VARIADIC parts)) FROM list;

-- A part is its text, whatever its type and however it is passed.
CREATE DOMAIN pg_temp.flag AS boolean;
SELECT make_key(7, 8), make_key('7', '8'), make_key(7::bigint, '8'), make_key(7::numeric, '8'::varchar),
       make_key(VARIADIC ARRAY[7, 8]), make_key(VARIADIC ARRAY['7', '8']),
       make_key('7'::varchar, '8'::varchar), make_key('7'::text, '8');
SELECT make_key(true, false::pg_temp.flag), make_key(VARIADIC ARRAY[true, false]), make_key('true', 'false');
SELECT make_key('a'::char(3), '1'), make_key('a'::char(3), 1), make_key('a'::name, 1), make_key('a ', 1);
SELECT make_key(1.50), make_key('1.50'), make_key(ARRAY[7, 8]), make_key(ARRAY['7', '8']);
PREPARE untyped AS SELECT make_key($1, $2);
EXECUTE untyped(7, 'a:b');

SELECT make_key(NULL); :code
SELECT make_key('a', NULL); :code
SELECT make_key(1, NULL::integer); :code
SELECT make_key(VARIADIC ARRAY[1, NULL]); :code
SELECT make_key(VARIADIC NULL::text[]); :code
SELECT make_key(VARIADIC NULL::integer[]); :code
SELECT make_key(VARIADIC '{}'::text[]); :code

-- No setting changes it.
CREATE TABLE regress_keys_named ();
CREATE TEMP TABLE facts AS SELECT
    date '2026-07-01' AS d, timestamp '2026-07-01 09:14:02.5' AS ts,
    timestamptz '2026-07-01 09:14:02+08' AS tz, timetz '09:14+08' AS t,
    interval '1 year -2 days 03:00' AS i, 0.1::float8 + 0.2::float8 AS f8, 1.2345678::float4 AS f4,
    '\x00ff41'::bytea AS b, 1234.5::numeric::money AS m, 'regress_keys_named'::regclass AS r,
    uuid 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11' AS u, jsonb '{"b":1,"a":2}' AS j;
CREATE TEMP VIEW made AS SELECT unnest(ARRAY[
    make_key(d, ts), make_key(tz, t), make_key(i), make_key(f8, f4), make_key(b, m, r), make_key(u, j),
    make_key(ARRAY[d], daterange(d, d + 1), ROW(d, f8, r), point(f8, 1)),
    make_key(VARIADIC ARRAY[tz])]) FROM facts;
CREATE TEMP TABLE before AS TABLE made;
TABLE before;

SET DateStyle = 'German, DMY';
SET TimeZone = 'Asia/Shanghai';
SET IntervalStyle = iso_8601;
SET extra_float_digits = -3;
SET bytea_output = escape;
SET quote_all_identifiers = on;
SET search_path = idempotency;
TABLE made EXCEPT TABLE before;

-- And it changes no setting, even when it fails.
BEGIN;
SELECT make_key(d), d, tz FROM facts;
SAVEPOINT s;
SELECT make_key(d, NULL) FROM facts; :code
ROLLBACK TO s;
SELECT d, tz, r FROM facts;
COMMIT;

-- It works in a parallel query.
CREATE TABLE public.regress_keys_days AS SELECT date '2026-07-01' + i AS d FROM generate_series(0, 999) i;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT min(make_key(d)) FROM public.regress_keys_days;

DROP TABLE public.regress_keys_named, public.regress_keys_days;
