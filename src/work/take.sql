CREATE FUNCTION idempotency.take(
    queue text, duration interval, max_tasks integer = 1, timeout interval = '0',
    min_priority integer = 0, max_priority integer = 100, max_running integer = NULL)
RETURNS TABLE (scope text, key text, request jsonb, priority integer, fence bigint, run_id uuid,
               attempt integer, steps jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 10 AS 'MODULE_PATHNAME', 'idempotency_take';
COMMENT ON FUNCTION idempotency.take(
    text, interval, integer, interval, integer, integer, integer) IS
    'leases due tasks, highest priority first, then oldest';

