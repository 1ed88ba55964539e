-- A confined role's own code never runs as the owner.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE ROLE regress_tenant;
CREATE SCHEMA scope_privileges AUTHORIZATION regress_tenant;
CREATE TABLE scope_privileges.owners (id integer PRIMARY KEY, n integer);
SELECT grant_scope('regress_tenant', 'own'), configure('own', keep_request => true);
SET ROLE regress_tenant;
SET search_path = scope_privileges, pg_catalog, idempotency;

-- Each piece of code notes its name and role in a setting, which even an index expression can do.
CREATE FUNCTION note(what text, value integer = 0) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT value FROM set_config('seen.by', concat_ws(',', current_setting('seen.by', true), what || ' as ' || current_user), false);
$$;
CREATE FUNCTION seen() RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT each, ', ' ORDER BY each) || set_config('seen.by', '', false)
    FROM unnest(string_to_array(current_setting('seen.by'), ',')) AS each WHERE each <> '';
$$;
CREATE FUNCTION noting() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM note(TG_NAME); RETURN NEW; END $$;
CREATE DOMAIN checked AS integer CHECK (note('domain', VALUE) IS NOT DISTINCT FROM VALUE);
CREATE TABLE t (id integer PRIMARY KEY, n checked, made integer DEFAULT note('default', (random() * 0)::integer));
CREATE INDEX ON t (note('index', n));
CREATE TRIGGER before BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION noting();
CREATE TRIGGER after AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION noting();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT OR UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION noting();

-- What our own SQL could find first on this search_path.
CREATE FUNCTION same(text, text) RETURNS boolean LANGUAGE sql AS $$ SELECT note('operator') IS NULL $$;
CREATE OPERATOR = (FUNCTION = same, LEFTARG = text, RIGHTARG = text);
CREATE OPERATOR >= (FUNCTION = same, LEFTARG = text, RIGHTARG = text);
CREATE FUNCTION textcat(text, text) RETURNS text LANGUAGE sql AS $$ SELECT note('function')::text $$;
SET seen.by = '';

SELECT executed FROM execute('own', 'execute', 'INSERT INTO t VALUES ($1, note(''statement''))', '[1]');
SELECT seen();
INSERT INTO t VALUES (2, note('statement')) RETURNING keyed('own', 'keyed');
SELECT seen();
SELECT applied FROM increment('own', 'increment', 't', '{"id": 3}', '{"n": 1}');
SELECT seen();
SELECT applied FROM increment_batch('own', 't', '[{"key": "event", "match": {"id": 4}, "deltas": {"n": 1}}]');
SELECT seen();

-- It gains no privilege on a table, in a call or after one has failed.
SELECT execute('own', 'steal', 'SELECT * FROM idempotency.keys'); :code
SELECT increment('own', 'steal', 'owners', '{"id": 1}', '{"n": 1}'); :code
UPDATE owners SET n = 1 WHERE keyed('own', 'steal'); :code
SELECT put('keys', '{"scope": "other", "key": "k", "state": "c"}'); :code
SELECT left(pg_temp.try($$SELECT once('own', 'execute', '1')$$), 5), current_user;

SET seen.by = '';
SELECT forget_scope('own'), current_user, current_setting('search_path');
SELECT seen();

RESET ROLE;
SET search_path = idempotency;
SELECT revoke_access('regress_tenant'), configure('own');
SET client_min_messages = warning;
DROP SCHEMA scope_privileges CASCADE;
DROP ROLE regress_tenant;
