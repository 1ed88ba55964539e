CREATE FUNCTION idempotency.report(
    scope text, key text, fence bigint, result jsonb, retry_in interval = NULL)
RETURNS text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_report';
COMMENT ON FUNCTION idempotency.report(text, text, bigint, jsonb, interval) IS
    'completes a polling task if the result meets its stop_when, else requeues it';

CREATE FUNCTION idempotency.cancel(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_cancel';
COMMENT ON FUNCTION idempotency.cancel(text, text) IS 'stops a queued or running task';

CREATE FUNCTION idempotency.retry(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_retry';
COMMENT ON FUNCTION idempotency.retry(text, text) IS
    'queues a failed task again, with fresh attempts and deadline';

CREATE FUNCTION idempotency.reschedule(
    scope text, key text, priority integer = NULL, run_at timestamptz = NULL, request jsonb = NULL)
RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_reschedule';
COMMENT ON FUNCTION idempotency.reschedule(text, text, integer, timestamptz, jsonb) IS
    'changes the priority, due time or request of a queued task';

