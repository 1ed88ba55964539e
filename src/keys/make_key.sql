-- Not IMMUTABLE: an enum's label, or the name behind a regclass, can change.
CREATE FUNCTION idempotency.make_key(VARIADIC parts "any") RETURNS text
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_make_key';
COMMENT ON FUNCTION idempotency.make_key("any") IS 'builds a readable key from values of any type';

CREATE FUNCTION idempotency.make_key(VARIADIC parts text[]) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_make_key_from_text';
COMMENT ON FUNCTION idempotency.make_key(text[]) IS
    'builds a readable key from text or untyped parameters';

