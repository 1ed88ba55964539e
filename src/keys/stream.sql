CREATE FUNCTION idempotency.advance(
    scope text, stream text, upto numeric, after numeric = NULL, wait interval = NULL)
RETURNS numeric
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_advance';
COMMENT ON FUNCTION idempotency.advance(text, text, numeric, numeric, interval) IS
    'raises the position of a stream, and returns the position from before';

CREATE VIEW idempotency.streams WITH (security_barrier) AS
SELECT scope, key AS stream, result::numeric AS "position", written_at AS advanced_at
FROM idempotency.keys
WHERE state = 'o' AND idempotency._may_see(scope);
COMMENT ON VIEW idempotency.streams IS 'how far each stream has been applied';

