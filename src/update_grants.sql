-- The end of the update.  A role that could read the keys can read the new tables and views too,
-- as if grant_access had been called for it again.
DO $$
DECLARE
    added constant regclass[] = ARRAY(
        SELECT c.oid
        FROM pg_extension AS e
        JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
        JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid
        WHERE e.extname = 'idempotency' AND c.relkind IN ('r', 'v')
          AND c.relname NOT IN ('keys', '_work', '_lane_checks', '_work_states', 'pending', 'failures',
                                'increments', 'stats', 'counters'));
    command text;
BEGIN
    FOR command IN
        SELECT format('GRANT SELECT ON %s TO %s%s', array_to_string(added, ', '),
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
        FROM pg_class AS c, aclexplode(c.relacl) AS a
        WHERE c.oid = 'idempotency.keys'::regclass AND a.privilege_type = 'SELECT'
    LOOP
        EXECUTE command;
    END LOOP;

    -- Otherwise pg_dump would take these grants for the extension's own, and leave them out.
    DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = ANY (added);
END $$;
