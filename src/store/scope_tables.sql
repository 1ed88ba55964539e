-- A change to either table makes every session read it again, when the change commits.
CREATE FUNCTION idempotency._scopes_changed() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idempotency_scopes_changed';
COMMENT ON FUNCTION idempotency._scopes_changed() IS
    'private: tells all sessions that a policy or a grant has changed';

-- rows.c lists these columns in the same order.
CREATE TABLE idempotency._policies (
    scope        text COLLATE "C" PRIMARY KEY,
    ttl          interval,
    failure_ttl  interval,
    spent_ttl    interval,
    retry_for    interval,
    keep_request boolean NOT NULL,
    notify       boolean NOT NULL
) USING heap;
COMMENT ON TABLE idempotency._policies IS 'private: what configure has stated for each scope';

-- A dump writes a regrole as its name, so a restore finds the role under its new OID.
CREATE TABLE idempotency._grants (
    scope     text COLLATE "C",
    grantee   regrole,
    read_only boolean NOT NULL,
    PRIMARY KEY (grantee, scope)
) USING heap;
COMMENT ON TABLE idempotency._grants IS 'private: the scopes that grant_scope has given each role';

-- Logical replication fires only row triggers, and only those that are enabled always.
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON idempotency._policies
FOR EACH ROW EXECUTE FUNCTION idempotency._scopes_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON idempotency._grants
FOR EACH ROW EXECUTE FUNCTION idempotency._scopes_changed();
ALTER TABLE idempotency._policies ENABLE ALWAYS TRIGGER changed;
ALTER TABLE idempotency._grants ENABLE ALWAYS TRIGGER changed;

-- A dropped role would be dumped as its OID, which another role may have where it is restored.
SELECT pg_extension_config_dump('idempotency._policies', '');
SELECT pg_extension_config_dump('idempotency._grants', 'WHERE grantee IN (SELECT oid FROM pg_roles)');

