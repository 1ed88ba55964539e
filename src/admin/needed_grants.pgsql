-- What grant_access must grant: each privilege, its object, and whether the caller may grant it.
-- $1 is read_only.  They are granted one at a time, since one GRANT acts as only one of the
-- caller's roles.  search_path is fixed.
SELECT 'USAGE', 'schema idempotency', has_schema_privilege('idempotency', 'USAGE WITH GRANT OPTION')
UNION ALL
(SELECT privilege, format('table idempotency.%I', c.relname),
        has_table_privilege(c.oid, privilege || ' WITH GRANT OPTION')
 FROM pg_extension AS e
 JOIN pg_depend AS d ON d.refclassid = e.tableoid AND d.refobjid = e.oid
 JOIN pg_class AS c ON d.classid = c.tableoid AND d.objid = c.oid
 CROSS JOIN unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
 WHERE e.extname = 'idempotency' AND d.deptype = 'e' AND c.relkind IN ('r', 'v')
   AND c.relnamespace = e.extnamespace
   AND (privilege = 'SELECT' OR (c.relkind = 'r' AND NOT $1 AND c.relname NOT IN ('_policies', '_grants')))
 ORDER BY 2, 1)
