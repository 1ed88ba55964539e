CREATE FUNCTION idempotency.submit(
    scope text, key text, request jsonb = NULL, priority integer = 50, run_at timestamptz = NULL,
    max_attempts integer = 10, deadline interval = NULL, stop_when jsonb = NULL, queue text = NULL,
    lane text = NULL, on_lapse text = 'retry', require text[] = NULL, ttl interval = NULL,
    OUT submitted boolean, OUT run_id uuid, OUT state text, OUT result jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_submit';
COMMENT ON FUNCTION idempotency.submit(
    text, text, jsonb, integer, timestamptz, integer, interval, jsonb, text, text, text, text[],
    interval) IS
    'queues one task for a key, or says where that key stands';

