-- Under NULLS NOT DISTINCT, a null identifies a row like any other value.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
SELECT current_setting('server_version_num')::int < 150000 AS too_old \gset
\if :too_old
\quit
\endif
CREATE SCHEMA state_nulls;
SET search_path = state_nulls, idempotency;

CREATE TYPE pair AS (a int, b int);
CREATE TABLE folders (parent int, name text, n int, UNIQUE NULLS NOT DISTINCT (parent, name));
CREATE VIEW tree AS SELECT * FROM folders ORDER BY 1, 2;
\set rows '[{"parent": null, "name": "a"}, {"parent": 1, "name": null}, {"parent": 1, "name": "a"}, {"parent": null, "name": "b"}, {"parent": null, "name": null}]'
SELECT * FROM put('folders', :'rows', '{parent,name}');
SELECT * FROM put('folders', :'rows', '{parent,name}');
SELECT verify('folders', :'rows', '{parent,name}');
SELECT * FROM put('folders', '{"name": "a"}', '{parent,name}'); :code
SELECT state FROM increment_batch('nulls', 'folders', '[
    {"key": "a", "match": {"parent": null, "name": "a"}, "deltas": {"n": 1}},
    {"key": "b", "match": {"parent": null, "name": "a"}, "deltas": {"n": 1}},
    {"key": "c", "match": {"parent": 2, "name": null}, "deltas": {"n": 1}}]');
SELECT * FROM get_or_create('folders', '{"parent": null, "name": "a"}');
SELECT * FROM get_or_create('folders', '{"parent": null, "name": "c"}');
SELECT * FROM get_or_create('folders', '{"parent": 1, "name": "a", "n": null}'); :code
SELECT * FROM converge('folders', '{"parent": null}', '[{"name": "a"}, {"name": null, "n": 5}]', '{name}');
TABLE tree;
SELECT * FROM sync('folders', 'SELECT parent, name, 9 AS n FROM tree WHERE name IS NULL',
    key_columns => '{parent,name}', delete_within => 'true');
TABLE tree;

-- Enough rows to be read as a range, with nulls at its start and inside it.
TRUNCATE folders;
\set many 'SELECT nullif(i / 300, 0) AS parent, nullif(i % 300, 0)::text AS name FROM generate_series(0, 1999) i'
SET work_mem = '64kB';
SELECT * FROM sync('folders', :'many', key_columns => '{parent,name}');
SELECT * FROM sync('folders', :'many', key_columns => '{parent,name}');
RESET work_mem;

-- A value whose fields are all null is not a null.
CREATE TABLE spots (spot pair UNIQUE NULLS NOT DISTINCT, n int);
SELECT * FROM put('spots', '[{"spot": null, "n": 1}, {"spot": {}, "n": 2}]', '{spot}');
SELECT * FROM put('spots', '{"spot": null, "n": 3}', '{spot}');
SELECT * FROM spots ORDER BY n;

SET client_min_messages = warning;
DROP SCHEMA state_nulls CASCADE;
