CREATE FUNCTION idempotency.forget(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_forget';
COMMENT ON FUNCTION idempotency.forget(text, text) IS
    'removes a key in any state, so that its work can be done again';

