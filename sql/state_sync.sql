-- sync is put from a query.  Its counts are inserted, updated, unchanged, stale and deleted.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_sync;
SET search_path = state_sync, idempotency;

SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';
CREATE TABLE items (id int PRIMARY KEY, name varchar(5) DEFAULT 'none', price numeric(6, 2), version int, created date);
CREATE VIEW stock AS TABLE items ORDER BY id;

-- Columns go by name, and are converted as by assignment.  A repeat neither writes nor locks.
\set source 'SELECT i * 1.255 AS price, i::bigint AS id FROM generate_series(1, $1::int) i;'
SELECT * FROM sync('items', :'source', '[3]');
CREATE TABLE before AS SELECT ctid AS place, xmin AS made, xmax AS locked FROM items;
SELECT * FROM sync('items', :'source', '[3]');
SELECT count(*) FROM items JOIN before ON items.ctid = place AND items.xmin = made AND items.xmax = locked;
SELECT * FROM sync('items', $$SELECT 1 AS id, NULL AS price UNION SELECT 4, '7'$$);
SELECT * FROM sync('items', 'TABLE items');
SELECT * FROM sync('items', 'SELECT 1 AS id WHERE false');
TABLE stock;

-- Text is read by the column's type.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN percent AS int NOT NULL CHECK (VALUE <= 100);
CREATE TABLE kinds (id int PRIMARY KEY, mood mood, doc jsonb, list int[], share percent DEFAULT 0, at timestamptz,
    days interval day, cash money);
SELECT * FROM sync('kinds', $$SELECT ' 1 ' AS id, 'glad'::char(9) AS mood, '{"a": 1}'::varchar AS doc, '{1,2}' AS list,
    '7' AS share, '2026-07-01 12:00+02' AS at, '3' AS days, '$1,200.50' AS cash$$);
TABLE kinds;

-- An error names the row, the column and the cause.
SELECT sync('kinds', $$SELECT '2' AS id, '101' AS share$$); :code
SELECT sync('kinds', $$SELECT '2' AS id, NULL AS share$$); :code
SELECT sync('kinds', $$SELECT '1700000101' AS at, '2' AS id$$); :code
SELECT sync('kinds', $$SELECT '2' AS id, ' ' AS cash$$); :code
SELECT sync('items', $$SELECT 2 AS id, 'too long' AS name$$); :code
SELECT sync('items', $$SELECT 2 AS id, 1e9 AS price$$); :code
SELECT sync('items', $$SELECT unnest('{1,x}'::text[]) AS id$$); :code
SELECT sync('items', $$SELECT unnest('{1,NULL}'::text[]) AS id$$); :code
SELECT sync('items', $$SELECT 1 AS id, true AS price$$); :code
SELECT sync('items', $$SELECT 1 AS id, 1 AS "Price"$$); :code
SELECT sync('items', $$SELECT 1 AS id, 2 AS id$$); :code
SELECT sync('items', $$SELECT 1 AS price WHERE false$$); :code

-- Rows with one key need a version, unless they are the same.
SELECT * FROM sync('items', $$SELECT 5 AS id, 'a' AS name FROM generate_series(1, 3)$$);
SELECT * FROM sync('items', $$SELECT 5 AS id, unnest('{a,a,b}'::text[]) AS name$$, on_tie => 'overwrite'); :code
PREPARE versions(text[], int[], text) AS SELECT * FROM sync('items',
    'SELECT 6 AS id, * FROM unnest($1::text[], $2::int[]) AS v (name, version)', jsonb_build_array($1, $2),
    version => '{version}', on_tie => $3);
EXECUTE versions('{a,c,b}', '{1,2,1}', 'error');
EXECUTE versions('{a,b}', '{1,1}', 'error');
EXECUTE versions('{d}', '{2}', 'error'); :code
EXECUTE versions('{d,e}', '{3,3}', 'error'); :code
EXECUTE versions('{d}', '{NULL}', 'error'); :code
EXECUTE versions('{d,e}', '{3,3}', 'keep');
SELECT name FROM items WHERE id = 6;
EXECUTE versions('{f,g}', '{3,3}', 'overwrite');
SELECT name FROM items WHERE id = 6;

-- insert_only columns come from the version that would have created the row, however many follow.
SET work_mem = '64kB';
\set history 'SELECT 7 AS id, i AS version, date $$2026-01-01$$ + i AS created FROM generate_series($1::int, $2, -1) i'
SELECT * FROM sync('items', :'history', '[2000, 1]', version => '{version}', insert_only => '{created}');
SELECT * FROM sync('items', :'history', '[2001, 9]', version => '{version}', insert_only => '{created}');
SELECT * FROM sync('items', $$SELECT 7 AS id, 2001 AS version, current_date AS created$$, version => '{version}', insert_only => '{created}');
SELECT * FROM items WHERE id = 7;
SELECT * FROM sync('items', :'history', '[2, 1]', version => '{version}', insert_only => '{version}'); :code

-- Deletions.  The source and the condition share the params.
CREATE TABLE sales (id int UNIQUE, day int, n int);
INSERT INTO sales SELECT CASE WHEN i % 4 < 3 THEN i END, i % 3, 0 FROM generate_series(1, 3000) i;
CREATE VIEW days AS SELECT day, count(*), count(id) AS ids, sum(n) FROM sales GROUP BY 1 ORDER BY 1;
TABLE days;
PREPARE backfill(bigint, boolean) AS SELECT * FROM sync('sales',
    'SELECT id, day, $2::int AS n FROM sales WHERE day = 1 AND id < 100 UNION SELECT 5000, 1, 0', '[1, 1]', '{id}',
    delete_within => 'sales.day = $1 -- one day', max_deleted => $1, dry_run => $2);
BEGIN READ ONLY;
EXECUTE backfill(NULL, true);
EXECUTE backfill(NULL, false); :code
ROLLBACK;
EXECUTE backfill(974, true); :code
EXECUTE backfill(974, false); :code
TABLE days;
EXECUTE backfill(975, false);
EXECUTE backfill(0, false);
TABLE days;

-- The condition sees the table as it was, like that of one DELETE.
SELECT * FROM sync('sales', 'SELECT 1 AS id', key_columns => '{id}', delete_within => 'day = (SELECT day FROM sales WHERE id = 2)');
SELECT * FROM sync('sales', 'SELECT 1 AS id WHERE false', key_columns => '{id}', delete_within => 'true');
RESET work_mem;

-- A domain's check may do what a parallel plan forbids.
CREATE FUNCTION is_zone(name text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN PERFORM now() AT TIME ZONE name; RETURN true; EXCEPTION WHEN OTHERS THEN RETURN false; END $$;
CREATE DOMAIN zone AS text CHECK (is_zone(VALUE));
CREATE TABLE zones (id int PRIMARY KEY, zone zone);
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SELECT * FROM sync('zones', $$SELECT id, 'UTC' AS zone FROM items WHERE name <> 'x'$$);
COMMIT;

-- Bad arguments.
SELECT pg_temp.try(format('SELECT sync(%L, %L)', 'items', source)) FROM unnest(ARRAY[
    NULL, '', 'items', 'SELECT 1 AS id; SELECT 2 AS id', 'DELETE FROM items RETURNING id', 'SELECT 1 AS id INTO copy',
    'WITH d AS (DELETE FROM items RETURNING id) TABLE d', 'SELECT $1 AS id']) source;
SELECT pg_temp.try(format('SELECT sync(%L, %L, delete_within => %L)', 'items', 'SELECT 1 AS id', condition)) FROM unnest(ARRAY[
    '', 'id', 'true) OR (true', 'true; DROP TABLE items', 'true, true', 'true /*', 'WHERE true', 'count(*) > 0', 'id = $1']) condition;
SELECT sync('items', 'SELECT 1 AS id', '[1]'); :code
SELECT sync('items', 'SELECT 1 AS id', max_deleted => -1); :code
SELECT sync('items', 'SELECT 1 AS id', insert_only => '{nope}'); :code
SELECT count(*) FROM items;

SET client_min_messages = warning;
DROP SCHEMA state_sync CASCADE;
