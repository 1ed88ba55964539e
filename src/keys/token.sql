CREATE FUNCTION idempotency.issue_token(scope text, valid_for interval = '1 hour') RETURNS text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_issue_token';
COMMENT ON FUNCTION idempotency.issue_token(text, interval) IS
    'hands out an unguessable key for redeem';

