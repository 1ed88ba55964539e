-- Bad arguments to the state functions get the SQLSTATE for them, and a reason.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_arguments;
SET search_path = state_arguments, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, "Name" varchar(3), doc json);

-- A required NULL.
SELECT increment(NULL, 'k', 't', '{"id": 1}', '{"n": 1}'); :code
SELECT increment('args', NULL, 't', '{"id": 1}', '{"n": 1}'); :code
SELECT increment('args', 'k', NULL, '{"id": 1}', '{"n": 1}'); :code
SELECT increment('args', 'k', 't', NULL, '{"n": 1}'); :code
SELECT increment('args', 'k', 't', '{"id": 1}', NULL); :code
SELECT increment_batch(NULL, 't', '[]'); :code
SELECT increment_batch('args', NULL, '[]'); :code
SELECT increment_batch('args', 't', NULL); :code
SELECT add(NULL, '{"id": 1}', '{"n": 1}'); :code
SELECT add('t', NULL, '{"n": 1}'); :code
SELECT add('t', '{"id": 1}', NULL); :code
SELECT put(NULL, '[]'); :code
SELECT put('t', NULL); :code
SELECT put('t', '[]', '{NULL}'); :code
SELECT converge(NULL, '{"n": 1}', '[]'); :code
SELECT converge('t', NULL, '[]'); :code
SELECT converge('t', '{"n": 1}', NULL); :code
SELECT get_or_create(NULL, '{"id": 1}'); :code
SELECT get_or_create('t', NULL); :code
SELECT verify(NULL, '[]'); :code
SELECT verify('t', NULL); :code
SELECT rehearse(NULL); :code
SELECT top_growth(NULL, 'n'); :code
SELECT top_growth('t', NULL); :code

-- A bad value.
SELECT increment('args', '', 't', '{"id": 1}', '{"n": 1}'); :code
SELECT increment('args', 'k', 't', '{"id": 1}', '{"n": 1}', ttl => '0'); :code
SELECT increment_batch('args', 't', '[]', wait => '-1s'); :code
SELECT increment_batch('args', 't', '[]', on_mismatch => 'ignore'); :code
SELECT increment_batch('args', 't', '{}'); :code
SELECT put('t', '[]', on_tie => 'first'); :code
SELECT put('t', '[]', '{}'); :code
SELECT verify('t', '[]', within => '{}'); :code
SELECT rehearse('SELECT 1', '{}'); :code
SELECT top_growth('t', 'n', '-1 day'); :code
SELECT top_growth('t', 'n', top => 0); :code
SELECT increment('args', 'k', 't', '[1]', '{"n": 1}'); :code
SELECT increment('args', 'k', 't', '{"id": 1}', '{}'); :code
SELECT increment('args', 'k', 't', '{"id": 1}', '{"id": 1}'); :code
SELECT increment('args', 'k', 't', '{"id": null}', '{"n": 1}'); :code
SELECT put('t', '"{\"id\": 1}"'); :code
SELECT put('t', '[{"id": 1}, [{"id": 2}]]'); :code
SELECT put('t', '[{"id": 1}, null]'); :code
SELECT put('t', '[]', version => '{doc}'); :code

-- A bad row is named, with its column.
SELECT put('t', '[{"id": 1}, {"id": 2, "name": "x"}]'); :code
SELECT put('t', '[{"id": 1}, {"id": 2, "ctid": "(0,1)"}]'); :code
SELECT put('t', '[{"id": 1}, {"id": 2, "Name": "long"}]'); :code
SELECT put('t', '[{"id": 1}, {"id": 2.5}]'); :code
SELECT put('t', '[{"id": 1}, {"n": 1}]'); :code
SELECT put('t', '[{"id": 1, "n": 1}, {"id": 2, "n": null}]'); :code
SELECT put('t', '[]', '{nope}'); :code
SELECT count(*) FROM t;

-- Only a valid unique index over exactly the matching columns identifies a row.
CREATE TABLE loose (a int, b int UNIQUE DEFERRABLE, c text, d int, e int, f int, n int, UNIQUE (e, f) INCLUDE (n));
CREATE UNIQUE INDEX some_a ON loose (a) WHERE a > 0;
CREATE UNIQUE INDEX folded_c ON loose (lower(c));
CREATE INDEX ON loose (d);
SELECT put('loose', '{"a": 1}'); :code
SELECT increment('args', 'k', 'loose', '{"d": 1}', '{"n": 1}'); :code
SELECT increment('args', 'k', 'loose', '{"e": 1}', '{"n": 1}'); :code
SELECT increment('args', 'k', 'loose', '{"d": 1, "e": 1, "f": 1}', '{"n": 1}'); :code
CREATE TABLE twins AS SELECT 1 AS a FROM generate_series(1, 2);
CREATE UNIQUE INDEX CONCURRENTLY broken ON twins (a); :code
SELECT put('twins', '{"a": 1}', '{a}'); :code

SELECT put('t_pkey', '[]'); :code
SELECT put(1::regclass, '[]'); :code
SELECT increment('args', 'k', 1::regclass, '{"id": 1}', '{"n": 1}'); :code

-- The key is still usable.
SELECT * FROM increment('args', 'k', 'loose', '{"f": 1, "e": 1}', '{"n": 1}');

SET client_min_messages = warning;
DROP SCHEMA state_arguments CASCADE;
