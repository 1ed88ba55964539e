CREATE FUNCTION idempotency.complete(
    scope text, key text, result jsonb = NULL, fence bigint = NULL, body bytea = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_complete';
COMMENT ON FUNCTION idempotency.complete(text, text, jsonb, bigint, bytea) IS
    'stores the outcome of a claim, or of a lease by its fence';

CREATE FUNCTION idempotency.fail(
    scope text, key text, result jsonb = NULL, fence bigint = NULL, body bytea = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_fail';
COMMENT ON FUNCTION idempotency.fail(text, text, jsonb, bigint, bytea) IS
    'stores a final refusal, which replays with failed true';

CREATE FUNCTION idempotency.release(
    scope text, key text, fence bigint = NULL, retry_in interval = NULL, error jsonb = NULL,
    outcome_unknown boolean = NULL)
RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_release';
COMMENT ON FUNCTION idempotency.release(text, text, bigint, interval, jsonb, boolean) IS
    'gives up a claim or a lease, so that it can be tried again';

