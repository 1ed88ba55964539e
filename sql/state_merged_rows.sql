-- Rows of one key in one call leave what they would leave if sent one by one.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_merged_rows;
SET search_path = state_merged_rows, idempotency;

CREATE TABLE t (id int PRIMARY KEY, v int, a text, b text);
CREATE FUNCTION try(stored jsonb, rows jsonb, version text[] = '{v}', on_tie text = 'error') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    counts text;
BEGIN
    TRUNCATE t;
    PERFORM put('t', stored);
    counts = put('t', rows, version => version, on_tie => on_tie);
    RETURN format('%s %s', counts, (SELECT t FROM t));
END $$;

-- The counts are inserted, updated, unchanged and stale. The row is id, v, a and b.
\set pair '[{"id": 1, "v": 3, "a": "y"}, {"id": 1, "v": 1, "a": "x", "b": "big"}]'
SELECT try('[]', :'pair');
SELECT try('{"id": 1, "v": 0, "b": "old"}', :'pair');
SELECT try('[]', :'pair', NULL);

-- What would be stale alone gives no column.
SELECT try('{"id": 1, "v": 2, "b": "old"}', :'pair');
SELECT try('{"id": 1, "v": 3, "a": "y", "b": "big"}', :'pair');
SELECT try('{"id": 1, "v": 4}', :'pair');

-- An older row ties with the stored one.
SELECT try('{"id": 1, "v": 1, "b": "old"}', :'pair', on_tie => 'keep');
SELECT try('{"id": 1, "v": 1, "b": "old"}', :'pair', on_tie => 'overwrite');
SELECT try('{"id": 1, "v": 1, "b": "old"}', :'pair'); :code
SELECT try('{"id": 1, "v": 1, "a": "overwritten anyway", "b": "big"}', :'pair');

-- Two older rows tie with each other.
\set three '[{"id": 1, "v": 1, "b": "first"}, {"id": 1, "v": 2, "a": "y"}, {"id": 1, "v": 1, "b": "last"}]'
SELECT try('[]', :'three', on_tie => 'keep');
SELECT try('[]', :'three', on_tie => 'overwrite');
SELECT try('{"id": 1, "v": 2, "a": "y"}', :'three');
SELECT try('[]', :'three'); :code
SELECT try('[]', '[{"id": 1, "v": 1, "b": "first"}, {"id": 1, "v": 1, "b": "last"}, {"id": 1, "v": 2, "b": "z"}]');
SELECT try('[]', '[{"id": 1, "v": 1, "a": "x", "b": "x"}, {"id": 1, "v": 1, "a": "x"}, {"id": 1, "v": 2, "a": "z"}]');

TRUNCATE t;
SELECT * FROM converge('t', '{"v": 1}', '[{"id": 1, "a": "x", "b": "big"}, {"id": 1, "a": "y"}]');
SELECT * FROM t;

-- Every order of every choice from five partial rows, on every stored version, beside single calls.
CREATE TABLE partial AS
SELECT n, jsonb_strip_nulls(jsonb_build_object('id', 1, 'v', n / 2, 'a', CASE WHEN n % 3 > 0 THEN 'a' || n END,
                                               'b', CASE WHEN n % 2 > 0 THEN 'b' || n END)) AS row
FROM generate_series(1, 5) n;
CREATE FUNCTION agrees(stored int, rows jsonb, on_tie text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM t;
    INSERT INTO t SELECT id, stored, 'a', 'b' FROM generate_series(1, 2) id WHERE stored IS NOT NULL;
    PERFORM put('t', rows, version => '{v}', on_tie => on_tie);
    PERFORM put('t', one || '{"id": 2}', version => '{v}', on_tie => on_tie)
    FROM (SELECT one FROM jsonb_array_elements(rows) WITH ORDINALITY AS r(one, place)
          ORDER BY one -> 'v', place) AS in_order;
    RETURN (SELECT count(*) = 2 AND count(DISTINCT (v, a, b)) = 1 FROM t);
END $$;
SELECT count(*), bool_and(agrees(stored, jsonb_build_array(x.row, y.row, z.row), on_tie))
FROM partial x, partial y, partial z, unnest('{NULL,0,1,2}'::int[]) stored, unnest('{keep,overwrite}'::text[]) on_tie;

SET client_min_messages = warning;
DROP SCHEMA state_merged_rows CASCADE;
