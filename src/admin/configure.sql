CREATE FUNCTION idempotency.configure(
    scope text, ttl interval = NULL, failure_ttl interval = NULL, spent_ttl interval = NULL,
    retry_for interval = NULL, keep_request boolean = false, notify boolean = false) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_configure';
COMMENT ON FUNCTION idempotency.configure(text, interval, interval, interval, interval, boolean, boolean)
IS 'states the whole policy of a scope and those within it, and says whether that changed it';

CREATE VIEW idempotency.policies WITH (security_barrier) AS
SELECT scope, ttl, failure_ttl, spent_ttl, retry_for, keep_request, notify
FROM idempotency._policies
WHERE idempotency._may_see(scope);
COMMENT ON VIEW idempotency.policies IS 'the scopes that have a policy';

