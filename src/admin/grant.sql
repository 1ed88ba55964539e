CREATE FUNCTION idempotency.grant_access(grantee regrole, read_only boolean = false) RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_grant_access';
COMMENT ON FUNCTION idempotency.grant_access(regrole, boolean) IS
    'lets a role use the extension, or only read it, in every scope';

