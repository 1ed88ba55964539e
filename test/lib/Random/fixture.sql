-- The types and functions that a random table and its twin share. Each table starts afresh.
SET client_min_messages = error;
SET idempotency.require_committed_lease = off;
CREATE EXTENSION IF NOT EXISTS citext;
CREATE EXTENSION IF NOT EXISTS hstore;
CREATE EXTENSION IF NOT EXISTS ltree;
DROP SCHEMA IF EXISTS odd, tested, tested_2, twin, twin_2 CASCADE;
DROP EXTENSION IF EXISTS idempotency;
CREATE EXTENSION idempotency;
CREATE SCHEMA odd;
CREATE SCHEMA tested;
CREATE SCHEMA twin;

-- Checks and triggers call hook(), which runs the SQL in odd.action when the fuse reaches zero.
-- The fuse is a sequence so that it still tells whether that happened after a rollback.
CREATE SEQUENCE odd.fuse MINVALUE -100 START 1;
CREATE FUNCTION odd.hook() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('odd.fuse') = 0 THEN
        EXECUTE current_setting('odd.action');
    END IF;
    RETURN true;
END $$;

-- A query's answer or SQLSTATE, from inside an exception block. Internal errors are not caught.
CREATE FUNCTION odd.try(query text, undo boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    answer text;
BEGIN
    EXECUTE query INTO answer;
    IF undo THEN
        RAISE SQLSTATE 'UNDO0';
    END IF;
    RETURN answer;
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN answer;
    WHEN internal_error THEN RAISE;
    WHEN query_canceled OR OTHERS THEN RETURN 'ERROR ' || SQLSTATE;
END $$;

CREATE FUNCTION odd.json(value anyelement) RETURNS jsonb LANGUAGE plpgsql
SET extra_float_digits = 1 SET DateStyle = ISO SET IntervalStyle = postgres SET bytea_output = hex
AS $$ BEGIN RETURN to_jsonb(value); END $$;

-- A table's rows, and what its triggers logged. Sequence values differ between the twins.
CREATE FUNCTION odd.contents(target regclass, log regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$
        SELECT concat((SELECT relname FROM pg_class WHERE oid = t.tableoid), ' ', odd.json(t) - 'serial')
        FROM %s t UNION ALL SELECT concat('log ', entry) FROM %s ORDER BY 1$q$, target, log);
END $$;

-- The rows of a keyed statement that returns an id and then keyed.
CREATE FUNCTION odd.rows(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r record;
    rows jsonb;
BEGIN
    FOR r IN EXECUTE statement LOOP
        rows := coalesce(rows, '[]') || jsonb_build_array(jsonb_build_array(r.id, r.keyed));
    END LOOP;
    RETURN rows;
END $$;

CREATE FUNCTION odd.purge(batch_size integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    removed bigint;
BEGIN
    CALL idempotency.purge(batch_size, NULL, removed);
    RETURN removed;
END $$;

-- The twin of the extension's keys.
CREATE TABLE odd.keys (key text PRIMARY KEY, state text, request text, result jsonb,
                       attempt integer DEFAULT 0, steps jsonb DEFAULT '{}', fence text);
-- The twin of its policies and grants, each as the arguments that made it.
CREATE TABLE odd.rules (name text PRIMARY KEY, arguments text);
DO $$ BEGIN CREATE ROLE odd_tenant; EXCEPTION WHEN duplicate_object THEN END $$;
DROP OWNED BY odd_tenant;
-- The fences and tokens that the extension gave out, which differ from run to run.
CREATE TABLE odd.grants (key text PRIMARY KEY, fence bigint, token text);

-- The rows and keys that only one side has.
CREATE FUNCTION odd.differences(tested regclass, tested_log regclass, twin regclass, twin_log regclass)
RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT concat(CASE WHEN sum(side) > 0 THEN '  tested: ' ELSE '  twin:   ' END, line)
    FROM (SELECT 1, odd.contents(tested, tested_log)
          UNION ALL SELECT -1, odd.contents(twin, twin_log)
          UNION ALL SELECT 1, concat_ws(' ', 'key', coalesce(g.key, k.key), l.state,
                                        CASE WHEN l.state = 'completed' THEN l.result END)
                    FROM idempotency.keys k LEFT JOIN odd.grants g ON g.token = k.key,
                         idempotency.lookup(k.scope, k.key) l
                    WHERE k.scope = 'trial'
          UNION ALL SELECT -1, concat_ws(' ', 'key', key, state,
                                         CASE WHEN state = 'completed' THEN result END)
                    FROM odd.keys) lines (side, line)
    GROUP BY line HAVING sum(side) <> 0 ORDER BY line;
END $$;

CREATE TABLE odd.numbers AS SELECT generate_series(1, 3) AS n;
CREATE TABLE odd.seen (value text PRIMARY KEY, length integer);

CREATE FUNCTION odd.is_number(text) RETURNS boolean LANGUAGE sql
AS 'SELECT count(*) >= 0 FROM odd.numbers WHERE n <> $1::integer AND odd.hook()';
CREATE FUNCTION odd.is_small(bigint) RETURNS boolean LANGUAGE plpgsql
AS 'BEGIN RETURN odd.hook() AND $1 BETWEEN 0 AND 100; END';

-- Repeating it changes nothing, so that it does not sway a rehearsal.
CREATE FUNCTION odd.calls_back(value text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.hook();
    IF value IS NOT NULL THEN
        PERFORM idempotency.put('odd.seen', jsonb_build_object('value', value, 'length', length(value)));
        PERFORM idempotency.execute('callback', value, 'SELECT $1::odd.digits', '["1"]');
    END IF;
    RETURN value <> 'bad';
END $$;

CREATE DOMAIN odd.digits AS text CHECK (odd.is_number(VALUE));
CREATE DOMAIN odd.small AS integer CHECK (odd.is_small(VALUE));
CREATE DOMAIN odd.smaller AS odd.small CHECK (VALUE <> 13);
CREATE DOMAIN odd.noted AS text CHECK (odd.calls_back(VALUE));
CREATE DOMAIN odd.few AS odd.small[] CHECK (cardinality(VALUE) < 3);
CREATE TYPE odd.mood AS ENUM ('sad', 'calm', 'glad', 'wild', 'numb', 'sly', 'shy');
CREATE TYPE odd.pair AS (a odd.digits, b odd.small, c float8, d interval);

CREATE FUNCTION odd.pass() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.hook();
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;

CREATE FUNCTION odd.call_back() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.calls_back(TG_OP);
    RETURN NULL;
END $$;

CREATE FUNCTION odd.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

CREATE FUNCTION odd.redirect() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %I.heir (grp, id, n) VALUES ($1, $2, $3)', TG_TABLE_SCHEMA)
    USING NEW.grp, NEW.id, NEW.n;
    RETURN NULL;
END $$;

CREATE FUNCTION odd.delete_where() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DELETE FROM %s WHERE %s', TG_RELID::regclass, TG_ARGV[0]);
    RETURN NULL;
END $$;

CREATE FUNCTION odd.change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.hook();
    NEW.writes := coalesce(NEW.writes, 0) + 1;
    NEW.note := upper(NEW.note);
    RETURN NEW;
END $$;

CREATE FUNCTION odd.log_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.hook();
    EXECUTE format('INSERT INTO %I.log VALUES ($1)', TG_TABLE_SCHEMA)
    USING concat_ws(' ', TG_WHEN, TG_OP, odd.json(OLD.id), odd.json(NEW.id), NEW.ver, NEW.n);
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;

CREATE FUNCTION odd.log_statement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM odd.hook();
    EXECUTE format($q$INSERT INTO %I.log SELECT concat_ws(' ', $1, odd.json(id), ver, n) FROM written$q$,
                   TG_TABLE_SCHEMA)
    USING TG_OP;
    RETURN NULL;
END $$
