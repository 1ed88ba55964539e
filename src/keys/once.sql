-- The high cost makes the planner try a query's other filters first.
CREATE FUNCTION idempotency.once(
    scope text, key text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL)
RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE COST 10000 AS 'MODULE_PATHNAME', 'idempotency_once';
COMMENT ON FUNCTION idempotency.once(text, text, jsonb, interval, interval) IS
    'records a key, and is true the first time';

CREATE FUNCTION idempotency.once_batch(
    scope text, keys text[], wait interval = NULL, ttl interval = NULL)
RETURNS SETOF text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_once_batch';
COMMENT ON FUNCTION idempotency.once_batch(text, text[], interval, interval) IS
    'records keys, and returns those that are new';

