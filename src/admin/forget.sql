CREATE FUNCTION idempotency.forget(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_forget';
COMMENT ON FUNCTION idempotency.forget(text, text) IS
    'removes a key in any state, so that its work can be done again';

CREATE FUNCTION idempotency.forget_scope(scope text) RETURNS bigint
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_forget_scope';
COMMENT ON FUNCTION idempotency.forget_scope(text) IS 'forgets every key within a scope, and counts them';

CREATE FUNCTION idempotency.redact(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_redact';
COMMENT ON FUNCTION idempotency.redact(text, text) IS
    'erases what is stored with a finished key, but remembers that it was used';

CREATE FUNCTION idempotency.set_ttl(scope text, key text, ttl interval) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_set_ttl';
COMMENT ON FUNCTION idempotency.set_ttl(text, text, interval) IS
    'makes a finished key''s ttl end that long from now';

