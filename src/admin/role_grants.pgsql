-- What role $1 has on the extension's schema, tables and views, in its own name, and what it needs
-- as a confined role.  The views that are security barriers are those that hide others' rows.
-- confine.c puts a SELECT after this.  search_path is fixed.
WITH relations AS (
    SELECT c.oid::regclass AS name, c.*
    FROM pg_extension AS e
    JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
    JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid
    WHERE e.extname = 'idempotency' AND c.relkind IN ('r', 'v')),
held (privilege, object, grantor) AS (
    SELECT privilege_type, object, grantor
    FROM (SELECT name::text, relowner, relacl FROM relations
          UNION ALL
          SELECT 'SCHEMA idempotency', nspowner, nspacl FROM pg_namespace WHERE nspname = 'idempotency')
         AS each_object (object, owner, acl), aclexplode(acl[:]) -- the slice decompresses it once
    WHERE grantee = $1 AND grantee <> owner
      AND privilege_type IN ('USAGE', 'SELECT', 'INSERT', 'UPDATE', 'DELETE', 'REFERENCES')),
needed (privilege, object) AS (
    VALUES ('USAGE', 'SCHEMA idempotency'), ('REFERENCES', 'idempotency._confined')
    UNION ALL
    SELECT 'SELECT', name::text FROM relations WHERE 'security_barrier=true' = ANY (reloptions)),
-- What would let it go around its scopes, whichever role it has that from.
too_much (object) AS (
    SELECT name::text FROM relations
    WHERE (relkind = 'r' OR relname = '_work_states')
      AND (has_any_column_privilege($1, name, 'SELECT, INSERT, UPDATE, REFERENCES')
           OR has_table_privilege($1, name, 'DELETE, TRUNCATE, TRIGGER')))
