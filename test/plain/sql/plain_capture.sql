-- Nothing on a caller's search_path, or in pg_temp, stands in for one of the server's own objects.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- A function fixes its path, or was bound when it was created, or is one of these.
SELECT string_agg(proname, ' ' ORDER BY proname) FROM pg_proc
WHERE pronamespace = 'idempotency'::regnamespace AND prosqlbody IS NULL
  AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false);
SELECT proname, has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc
WHERE pronamespace = 'idempotency'::regnamespace AND prosecdef;

-- A twin that raises, for each function that the edition names, and for each operator.
CREATE SCHEMA trap;
DO $$
DECLARE
    words constant text[] := ARRAY(SELECT DISTINCT m[1] FROM pg_proc, regexp_matches(prosrc, '(\w+)\(', 'g') AS m
                                   WHERE pronamespace = 'idempotency'::regnamespace);
    twin record;
BEGIN
    FOR twin IN SELECT p.proname, pg_get_function_identity_arguments(p.oid) AS arguments, o.oprname, o.oprleft, o.oprright
                FROM pg_proc AS p LEFT JOIN pg_operator AS o ON o.oprcode = p.oid AND o.oprleft <> 0
                WHERE p.pronamespace = 'pg_catalog'::regnamespace AND p.proallargtypes IS NULL
                  AND NOT p.proargtypes::oid[] && '{internal,cstring,\"any\"}'::regtype[]::oid[]
                  AND (p.proname = ANY (words) OR o.oprleft::regtype::text ~ '^(text|jsonb|bytea|"char"|integer|bigint|oid|interval|timestamp|any)')
    LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION trap.%I(%s) RETURNS boolean LANGUAGE plpgsql AS %L',
                       twin.proname, twin.arguments, format('BEGIN RAISE %L; END', 'captured by ' || twin.proname));
        CONTINUE WHEN twin.oprname IS NULL;
        EXECUTE format('CREATE OPERATOR trap.%s (FUNCTION = trap.%I, LEFTARG = %s, RIGHTARG = %s)',
                       twin.oprname, twin.proname, twin.oprleft::regtype, twin.oprright::regtype);
    END LOOP;
END $$;

-- The caller's own trigger and statement still find their table through the path.
CREATE TABLE trap.totals (name text PRIMARY KEY, n integer DEFAULT 1, day date, tags text[]);
CREATE TABLE trap.log (name text);
CREATE FUNCTION trap.log_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (NEW.name); RETURN NEW; END $$;
CREATE TRIGGER log_write BEFORE INSERT OR UPDATE ON trap.totals FOR EACH ROW EXECUTE FUNCTION trap.log_write();

-- A new session has compiled nothing yet.
\c
SELECT format('CREATE DOMAIN pg_temp.%I AS pg_catalog.int4 CHECK (false)', name)
FROM unnest('{text,jsonb,bytea,uuid,oid,timestamptz,date,record,refcursor,regclass,regtype,tid,int4,int8,bool}'::text[]) AS name
\set ECHO none
\gexec
\set ECHO all
CREATE TEMP TABLE pg_class ();
CREATE TEMP TABLE pg_type ();
CREATE TEMP TABLE pg_attrdef ();
SET search_path = pg_temp, trap, pg_catalog, idempotency;
SELECT 1 = 1; :code

SELECT configure('trap', '1 day', '1 hour', '1 day', '1 day', true), make_key('a', 'b');
BEGIN;
SELECT claimed FROM claim('other', 'claim', '{"a": [1, {"b": null}]}');
SELECT complete('other', 'claim', '1');
SELECT claimed FROM claim('other', 'claim');
SELECT complete('other', 'claim'); :code
ROLLBACK;
BEGIN;
SELECT once('other', 'claim');
SELECT claimed FROM claim('trap', 'claim', '{"a": 1}', wait => '1s');
SELECT add('totals', '{"name": "a"}', '{"n": 1}');
SELECT add_batch('totals', '[{"match": {"name": "a"}, "max": {"day": "2026-07-01"}}, {"match": {"name": "b"}, "deltas": {"n": 1}}]');
SELECT fail('trap', 'claim');
SELECT issue_token('trap') AS token \gset
SELECT claimed FROM redeem('trap', :'token');
SELECT release('trap', :'token');
COMMIT;
SELECT once('trap', 'once'), once_batch('trap', '{a}'), advance('trap', 'stream', 5);
SELECT * FROM execute('trap', 'rows', 'SELECT 1; INSERT INTO log VALUES (''x'') RETURNING *');
SELECT * FROM execute('trap', 'count', 'INSERT INTO totals (name, tags) VALUES ($1, $2)', '["c", ["d"]]');
SELECT * FROM increment('trap', 'increment', 'totals', '{"name": "a"}', '{"n": 1}');
SELECT * FROM increment_batch('trap', 'totals', '[{"key": 1, "match": {"name": "d"}, "deltas": {"n": 1}}]');
SELECT * FROM put('totals', '[{"name": "a", "n": 9, "tags": ["x"]}, {"name": "e", "n": 1}]', version => '{n}');
SELECT fence FROM lease('trap', 'lease', '1 hour', require => '{a}') \gset
SELECT preempted, checkpoint('trap', 'lease', :fence, 's'), release('trap', 'lease', :fence) FROM renew('trap', 'lease', :fence, '1 hour');
SELECT abandon(scope, key, fence) FROM take_key('trap', 'lease', '1 hour');
SELECT state, pg_catalog.jsonb_exists(inspect('trap', 'once'), 'state') FROM lookup('trap', 'once');
SELECT * FROM lookup_batch('trap', '{once}');
SELECT set_ttl('trap', 'once', '1us'), redact('trap', 'a'), forget('other', 'claim'), grant_access('plain_owner');
CALL purge() \gset
SELECT forget_scope('trap'), configure('trap');
TABLE log;

\c
SET client_min_messages = warning;
DROP SCHEMA trap CASCADE;
