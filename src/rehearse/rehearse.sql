CREATE FUNCTION idempotency.rehearse(statement text, params jsonb = '[]')
RETURNS TABLE (idempotent boolean, relation regclass, added bigint, removed bigint, changed bigint,
               detail text)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 2 AS 'MODULE_PATHNAME', 'idempotency_rehearse';
COMMENT ON FUNCTION idempotency.rehearse(text, jsonb) IS
    'runs a statement twice, rolls it back, and says what the second run changed';

