CREATE FUNCTION idempotency.execute(
    scope text, key text, statement text, params jsonb = '[]', request jsonb = NULL,
    wait interval = NULL, ttl interval = NULL, expect_rows bigint = NULL,
    OUT executed boolean, OUT result jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE COST 1000 AS 'MODULE_PATHNAME', 'idempotency_execute';
COMMENT ON FUNCTION idempotency.execute(
    text, text, text, jsonb, jsonb, interval, interval, bigint) IS
    'runs a statement the first time that a key is used, and replays its result after that';

