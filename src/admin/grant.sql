CREATE FUNCTION idempotency.grant_access(grantee regrole, read_only boolean = false) RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_grant_access';
COMMENT ON FUNCTION idempotency.grant_access(regrole, boolean) IS
    'lets a role use the extension, or only read it, in every scope';

CREATE FUNCTION idempotency.grant_scope(grantee regrole, scope text, read_only boolean = false)
RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_grant_scope';
COMMENT ON FUNCTION idempotency.grant_scope(regrole, text, boolean) IS
    'lets a role use, or only read, the keys within a scope and no others';

CREATE FUNCTION idempotency.revoke_access(grantee regrole) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_revoke_access';
COMMENT ON FUNCTION idempotency.revoke_access(regrole) IS
    'takes back all that grant_access and grant_scope gave a role';

-- It leaves out the rows of roles that have lost their mark, as to DROP OWNED.  The slice
-- decompresses the list once, where aclexplode would do so for each entry.
CREATE VIEW idempotency.access WITH (security_barrier) AS
SELECT grantee, scope, read_only
FROM idempotency._grants
WHERE idempotency._may_see(scope) AND (idempotency._may_see('') OR pg_has_role(grantee, 'USAGE'))
  AND grantee IN (SELECT a.grantee FROM pg_class AS c, aclexplode(c.relacl[:]) AS a
                  WHERE c.oid = 'idempotency._confined'::regclass AND a.privilege_type = 'REFERENCES');
COMMENT ON VIEW idempotency.access IS 'the scopes that grant_scope has given each role';

