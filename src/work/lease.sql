CREATE FUNCTION idempotency.lease(
    scope text, key text, duration interval, request jsonb = NULL, wait interval = NULL,
    ttl interval = NULL, on_lapse text = 'retry', holder text = NULL, require text[] = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean,
    OUT fence bigint, OUT run_id uuid, OUT attempt integer, OUT steps jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lease';
COMMENT ON FUNCTION idempotency.lease(
    text, text, interval, jsonb, interval, interval, text, text, text[]) IS
    'leases a key for work outside the database, or returns its stored outcome';

CREATE FUNCTION idempotency.renew(
    scope text, key text, fence bigint, duration interval,
    OUT lease_until timestamptz, OUT preempted boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_renew';
COMMENT ON FUNCTION idempotency.renew(text, text, bigint, interval) IS
    'extends a lease, and says whether an urgent task waits';

CREATE FUNCTION idempotency.checkpoint(
    scope text, key text, fence bigint, step text, result jsonb = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_checkpoint';
COMMENT ON FUNCTION idempotency.checkpoint(text, text, bigint, text, jsonb) IS
    'records a step''s result for later attempts, and returns the first one recorded';

