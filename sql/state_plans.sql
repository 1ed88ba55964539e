-- Kept plans follow DDL, are bounded in number, and survive calls from triggers.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_plans;
SET search_path = state_plans, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE FUNCTION bump(target regclass, match jsonb, deltas jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT state FROM increment('plans', gen_random_uuid()::text, target, match, deltas)
$$;
SELECT bump('t', '{"id": 1}', '{"n": 1}') FROM generate_series(1, 2);
ALTER TABLE t ALTER n TYPE numeric(5, 1), ALTER n SET DEFAULT 10, ADD m int;
SELECT bump('t', '{"id": 1}', '{"n": 0.5, "m": 1}'), bump('t', '{"id": 2}', '{"n": 0.5}');
ALTER TABLE t RENAME n TO renamed;
SELECT bump('t', '{"id": 1}', '{"n": 1}'); :code
ALTER TABLE t RENAME TO u;
CREATE TABLE t (id int PRIMARY KEY, renamed int);
SELECT bump('u', '{"id": 1}', '{"renamed": 1}'), bump('t', '{"id": 1}', '{"renamed": 1}');
BEGIN;
ALTER TABLE u DROP CONSTRAINT t_pkey;
SELECT bump('u', '{"id": 1}', '{"renamed": 1}'); :code
ROLLBACK;
SELECT bump('u', '{"id": 1}', '{"renamed": 1}');

-- Names that change without a change to the table.
CREATE SCHEMA state_plans_a;
CREATE TYPE color AS ENUM ('red');
CREATE DOMAIN shade AS color;
CREATE TABLE state_plans_a.t (id shade PRIMARY KEY, n int);
SELECT bump('state_plans_a.t', '{"id": "red"}', '{"n": 1}');
ALTER SCHEMA state_plans_a RENAME TO state_plans_b;
SELECT bump('state_plans_b.t', '{"id": "red"}', '{"n": 1}');
ALTER TYPE color RENAME TO colour;
DISCARD PLANS;
SELECT bump('state_plans_b.t', '{"id": "red"}', '{"n": 1}');
ALTER DOMAIN shade ADD CONSTRAINT never CHECK (VALUE IS NULL) NOT VALID;
SELECT bump('state_plans_b.t', '{"id": "red"}', '{"n": 1}'); :code
DROP TABLE state_plans_b.t;
DROP SCHEMA state_plans_b;

-- A trigger that calls us on more tables and column sets than are kept, its own table included,
-- and that invalidates the table whose statement is running.
SELECT format('CREATE TABLE many_%s (id int PRIMARY KEY, a int, b int, c int)', i) AS ddl INTO TEMP commands FROM generate_series(1, 200) i;
DO $$ DECLARE ddl text; BEGIN FOR ddl IN TABLE commands LOOP EXECUTE ddl; END LOOP; END $$;
CREATE FUNCTION churn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bump('t', '{"id": 2}', '{"renamed": 1}');
    GRANT SELECT ON t TO PUBLIC;
    PERFORM bump('t', '{"id": 2}', '{"renamed": 1}');
    PERFORM bump(('many_' || i)::regclass, '{"id": 1}', jsonb_build_object(name, 1))
    FROM generate_series(1, 200) i, unnest('{a,b,c}'::text[]) name;
    RETURN NEW;
END $$;
CREATE TRIGGER churn BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION churn();
SELECT bump('t', '{"id": 1}', '{"renamed": 1}') FROM generate_series(1, 2);
SELECT * FROM put('t', '[{"id": 1, "renamed": 0}, {"id": 3, "renamed": 0}]');
SELECT * FROM t ORDER BY id;
TABLE many_200;
SELECT count(*) BETWEEN 1 AND 256 FROM pg_backend_memory_contexts
WHERE name = 'CachedPlanSource' AND ident LIKE '%state_plans.many%';

-- Errors leave nothing pinned.
DO $$
BEGIN
    FOR i IN 1..200 LOOP
        BEGIN
            PERFORM put(('many_' || i)::regclass, '{"id": "x"}');
        EXCEPTION WHEN invalid_text_representation THEN
        END;
    END LOOP;
END $$;
SELECT count(*) <= 130 FROM pg_backend_memory_contexts WHERE name = 'idempotency target';

SET client_min_messages = warning;
DROP SCHEMA state_plans CASCADE;
