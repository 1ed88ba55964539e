CREATE FUNCTION idempotency.take_key(scope text, key text, duration interval, settle boolean = false)
RETURNS TABLE (scope text, key text, request jsonb, priority integer, fence bigint, run_id uuid,
               attempt integer, steps jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 1 AS 'MODULE_PATHNAME', 'idempotency_take_key';
COMMENT ON FUNCTION idempotency.take_key(text, text, interval, boolean) IS
    'leases one queued or lapsed key, or an unknown one in order to settle it';

CREATE FUNCTION idempotency.abandon(scope text, key text, fence bigint) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_abandon';
COMMENT ON FUNCTION idempotency.abandon(text, text, bigint) IS
    'forgets an unfinished key that the caller holds';

