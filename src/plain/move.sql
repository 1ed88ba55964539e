-- Moves a database from the plain-SQL edition to the extension of the same version.
--
-- Run it as a superuser, once the extension's files are on the server.  It is one statement, so it
-- keeps every key, lease, stream, policy and grant, or changes nothing.  Calls wait until it commits.
DO $move$
DECLARE
    caller_path constant pg_catalog.text := pg_catalog.current_setting('search_path');
    tables constant pg_catalog.text[] := '{keys,_work,_policies}';
    has_one boolean := false;
    plain_version pg_catalog.text;
    helpers pg_catalog.text;
    owner pg_catalog.regrole;
    wrapper pg_catalog.oid;
    routines pg_catalog.text[];
    views pg_catalog.text[];
    relations pg_catalog.text[];
    grants pg_catalog.text[];
    item pg_catalog.text;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    IF to_regprocedure('idempotency._sql_version()') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database does not have the plain-SQL edition of idempotency';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = 'the move needs the isolation level READ COMMITTED',
            DETAIL = 'An older snapshot would miss the keys that commit while it waits for them.';
    END IF;

    -- Callers take these in different orders, so waiting for one while holding another could deadlock.
    item := 'keys';
    LOOP
        BEGIN
            EXECUTE format('LOCK idempotency.%I', item);
            has_one := true;
            FOREACH item IN ARRAY tables LOOP
                EXECUTE format('LOCK idempotency.%I NOWAIT', item);
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF NOT has_one THEN
                RAISE;
            END IF;
            has_one := false;
        END;
    END LOOP;

    -- These two functions are read in place of being called, since a superuser has no reason to trust them.
    plain_version := substring(pg_get_function_sqlbody('idempotency._sql_version()'::regprocedure) FROM '[0-9][0-9.]*');
    helpers := pg_get_function_sqlbody('idempotency._sql_helpers()'::regprocedure);
    IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'idempotency' AND default_version = plain_version) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this server does not have version %s of the extension idempotency', plain_version),
            HINT = 'Install the extension, and update the plain-SQL edition to the same version.';
    END IF;

    SELECT string_agg(added.name, ', ' ORDER BY added.name) INTO item FROM (
        SELECT pg_describe_object(d.classid, d.objid, 0)
        FROM pg_depend AS d JOIN pg_class AS c ON (d.refclassid, d.refobjid) = (c.tableoid, c.oid)
        WHERE c.relnamespace = 'idempotency'::regnamespace AND d.deptype = 'a' AND (d.classid, d.objid) NOT IN (
            SELECT tableoid, oid FROM pg_trigger WHERE tgname IN ('claim_is_finished', 'claim_is_kept')
            UNION ALL
            SELECT tableoid, oid FROM pg_constraint WHERE contype IN ('p', 'n', 't'))
        UNION
        SELECT 'row security on ' || oid::regclass FROM pg_class
        WHERE relnamespace = 'idempotency'::regnamespace AND relrowsecurity) AS added (name);
    IF item IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'the move would lose objects that were added to the tables of idempotency',
            DETAIL = format('They are: %s.', item), HINT = 'Drop them, and create them again after the move.';
    END IF;

    -- Under pg_tle, the objects belong to an extension of another name.
    SELECT refobjid INTO wrapper FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = 'idempotency.keys'::regclass AND deptype = 'e';
    FOR item IN SELECT format('ALTER EXTENSION %I DROP %s %s', e.extname, o.type, o.identity)
                FROM pg_extension AS e JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid),
                     pg_identify_object(d.classid, d.objid, 0) AS o
                WHERE e.oid = wrapper AND d.deptype = 'e' AND o.type <> 'type' LOOP
        EXECUTE item;
    END LOOP;
    FOR item IN SELECT format('DROP EXTENSION %I', extname) FROM pg_extension WHERE oid = wrapper LOOP
        EXECUTE item;
    END LOOP;

    -- The schema stays, with its privileges.  Those of its objects are given again by name.
    SELECT relowner INTO owner FROM pg_class WHERE oid = 'idempotency.keys'::regclass;
    SELECT array_agg(oid::regprocedure::text) INTO routines FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace;
    SELECT array_agg(oid::regclass::text), array_agg(oid::regclass::text) FILTER (WHERE relkind = 'v') INTO relations, views
    FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace AND relkind IN ('r', 'v');
    grants := ARRAY(
        SELECT format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', oid::regprocedure) FROM pg_proc
        WHERE pronamespace = 'idempotency'::regnamespace AND NOT proname ^@ '_' AND proacl IS NOT NULL) || ARRAY(
        SELECT format('GRANT %s %s TO %s%s', a.privilege_type, o.object,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (SELECT 'ON ' || oid::regclass, relacl FROM pg_class WHERE oid::regclass::text = ANY (relations)
              UNION ALL
              SELECT format('(%I) ON %s', attname, attrelid::regclass), attacl FROM pg_attribute
              WHERE attrelid = ANY (relations::regclass[])
              UNION ALL
              SELECT 'ON ROUTINE ' || oid::regprocedure, proacl FROM pg_proc
              WHERE pronamespace = 'idempotency'::regnamespace AND NOT proname ^@ '_') AS o (object, acl),
             aclexplode(o.acl) AS a
        WHERE a.grantee <> owner OR a.privilege_type = 'EXECUTE');

    -- Nothing cascades, so a user's view or function that needs one of these stops the move.
    DROP TRIGGER claim_is_finished ON idempotency.keys;
    DROP TRIGGER claim_is_kept ON idempotency.keys;
    EXECUTE 'DROP VIEW ' || array_to_string(views, ', ');
    EXECUTE 'DROP ROUTINE ' || array_to_string(routines, ', ');
    DROP SEQUENCE idempotency._replays;
    CREATE SCHEMA idempotency_moving;
    FOREACH item IN ARRAY tables LOOP
        EXECUTE format('ALTER TABLE idempotency.%I SET SCHEMA idempotency_moving', item);
    END LOOP;

    CREATE EXTENSION idempotency;
    SELECT string_agg(name, ', ') INTO item FROM unnest(views || routines) AS name
    WHERE CASE WHEN name = ANY (views) THEN to_regclass(name) IS NULL
               ELSE strpos(helpers, ' ' || substring(name FROM '[.]([^(]*)') || ' ') = 0 AND to_regprocedure(name) IS NULL END;
    IF item IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'the move would lose objects that were added to the schema idempotency',
            DETAIL = format('They are: %s.', item), HINT = 'Move them to another schema.';
    END IF;

    FOR item IN
        SELECT format('ALTER TABLE idempotency.%I %s', c.relname, change) FROM pg_class AS c, LATERAL (
            SELECT format('SET (%I = %L)', option_name, option_value) FROM pg_options_to_table(c.reloptions)
            UNION ALL SELECT format('SET TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid = c.reltablespace
            UNION ALL SELECT 'REPLICA IDENTITY FULL' WHERE c.relreplident = 'f') AS changes (change)
        WHERE c.relnamespace = 'idempotency_moving'::regnamespace AND c.relkind = 'r'
    LOOP
        EXECUTE item;
    END LOOP;

    -- A placeholder commits only if its trigger was disabled.  Its key is unknown, and must stay so.
    INSERT INTO idempotency.keys SELECT * FROM idempotency_moving.keys WHERE state <> 'p';
    INSERT INTO idempotency.keys (scope, key, state, digest, written_at)
    SELECT scope, key, 'u', digest, written_at FROM idempotency_moving.keys WHERE state = 'p';
    INSERT INTO idempotency._work SELECT * FROM idempotency_moving._work;
    INSERT INTO idempotency._policies SELECT * FROM idempotency_moving._policies;
    DROP TABLE idempotency_moving.keys, idempotency_moving._work, idempotency_moving._policies;
    DROP SCHEMA idempotency_moving;

    FOREACH item IN ARRAY grants LOOP
        EXECUTE item;
    END LOOP;
    PERFORM idempotency.grant_access(owner);

    -- Whoever could use the keys can use the tables and views that are new, as after grant_access.
    FOR item IN
        SELECT format('GRANT %s ON %s TO %s%s', a.privilege_type, c.oid::regclass,
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM pg_class AS k, aclexplode(k.relacl) AS a, pg_class AS c
        WHERE k.oid = 'idempotency.keys'::regclass AND a.grantee <> k.relowner
          AND c.relnamespace = k.relnamespace AND c.relkind IN ('r', 'v') AND c.oid <> ALL (relations::regclass[])
          AND (a.privilege_type = 'SELECT' OR (c.relname = '_lane_checks' AND a.privilege_type IN ('INSERT', 'UPDATE', 'DELETE')))
    LOOP
        EXECUTE item;
    END LOOP;
    ANALYZE idempotency.keys, idempotency._work;
    PERFORM set_config('search_path', caller_path, true);
END $move$;
