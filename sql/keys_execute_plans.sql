-- execute keeps plans, but a statement always means what its text means now.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SET DateStyle = ISO;
CREATE SCHEMA regress_keys_near;
CREATE SCHEMA regress_keys_far;
SET search_path = regress_keys_near, regress_keys_far, idempotency;
CREATE FUNCTION pg_temp.run(statement text, params jsonb = '[]') RETURNS jsonb LANGUAGE sql AS
    $$ SELECT result -> 'rows' FROM idempotency.execute('execute plans', gen_random_uuid()::text, statement, params) $$;
\set insert 'INSERT INTO t VALUES ($1) RETURNING *'

-- Parameter types and result columns follow DDL.
CREATE TABLE regress_keys_far.t (v integer);
SELECT pg_temp.run(:'insert', '[1]'), pg_temp.run(:'insert', '[2]');
SELECT pg_temp.run(:'insert', '[1, 2]'); :code
ALTER TABLE t ALTER v TYPE text, ADD extra boolean DEFAULT true;
SELECT pg_temp.run(:'insert', '["one"]');
BEGIN;
ALTER TABLE t ALTER v TYPE numeric USING 0;
SELECT pg_temp.run(:'insert', '[1.5]');
ROLLBACK;
SELECT pg_temp.run(:'insert', '["two"]');

-- A new table can hide the old one.
CREATE TABLE regress_keys_near.t (v date);
SELECT pg_temp.run(:'insert', '["2026-07-01"]');

-- So can another search path.
SET search_path = regress_keys_far, idempotency;
SELECT pg_temp.run(:'insert', '["three"]');
DROP TABLE t;
SELECT pg_temp.run(:'insert', '["four"]'); :code

-- Literals are read at each call.
SELECT pg_temp.run($$SELECT timestamptz 'now' = now() AS fresh$$);
SELECT pg_temp.run($$SELECT timestamptz 'now' = now() AS fresh$$);
\set day 'SELECT (SELECT ''{01/02/2026}''::date[]) AS d'
SET DateStyle = 'ISO, MDY';
SELECT pg_temp.run(:'day');
SET DateStyle = 'ISO, DMY';
SELECT pg_temp.run(:'day');
\set span 'SELECT extract(epoch FROM interval ''-1 1:00:00'')::int AS s'
SET IntervalStyle = postgres;
SELECT pg_temp.run(:'span');
SET IntervalStyle = sql_standard;
SELECT pg_temp.run(:'span');

-- A statement can run itself, and push every other plan out of the cache while it runs.
CREATE FUNCTION descend(depth integer) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF depth = 0 THEN
        RETURN count(pg_temp.run('SELECT ' || i)) FROM generate_series(1, 300) i;
    END IF;
    RETURN pg_temp.run('SELECT descend($1 - 1) + $1 AS n', jsonb_build_array(depth)) #> '{0,n}';
END $$;
SELECT descend(3), descend(3);

-- Endless recursion is an error.
CREATE FUNCTION endless() RETURNS jsonb LANGUAGE sql AS $$ SELECT pg_temp.run('SELECT endless()') $$;
SELECT pg_temp.try('SELECT endless()');

-- The cache is bounded, also when statements fail.
DO $$
BEGIN
    FOR i IN 1..300 LOOP
        BEGIN
            PERFORM pg_temp.run(format('SELECT %s / $1', i), '[0]');
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT count(*) FILTER (WHERE name = 'idempotency statement'),
       count(*) FILTER (WHERE name = 'CachedPlanSource' AND ident LIKE 'SELECT % / $1')
FROM pg_backend_memory_contexts;

SET client_min_messages = warning;
DROP SCHEMA regress_keys_near, regress_keys_far CASCADE;
