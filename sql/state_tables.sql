-- Targets as people really define them.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_tables;
SET search_path = state_tables, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

-- Every kind of column, through the statements for one row and for many.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE place AS (x int, label text);
CREATE DOMAIN feeling AS mood;
CREATE DOMAIN code AS varchar(5) CHECK (VALUE = upper(VALUE));
CREATE TABLE kinds (gone int, code code, feeling feeling, list int[], spot place, doc jsonb, raw json,
    price numeric(8, 2), at timestamptz, flag bool, pad char(4), bytes bytea, corner point, essay text,
    doubled numeric GENERATED ALWAYS AS (price * 2) STORED, n int, PRIMARY KEY (code, feeling, list, spot));
ALTER TABLE kinds DROP COLUMN gone;
CREATE FUNCTION samples(count int, price text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object('code', 'C' || i, 'price', price, 'essay', repeat(md5(i::text), 20000)) ||
        '{"feeling": "glad", "list": [1, 2], "spot": {"x": 1}, "doc": {"a": [null]}, "raw": [1, "b"],
          "at": "2026-07-01T12:00+02:00", "flag": true, "pad": "ab", "bytes": "\\x00ff", "corner": "(1,2)"}')
    FROM generate_series(1, count) i
$$;
SELECT * FROM put('kinds', samples(1, '1.5'));
SELECT * FROM put('kinds', samples(1, '1.50'));
SELECT * FROM put('kinds', samples(1, '2'));
SELECT * FROM put('kinds', samples(20, '2'));
SELECT * FROM put('kinds', samples(20, '2'));
SELECT * FROM put('kinds', samples(20, '3'));
SELECT verify('kinds', samples(20, '3'), within => '{"feeling": "glad"}');
SELECT * FROM converge('kinds', '{"feeling": "glad"}', samples(2, '3'));
SELECT state - 'essay' FROM get_or_create('kinds', '{"code": "C1"}');
SELECT * FROM increment('tables', 'k', 'kinds', '{"code": "C1", "feeling": "glad", "list": [1, 2], "spot": "(1,)"}', '{"n": 1}');
SELECT put('kinds', samples(2, '3') || '{"code": "low"}'); :code
SELECT put('kinds', samples(1, '3')->0 || '{"doubled": 7}'); :code

-- Names and values stay names and values.
CREATE TABLE "Счёт; DROP ""x""" ("ключ'; --" text PRIMARY KEY, "Select" int, "数" int, place int, t int, c1 int);
\set odd '"Счёт; DROP ""x"""'
SELECT * FROM increment('tables', 'odd', :'odd', $${"ключ'; --": "'); DROP TABLE kinds; --"}$$, '{"Select": 1, "数": 2}');
SELECT * FROM put(:'odd', $$[{"ключ'; --": "$1", "place": 1, "t": 2, "c1": 3}, {"ключ'; --": "\\", "place": 1, "t": 2, "c1": 3}]$$);
SELECT * FROM converge(:'odd', '{"place": 1}', $$[{"ключ'; --": "$1", "t": 4}]$$);
SELECT * FROM :odd ORDER BY 1;
SELECT target FROM increments WHERE scope = 'tables' AND key = 'odd';
CREATE TABLE given (id int PRIMARY KEY);
SELECT * FROM put('given', '[{"id": 1}, {"id": 2}]');

-- Partitions, one of them with its columns in another order.
CREATE TABLE parts (region text, id int, n int DEFAULT 5, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE east PARTITION OF parts FOR VALUES IN ('east');
CREATE TABLE west (n int, id int NOT NULL, region text NOT NULL);
ALTER TABLE parts ATTACH PARTITION west FOR VALUES IN ('west');
SELECT * FROM increment('tables', 'p1', 'parts', '{"region": "west", "id": 1}', '{"n": 1}');
SELECT * FROM increment('tables', 'p2', 'west', '{"region": "west", "id": 1}', '{"n": 1}');
SELECT * FROM put('parts', '[{"region": "east", "id": 1, "n": 1}, {"region": "west", "id": 1, "n": 2}, {"region": "west", "id": 2, "n": 3}]');
SELECT * FROM converge('parts', '{"id": 1}', '[{"region": "east", "n": 9}]');
SELECT * FROM get_or_create('parts', '{"region": "east", "id": 3}');
SELECT tableoid::regclass, * FROM parts ORDER BY 2, 3;

-- Foreign keys and identity hold as in plain SQL.
CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent int UNIQUE REFERENCES given, n int);
SELECT * FROM increment('tables', 'f1', 'child', '{"parent": 1}', '{"n": 1}');
SELECT * FROM put('child', '{"id": 1, "n": 2}');
SELECT increment('tables', 'f2', 'child', '{"parent": 9}', '{"n": 1}'); :code
SELECT converge('given', '{"id": 1}', '[]'); :code
SELECT put('child', '{"id": 7, "parent": 2}', '{parent}'); :code

-- The index says which values are one key.
CREATE TABLE numbers (k numeric PRIMARY KEY, word text COLLATE "POSIX", n int);
CREATE UNIQUE INDEX ON numbers (word COLLATE "C" text_pattern_ops DESC);
SELECT * FROM put('numbers', '[{"k": 1.0, "word": "a"}, {"k": "1.00", "word": "b"}]');
SELECT * FROM put('numbers', '{"k": 1, "word": "b"}');
SELECT * FROM increment('tables', 'n1', 'numbers', '{"word": "b"}', '{"n": 1}');
CREATE FUNCTION folded_order(text, text) RETURNS int LANGUAGE sql IMMUTABLE RETURN bttextcmp(lower($1), lower($2));
CREATE FUNCTION folded_less(text, text) RETURNS bool LANGUAGE sql IMMUTABLE RETURN lower($1) < lower($2);
CREATE FUNCTION folded_equal(text, text) RETURNS bool LANGUAGE sql IMMUTABLE RETURN lower($1) = lower($2);
CREATE OPERATOR <~ (FUNCTION = folded_less, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR =~ (FUNCTION = folded_equal, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR CLASS folded FOR TYPE text USING btree AS OPERATOR 1 <~, OPERATOR 3 =~, FUNCTION 1 folded_order(text, text);
CREATE TABLE logins (name text, n int);
CREATE UNIQUE INDEX ON logins (name folded);
SELECT * FROM put('logins', '[{"name": "ann"}, {"name": "Ann"}]', '{name}');
SELECT * FROM increment('tables', 'l1', 'logins', '{"name": "ANN"}', '{"n": 1}');
SELECT * FROM put('logins', '{"name": "aNN"}', '{name}');
TABLE logins;

-- A unique index does not cover a table's heirs.
CREATE TABLE elder (id int PRIMARY KEY, n int);
CREATE TABLE heir () INHERITS (elder);
INSERT INTO elder VALUES (1, 0);
INSERT INTO heir VALUES (1, 0), (2, 0);
SELECT * FROM increment('tables', 'h1', 'elder', '{"id": 2}', '{"n": 1}');
SELECT increment('tables', 'h2', 'elder', '{"id": 1}', '{"n": 1}'); :code
SELECT put('elder', '{"id": 1, "n": 1}'); :code

-- Nothing on the search path stands in for an operator or a table.
CREATE FUNCTION trap(int, int) RETURNS bool LANGUAGE sql RETURN 1 / ($1 - $1) = 0;
CREATE FUNCTION trap(int, bigint) RETURNS int LANGUAGE sql RETURN 1 / ($1 - $1);
CREATE OPERATOR = (FUNCTION = trap, LEFTARG = int, RIGHTARG = int);
CREATE OPERATOR + (FUNCTION = trap, LEFTARG = int, RIGHTARG = bigint);
CREATE TEMP TABLE child (parent int UNIQUE, n int);
CREATE TEMP TABLE increments ();
SET search_path = pg_temp, state_tables, pg_catalog, idempotency;
SELECT * FROM increment('tables', 's1', 'state_tables.child', '{"parent": 1}', '{"n": 1}');
SELECT * FROM increment('tables', 's2', 'child', '{"parent": 1}', '{"n": 1}');
SELECT * FROM top_growth('state_tables.child', 'n');
SELECT target FROM idempotency.increments WHERE scope = 'tables' AND key = 's2';
RESET search_path;

SET client_min_messages = warning;
DROP SCHEMA state_tables CASCADE;
