-- idempotency @VERSION@, the plain-SQL edition.  "make" builds this file from src/plain.
--
-- Run it as the database's owner.  It is one statement, so it takes effect whole or not at all,
-- in any client.  It updates an older version in place, and leaves this version as it is.
DO $install$
DECLARE
    caller_path constant pg_catalog.text := pg_catalog.current_setting('search_path');
    caller_messages constant pg_catalog.text := pg_catalog.current_setting('client_min_messages');
    installed pg_catalog.text;
    object pg_catalog.text;
BEGIN
PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
PERFORM set_config('client_min_messages', 'warning', true);

-- Several instances of an application may run their migrations at once.
PERFORM pg_advisory_xact_lock(hashtextextended('idempotency-sql', 0));

IF current_setting('server_version_num')::integer < 140000 THEN
    RAISE feature_not_supported USING MESSAGE = 'idempotency needs PostgreSQL 14 or later';
ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'idempotency') THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database has the extension idempotency',
        HINT = 'The extension has all that the plain-SQL edition has, so leave this file out.';
ELSIF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'idempotency') THEN
    CREATE SCHEMA idempotency;
ELSIF EXISTS (SELECT FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND proname = '_sql_version') THEN
    installed := idempotency._sql_version();
ELSIF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
              AND refobjid = 'idempotency'::regnamespace AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass)) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'the schema idempotency is in use for something else',
        HINT = 'Rename that schema, or move its tables and functions out.';
END IF;

IF string_to_array(installed, '.')::integer[] > string_to_array('@VERSION@', '.')::integer[] THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('this database has version %s of the plain-SQL edition, which is newer than @VERSION@', installed),
        HINT = 'Run the file of that version, or of a later one.';
ELSIF installed IS DISTINCT FROM '@VERSION@' THEN

IF installed IS NOT NULL THEN
@UPDATE@
END IF;

@TABLES@
@FUNCTIONS@
@VIEWS@
CREATE OR REPLACE FUNCTION idempotency._sql_version() RETURNS text RETURN '@VERSION@';
CREATE OR REPLACE FUNCTION idempotency._sql_helpers() RETURNS text RETURN ' _sql_version _sql_helpers @HELPERS@ ';

-- Whoever may call a function needs its helpers too, also where default privileges withhold them.
FOR object IN SELECT oid::regprocedure FROM pg_proc
              WHERE pronamespace = 'idempotency'::regnamespace AND proname ^@ '_' AND NOT prosecdef LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', object);
END LOOP;

-- Under pg_tle this file is an extension's script, and pg_dump would leave its tables' rows out.
FOR object IN SELECT c.oid::regclass FROM pg_class AS c JOIN pg_depend AS d ON (d.classid, d.objid) = (c.tableoid, c.oid)
              WHERE c.relnamespace = 'idempotency'::regnamespace AND c.relkind = 'r' AND d.deptype = 'e'
                AND NOT EXISTS (SELECT FROM pg_extension WHERE c.oid = ANY (extconfig)) LOOP
    PERFORM pg_extension_config_dump(object::regclass, '');
END LOOP;

END IF;
PERFORM set_config('client_min_messages', caller_messages, true);
PERFORM set_config('search_path', caller_path, true);
END $install$;
