-- Installing, updating, and moving to the extension.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
\set install `cat "$PLAIN_SQL"`
\set move `cat "$(dirname "$PLAIN_SQL")/src/plain/move.sql"`
CREATE ROLE regress_plain_app;
CREATE ROLE regress_plain_reader;
CREATE DATABASE regress_plain_install OWNER plain_owner;
\c regress_plain_install plain_owner
\set ECHO none
CREATE FUNCTION run(script text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE script; END $$;
-- Changes with any write to a row of the catalog about the schema's objects.
CREATE FUNCTION catalog() RETURNS text LANGUAGE sql AS $$
    SELECT md5(string_agg(version, ' ' ORDER BY version)) FROM (
        SELECT concat(oid, xmin) FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace
        UNION ALL SELECT concat(oid, xmin) FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace) AS objects (version) $$;
\set ECHO all

-- It leaves another's schema alone.
BEGIN;
CREATE SCHEMA idempotency CREATE TABLE keys (mine integer);
SELECT run(:'install'); :code
ROLLBACK;

-- As one string, in a migration's transaction, where new functions are not everyone's.
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
BEGIN;
SET LOCAL search_path = public;
:install
SHOW search_path;
SELECT idempotency.once('s', 'once', '{"a": 1}');
COMMIT;
-- As after a restore without privileges.
REVOKE ALL ON idempotency._replays FROM PUBLIC;
SELECT idempotency.grant_access('regress_plain_app'), idempotency.grant_access('regress_plain_reader', true);
GRANT EXECUTE ON FUNCTION idempotency.once, idempotency.complete, idempotency.advance TO regress_plain_app;
GRANT UPDATE (ttl) ON idempotency._policies TO regress_plain_reader WITH GRANT OPTION;
SELECT idempotency.configure('s', ttl => '1 year'), idempotency.advance('s', 'feed', 7);
SELECT fence FROM idempotency.lease('s', 'lease', '1 hour') \gset

-- Running it again changes nothing.
SELECT catalog() AS before \gset
SELECT run(:'install'), catalog() = :'before';

-- It refuses to go back, and updates an older version in place.
CREATE OR REPLACE FUNCTION idempotency._sql_version() RETURNS text RETURN '0.10.0';
SELECT run(:'install'); :code
CREATE OR REPLACE FUNCTION idempotency._sql_version() RETURNS text RETURN '0.1.9';
ALTER TABLE idempotency._work DROP settling;
DROP FUNCTION idempotency.inspect;
\c - postgres
SELECT run(:'move'); :code
\c - plain_owner
SELECT run(:'install');
SELECT idempotency._sql_version() <> '0.1.9', idempotency.inspect('s', 'once') -> 'state', idempotency.redact('s', 'once');

-- A move that fails changes nothing.
SELECT catalog() AS before \gset
SELECT run(:'move'); :code
\c - postgres
\set VERBOSITY terse
BEGIN;
CREATE VIEW mine AS SELECT * FROM idempotency.pending;
SELECT run(:'move'); :code
ROLLBACK;
\set VERBOSITY default
BEGIN;
CREATE INDEX by_scope ON idempotency.keys (scope);
ALTER TABLE idempotency.keys ADD CHECK (length(key) < 50), ENABLE ROW LEVEL SECURITY;
SELECT run(:'move'); :code
ROLLBACK;
BEGIN;
CREATE FUNCTION idempotency._mine() RETURNS integer RETURN 1;
SELECT run(:'move'); :code
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT run(:'move'); :code
ROLLBACK;
SELECT catalog() = :'before';

-- One that works keeps keys, leases, streams, policies and grants, and a key that is in doubt.
ALTER TABLE idempotency.keys DISABLE TRIGGER claim_is_finished;
SELECT claimed FROM idempotency.claim('s', 'leaked');
ALTER TABLE idempotency.keys SET (fillfactor = 70), REPLICA IDENTITY FULL;
SET ROLE regress_plain_app;
SELECT idempotency.once('s', 'once');
RESET ROLE;
:move
SELECT reloptions, relreplident FROM pg_class WHERE oid = 'idempotency.keys'::regclass;
SELECT count(*) FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND prolang <> (SELECT oid FROM pg_language WHERE lanname = 'c');
SELECT state FROM idempotency.lookup('s', 'leaked');
SELECT has_column_privilege('regress_plain_reader', 'idempotency._policies', 'ttl', 'UPDATE WITH GRANT OPTION');
SET ROLE regress_plain_app;
SELECT idempotency.once('s', 'once', '{"a": 1}'), idempotency.complete('s', 'lease', '1', :fence), idempotency.advance('s', 'feed', 8);
SELECT idempotency.forget('s', 'once'); :code
SELECT submitted FROM idempotency.submit('s', 'task', lane => 'l');
SET ROLE regress_plain_reader;
SELECT scope, ttl FROM idempotency.policies;
SELECT count(*) FROM idempotency.access;
DELETE FROM idempotency.keys; :code
SET ROLE plain_owner;
SELECT idempotency.forget('s', 'once');
RESET ROLE;

-- Neither script runs beside the extension.
SELECT run(:'install'); :code
SELECT run(:'move'); :code

\c plain postgres
DROP DATABASE regress_plain_install;
DROP ROLE regress_plain_app, regress_plain_reader;
