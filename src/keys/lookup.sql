CREATE FUNCTION idempotency.lookup(
    scope text, key text, request jsonb = NULL,
    OUT state text, OUT result jsonb, OUT body bytea, OUT run_id uuid,
    OUT lease_until timestamptz, OUT expires_at timestamptz)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lookup';
COMMENT ON FUNCTION idempotency.lookup(text, text, jsonb) IS
    'where a key stands, without waiting or writing';

CREATE FUNCTION idempotency.lookup_batch(scope text, keys text[])
RETURNS TABLE (key text, state text, result jsonb, run_id uuid)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lookup_batch';
COMMENT ON FUNCTION idempotency.lookup_batch(text, text[]) IS
    'where each key stands, in input order';

CREATE FUNCTION idempotency.inspect(scope text, key text) RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_inspect';
COMMENT ON FUNCTION idempotency.inspect(text, text) IS
    'all that is known of a key, without waiting or writing';

