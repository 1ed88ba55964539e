-- A session's output formats change no result, and no number is misread as a time.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_formats;
SET search_path = state_formats, idempotency;

CREATE TABLE t (id int PRIMARY KEY, x float8, xs float4[], spot point, span interval, days daterange, raw bytea);
\set row '{"id": 1, "x": 0.12345678901234, "xs": [1.2345678], "spot": "(0.123456789,2)", "span": "-1 days -02:00:00", "days": "[2026-01-02,2026-03-04)", "raw": "\\\\x41"}'
SELECT inserted FROM put('t', :'row');

SET extra_float_digits = -12;
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET bytea_output = escape;
SELECT state = :'row' FROM get_or_create('t', '{"id": 1}');
SELECT result #> '{rows, 0}' = :'row' FROM execute('formats', 'a', 'TABLE t');
SELECT state FROM increment('formats', 'b', 't', '{"id": 1}', '{"x": 1}');
SELECT verify('t', '{"id": 1, "xs": [1.2345]}'); :code
SELECT put('t', '{"id": 1, "xs": [1.2345]}', version => '{id}'); :code

-- The caller's own statement keeps the caller's settings, between rows too.
SELECT result -> 'rows' FROM execute('formats', 'c',
    'SELECT 1.23456 * g::float8 AS exact, (1.23456 * g::float8)::text AS printed FROM generate_series(1, 2) g');
SHOW extra_float_digits;
RESET extra_float_digits;
SET IntervalStyle = postgres;
SET DateStyle = ISO;
SET TimeZone = UTC;

CREATE DOMAIN moment AS timestamptz;
CREATE TABLE times (id int PRIMARY KEY, at timestamptz, local timestamp, day date, clock time, ats moment[], span interval);
SELECT put('times', '{"id": 1, "at": 1700000101}', version => '{at}'); :code
SELECT put('times', '{"id": 1, "at": 1700000101.5}'); :code
SELECT put('times', '{"id": 1, "at": "1700000101"}'); :code
SELECT put('times', '{"id": 1, "at": " 1700000101Z"}'); :code
SELECT put('times', '{"id": 1, "local": 1700000101000}'); :code
SELECT put('times', '{"id": 1, "day": 190101}'); :code
SELECT put('times', '{"id": 1, "clock": 1200}'); :code
SELECT put('times', '{"id": 1, "ats": [1700000101]}'); :code
SELECT execute('formats', 'd', 'SELECT $1::timestamptz', '[1700000101]'); :code
SELECT inserted FROM put('times', '{"id": 1, "at": "2023-11-14T22:15:01Z", "local": 20260701, "day": 20260701,
    "clock": 120000, "ats": ["20260701"], "span": 90}');
SELECT to_jsonb(times) FROM times;

SET client_min_messages = warning;
DROP SCHEMA state_formats CASCADE;
