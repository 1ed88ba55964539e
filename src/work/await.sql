CREATE FUNCTION idempotency.await(
    scope text, key text, timeout interval, run_id uuid = NULL,
    OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_await';
COMMENT ON FUNCTION idempotency.await(text, text, interval, uuid) IS
    'waits until a key is finished, and returns its outcome';

