-- Increments are exact in every number type, or they raise.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_arithmetic;
SET search_path = state_arithmetic, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE DOMAIN stock AS int NOT NULL DEFAULT 10 CHECK (VALUE >= 0);
CREATE DOMAIN price AS numeric(6, 2);
CREATE TABLE t (id int PRIMARY KEY, small smallint, big bigint, cents numeric(6, 2), free numeric,
    cash money, single real, double float8, stock stock, price price, label text,
    twice int GENERATED ALWAYS AS (small * 2) STORED);
CREATE FUNCTION bump(deltas jsonb, id int = 1) RETURNS jsonb LANGUAGE sql AS $$
    SELECT state - 'id' FROM increment('exact', gen_random_uuid()::text, 't', jsonb_build_object('id', id), deltas)
$$;

-- The same sums when the row is created and when it exists.
\set all '{"small": 2.0, "big": 9007199254740993, "cents": "10.50", "free": 1e-20, "cash": 0.1, "single": 0.1, "double": 0.1, "stock": -3, "price": " 1.100 "}'
SELECT bump(:'all');
SELECT bump(:'all');
SELECT bump(:'all');
SELECT bump('{"cash": "$1,200.50"}'), bump('{"cash": "-1200.50"}');

-- Never rounded.
SELECT bump('{"small": 0.5}'); :code
SELECT bump('{"cents": 0.005}'); :code
SELECT bump('{"price": 0.005}', 2); :code
SELECT bump('{"cash": 0.001}'); :code
SELECT bump('{"cash": "$1.005"}'); :code
SELECT bump('{"single": 16777217}'); :code
SELECT bump('{"single": 16777216}'); :code
SELECT bump('{"double": 1e17}'); :code

-- Never wrapped, and a domain checks the sum.
SELECT bump('{"small": 32767}'); :code
SELECT bump('{"small": 40000}'); :code
SELECT bump('{"big": 9223372036854775807}'); :code
SELECT bump('{"cents": 9999}'); :code
SELECT bump('{"stock": -2}'); :code
SELECT bump('{"stock": -11}', 2); :code
SELECT bump('{"twice": 1}'); :code

-- Only finite numbers, and only on number columns.
SELECT bump('{"free": "NaN"}'); :code
SELECT bump('{"double": "Infinity"}'); :code
SELECT bump('{"small": null}'); :code
SELECT bump('{"small": true}'); :code
SELECT bump('{"small": "five"}'); :code
SELECT bump('{"cash": ""}'); :code
SELECT bump('{"label": 1}'); :code
TABLE t;

-- A batch's sum need not fit the column, so long as the result does.
CREATE TABLE wide (id int PRIMARY KEY, n smallint DEFAULT -30000);
SELECT state FROM increment_batch('exact', 'wide', '[
    {"key": "a", "match": {"id": 1}, "deltas": {"n": 30000}}, {"key": "b", "match": {"id": 1}, "deltas": {"n": 30000}}]');
SELECT state FROM increment_batch('exact', 'wide', '[
    {"key": "c", "match": {"id": 1}, "deltas": {"n": -30000}}, {"key": "d", "match": {"id": 1}, "deltas": {"n": -30000}}]');

SET client_min_messages = warning;
DROP SCHEMA state_arithmetic CASCADE;
