CREATE FUNCTION idempotency._keyed_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idempotency_keyed_support';
COMMENT ON FUNCTION idempotency._keyed_support(internal) IS
    'private: takes a call of keyed out of its statement, for the planner';

CREATE FUNCTION idempotency.keyed(
    scope text, key text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL,
    expect_rows bigint = NULL) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE SUPPORT idempotency._keyed_support
AS 'MODULE_PATHNAME', 'idempotency_keyed';
COMMENT ON FUNCTION idempotency.keyed(text, text, jsonb, interval, interval, bigint) IS
    'makes the INSERT, UPDATE or DELETE around it run once, and replays its rows after that';

