-- The PL/pgSQL block behind distribute().  Its caller begins it by declaring move_keys,
-- share_policies and grant_tables.  With all false, it only copies the grants on what is not distributed.
-- search_path is fixed.
--
-- Every node makes its own copy of an extension's tables, so Citus neither replaces a worker's
-- copy nor sends it the privileges.

    -- Runs on each worker outside this transaction, so it could wait for a lock of ours that no
    -- deadlock check would see.  Hence the timeout.
    on_workers constant text =
        'BEGIN SET LOCAL lock_timeout = ''10s''; SET LOCAL search_path = pg_catalog, pg_temp; %s; END';
    problem text;
    is_local boolean;
    grants text;
BEGIN
    IF move_keys THEN
        -- Under an older snapshot, the copy would leave out the latest keys.
        IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
            RAISE feature_not_supported USING
                MESSAGE = 'cannot distribute idempotency keys above READ COMMITTED',
                HINT = 'Run this transaction at READ COMMITTED.';
        END IF;
        LOCK idempotency.keys, idempotency._work, idempotency._lane_checks IN ACCESS EXCLUSIVE MODE;
    END IF;

    -- Another caller may have done it while this one waited for the lock.
    IF move_keys AND 'idempotency.keys'::regclass NOT IN (SELECT logicalrelid FROM pg_dist_partition)
    THEN
        -- take does not work on distributed tables, so nobody would ever run these.
        SELECT format('The task with key "%s" in scope "%s" is %s.', key, scope, state) INTO problem
        FROM idempotency.pending WHERE queue IS NOT NULL LIMIT 1;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'cannot distribute idempotency keys while tasks are unfinished',
                DETAIL = problem,
                HINT = 'Finish or cancel the tasks that idempotency.pending lists.';
        END IF;

        -- A database that is still at 0.1.0 has neither table.
        IF to_regclass('idempotency._policies') IS NOT NULL THEN
            share_policies = EXISTS (TABLE idempotency._policies);
            IF EXISTS (TABLE idempotency.access) THEN
                RAISE feature_not_supported USING
                    MESSAGE = 'cannot distribute idempotency keys while roles are confined to scopes',
                    HINT = 'Call revoke_access for the roles that idempotency.access lists.';
            END IF;
        END IF;

        -- Citus records a new colocation group under the default collation, although our key is
        -- "C", and users' tables would then fail to join it.  Leaving the group records it anew.
        PERFORM create_distributed_table('idempotency.keys', 'key', colocate_with => 'none');
        PERFORM update_distributed_table_colocation('idempotency.keys', colocate_with => 'none');
        PERFORM create_distributed_table('idempotency._work', 'key', colocate_with => 'idempotency.keys');

        -- Keys that were recorded through a worker lie in its own copy of the table, and would be
        -- forgotten.  Citus has locked out the writers by now.  A separate connection still sees
        -- a plain table there, or none if this transaction created the extension.
        SELECT format('Node %s:%s answered: %s', nodename, nodeport, result) INTO problem
        FROM run_command_on_workers(format('DO %L', format(on_workers, $check$
            IF to_regclass('idempotency.keys') IS NULL THEN RETURN; END IF;
            IF EXISTS (TABLE idempotency.keys) OR EXISTS (TABLE idempotency._work)
            THEN RAISE 'this node has keys of its own'; END IF$check$)))
        WHERE NOT success LIMIT 1;
        IF FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'cannot distribute idempotency keys unless the workers'' tables are empty',
                DETAIL = problem,
                HINT = 'Move the rows of idempotency.keys and idempotency._work from that node to '
                       'the coordinator, or delete them.';
        END IF;

        -- This time the lock reaches every node, so that no open transaction goes on reading directly.
        LOCK idempotency.keys, idempotency._work IN ACCESS EXCLUSIVE MODE;
        PERFORM truncate_local_data_after_distributing_table('idempotency.keys');
        PERFORM truncate_local_data_after_distributing_table('idempotency._work');
        DELETE FROM idempotency._lane_checks;
    END IF;

    -- Until there is a policy, each node reads its own empty table, which costs no query.  Citus
    -- refuses a table with a trigger, and nothing caches a table that Citus manages.
    IF share_policies THEN
        LOCK idempotency._policies IN ACCESS EXCLUSIVE MODE;
    END IF;
    IF share_policies AND to_regclass('idempotency._policies') NOT IN (SELECT logicalrelid FROM pg_dist_partition)
    THEN
        DROP TRIGGER changed ON idempotency._policies;
        -- Every call will now read it by SQL, also as a role whose grants are older than the table.
        EXECUTE (SELECT 'GRANT SELECT ON idempotency._policies TO ' || string_agg(DISTINCT
                     CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', ')
                 FROM pg_class AS c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) AS a
                 WHERE c.oid = 'idempotency.keys'::regclass AND a.privilege_type = 'SELECT');
        PERFORM create_reference_table('idempotency._policies');
        PERFORM truncate_local_data_after_distributing_table('idempotency._policies');
    END IF;

    FOR is_local, grants IN
        SELECT c.oid NOT IN (SELECT logicalrelid FROM pg_dist_partition),
               string_agg(format('GRANT %s ON %s TO %s%s', a.privilege_type, c.oid::regclass,
                   CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                   CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END), '; ')
        FROM pg_extension AS e
        JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid
        JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid
        CROSS JOIN aclexplode(c.relacl) AS a
        WHERE e.extname = 'idempotency' AND d.deptype = 'e'
          AND a.grantor = c.relowner AND a.grantee <> c.relowner
          AND c.relname <> '_lane_checks'
          AND (grant_tables OR c.oid NOT IN (SELECT logicalrelid FROM pg_dist_partition))
        GROUP BY 1 ORDER BY 1 DESC
    LOOP
        -- Citus passes a GRANT on a distributed table to the workers itself.
        IF NOT is_local THEN
            EXECUTE grants;
            CONTINUE;
        END IF;

        -- These commit on their own.  If the caller rolls back, they are of no use to a role that
        -- lacks USAGE on the schema.
        SELECT format('Node %s:%s answered: %s', nodename, nodeport, result) INTO problem
        FROM run_command_on_workers(format('DO %L', format(on_workers, grants)))
        WHERE NOT success LIMIT 1;
        IF FOUND THEN
            RAISE WARNING USING ERRCODE = '01007',
                MESSAGE = 'could not grant access to the idempotency views on every worker',
                DETAIL = problem,
                HINT = 'Call idempotency.distribute after this transaction commits.';
        END IF;
    END LOOP;
END
