-- Which keyed statements are the same request.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_request;
CREATE SCHEMA keyed_other;
SET search_path = keyed_request, idempotency;
CREATE TABLE t (id int, note text);
CREATE TABLE keyed_other.t (LIKE t);
CREATE VIEW v AS SELECT * FROM t;
INSERT INTO t VALUES (1);

-- Tokens count, and not how they are written.
UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id;
SELECT pg_temp.try(statement), '<-', statement
FROM (VALUES
    ($$update T set NOTE='it''s' /* why */ where idempotency.keyed('request','text') and id!=02 returning id;$$),
    ($$UPDATE t SET note = E'it\'s' WHERE keyed('req' || 'uest', 'text', wait => '1s', ttl => '1h') AND id <> 2 RETURNING id$$),
    ($$UPDATE t SET note = 'It''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id$$),
    ($$UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 3 RETURNING id$$),
    ($$UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <= 2 RETURNING id$$),
    ($$UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> '2' RETURNING id$$),
    ($$UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING note$$)
) AS cases (statement);
UPDATE t SET note = user WHERE keyed('request', 'quotes') AND false;
ALTER TABLE t ADD "user" text;
SELECT pg_temp.try($$UPDATE t SET note = "user" WHERE keyed('request', 'quotes') AND false$$);
ALTER TABLE t DROP "user";

-- Nor do the statements beside it, or a command around it.
SELECT ';' \; UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id \; SELECT 1 \g /dev/null
PREPARE update (time with time zone) AS
    UPDATE t SET note = 'it''s' WHERE keyed('request', 'text', wait => $1::time) AND id <> 2 RETURNING id;
EXECUTE update (NULL);
COPY (UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id) TO STDOUT (FORMAT csv);
SELECT 1 \; EXPLAIN (ANALYZE) UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id \g /dev/null
:code

-- Parameters count by value. Those that only the call uses do not, nor does what they do to the numbers.
PREPARE small (smallint, text, text) AS UPDATE t SET note = $2 WHERE keyed('request', $3) AND id = $1 RETURNING note;
PREPARE large (text, interval, numeric, varchar) AS
    UPDATE t SET note = $4 WHERE keyed('request', lower($1), wait => $2) AND id = $3 RETURNING note;
EXECUTE small (1, '', 'values');
EXECUTE large ('VALUES', '1s', 1, '');
\set VERBOSITY terse
EXECUTE small (2, '', 'values');
EXECUTE small (1, NULL, 'values');
PREPARE shared (text) AS UPDATE t SET note = $1 WHERE keyed('request', lower($1)) RETURNING note;
EXECUTE shared ('Shared');
EXECUTE shared ('SHARED');
PREPARE swapped (int, int) AS UPDATE t SET note = $2 WHERE keyed('request', 'swapped') AND id = $1 RETURNING note;
EXECUTE swapped (1, 23);
EXECUTE swapped (23, 1);
EXECUTE swapped (12, 3);

-- A value is the same under any settings.
PREPARE formats (timestamptz, interval, float8, bytea, regclass, date[]) AS
    INSERT INTO t (note) VALUES (num_nulls($1, $2, $3, $4, $5, $6)) RETURNING keyed('request', 'formats');
\set statement 'EXECUTE formats ($$2026-01-02 03:04:05+00$$, $$P-1DT2H$$, 1 / 3::float8, $$\\x00ff$$, $$keyed_request.t$$, $${2026-01-02}$$)'
:statement;
BEGIN;
SET LOCAL TimeZone = 'Asia/Kathmandu'; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL IntervalStyle = sql_standard;
SET LOCAL extra_float_digits = -3; SET LOCAL bytea_output = escape; SET LOCAL quote_all_identifiers = on;
SET LOCAL search_path = keyed_request, keyed_other, idempotency;
:statement;
COMMIT;

-- In PL/pgSQL, the variables that the statement uses count, apart from those that only the call does.
CREATE TYPE job AS (key text, patience interval, note text, trace text);
CREATE FUNCTION by_variable(key text, patience interval, new_note text, trace text, OUT first boolean)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO t (note) VALUES (new_note) RETURNING keyed('request', key, wait => by_variable.patience) INTO first;
END $$;
CREATE FUNCTION by_field(j job, OUT first boolean) LANGUAGE plpgsql AS $$
BEGIN
    FOR first IN INSERT INTO t (note) VALUES (j.note) RETURNING keyed('request', j.key, wait => j.patience) LOOP
    END LOOP;
END $$;
CREATE FUNCTION by_both(name text, OUT first boolean) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO t (note) VALUES (name) RETURNING keyed('request', lower(by_both.name)) INTO first;
END $$;
SELECT by_variable('variable', '1s', 'a', 'x'), by_variable('variable', '2s', 'a', 'y');
SELECT by_variable('variable', '1s', 'b', 'x');
SELECT by_field(('field', '1s', 'a', 'x')), by_field(('field', '2s', 'a', 'y'));
SELECT by_field(('field', '1s', 'b', 'x'));
SELECT by_both('Both'), by_both('Both');
SELECT by_both('BOTH');

-- In an SQL function, its arguments count, with the same exception.
CREATE FUNCTION by_argument(key text, patience interval, new_note text) RETURNS boolean LANGUAGE sql AS $$
    SELECT 1;
    INSERT INTO t (note) VALUES (new_note) RETURNING keyed('request', key, wait => patience) $$;
CREATE FUNCTION by_row(j job) RETURNS boolean LANGUAGE sql AS $$
    INSERT INTO t (note) VALUES (j.note) RETURNING keyed('request', j.key) $$;
SELECT by_argument('argument', '1s', 'a'), by_argument('argument', '2s', 'a');
SELECT by_argument('argument', '1s', 'b');
SELECT by_row(('row', '1s', 'a', 'x')), by_row(('row', '1s', 'a', 'x'));
SELECT by_row(('row', '1s', 'b', 'x'));

-- "request" stands for the text and the parameters, but not for the target.
INSERT INTO t VALUES (5, 'first') RETURNING id, note, keyed('request', 'given', '{"a": 1, "b": 2}');
INSERT INTO keyed_request.t VALUES (6) RETURNING keyed('request', 'given', '{"b": 2.0, "a": 1}'), note;
INSERT INTO t VALUES (5, 'first') RETURNING id, note, keyed('request', 'given', '{"a": 2, "b": 2}');
INSERT INTO t VALUES (5, 'first') RETURNING id, note, keyed('request', 'given');
INSERT INTO v VALUES (5, 'first') RETURNING id, note, keyed('request', 'given', '{"a": 1, "b": 2}');
SET search_path = keyed_other, idempotency;
INSERT INTO t VALUES (5, 'first') RETURNING id, note, keyed('request', 'given', '{"a": 1, "b": 2}');
UPDATE t SET note = 'it''s' WHERE keyed('request', 'text') AND id <> 2 RETURNING id;
SET search_path = keyed_request, idempotency;
\set VERBOSITY default

-- Keys of other functions.
SELECT once('request', 'once');
DELETE FROM t WHERE keyed('request', 'once'); :code
SELECT execute('request', 'text', 'SELECT 1'); :code
BEGIN;
SELECT claimed FROM claim('request', 'claimed');
DELETE FROM t WHERE keyed('request', 'claimed'); :code
ROLLBACK;

-- Without a request, a statement is refused if two requests could look alike.
CREATE TABLE wallets (id int PRIMARY KEY, cents int);
INSERT INTO wallets VALUES (1, 0);
CREATE FUNCTION pay(payment jsonb) RETURNS int LANGUAGE sql AS $$
    UPDATE wallets SET cents = cents + (payment ->> 'cents')::int WHERE keyed('request', $1 ->> 'key') RETURNING cents $$;
SELECT pay('{"key": "two names", "cents": 5}'); :code
CREATE FUNCTION pay(key text, amount int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sum ALIAS FOR amount;
BEGIN
    UPDATE wallets SET cents = cents + sum WHERE keyed('request', key || sign(amount));
END $$;
SELECT pay('alias', 5); :code
BEGIN;
DECLARE here CURSOR FOR TABLE wallets FOR UPDATE;
FETCH here;
UPDATE wallets SET cents = 1 WHERE CURRENT OF here RETURNING keyed('request', 'cursor'); :code
ROLLBACK;

-- The key itself may have two names.
CREATE FUNCTION pay_by_length(key text) RETURNS int LANGUAGE sql AS $$
    UPDATE wallets SET cents = cents + length(key) WHERE keyed('request', $1) RETURNING cents $$;
SELECT pay_by_length('seven'), pay_by_length('seven');

-- The digests are stored data. These follow the format in src/statement/keyed_request.c by hand.
CREATE FUNCTION strings(VARIADIC parts text[]) RETURNS bytea LANGUAGE sql AS $$
    SELECT string_agg('s' || int4send(octet_length(part)) || textsend(part), '') FROM unnest(parts) AS part $$;
CREATE FUNCTION hash(bytea) RETURNS bytea LANGUAGE sql AS $$ SELECT substr(sha256($1), 1, 16) $$;
PREPARE pinned (text, timestamptz, int) AS
    DELETE FROM t WHERE keyed('request', $1) AND "id" != $3::int + 007 * 1.50 AND $2 >= 'epoch' AND X'1f' = B'01' AND U&"id"::text = U&'\0041';
EXECUTE pinned ('pinned', '2026-01-02 03:04:05+01', NULL);
SELECT uuid_send(digest) = hash('d' || hash(strings('keyed_request', 't',
    'wdelete', 'wfrom', 'wt', 'wwhere', 'k', 'wand', 'qid', 'o<>', 'p2', 'o::', 'wint', 'o+', 'n7', 'o*', 'n1.50',
    'wand', 'p1', 'o>=', 'sepoch', 'wand', 'bx1f', 'o=', 'bb01', 'wand', 'Qid', 'o::', 'wtext', 'o=', 'S\0041'))
    || strings('2026-01-02 02:04:05+00') || 'z')
FROM keys WHERE scope = 'request' AND key = 'pinned';
DELETE FROM t WHERE keyed('request', 'pinned request', 'true') AND false;
SELECT uuid_send(digest) = hash(strings('keyed_request', 't') || 't'), origin
FROM keys WHERE scope = 'request' AND key = 'pinned request';

SET client_min_messages = warning;
DROP SCHEMA keyed_request, keyed_other CASCADE;
