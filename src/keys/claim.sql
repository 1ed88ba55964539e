CREATE FUNCTION idempotency.claim(
    scope text, key text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_claim';
COMMENT ON FUNCTION idempotency.claim(text, text, jsonb, interval, interval) IS
    'claims a key for this transaction, or returns its stored outcome';

CREATE FUNCTION idempotency.redeem(
    scope text, token text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_redeem';
COMMENT ON FUNCTION idempotency.redeem(text, text, jsonb, interval, interval) IS
    'claim, for a key that came from issue_token';

