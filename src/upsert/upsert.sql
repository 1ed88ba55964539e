CREATE FUNCTION idempotency.put(
    target regclass, rows jsonb, key_columns text[] = NULL, version text[] = NULL,
    on_tie text = 'error',
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT stale bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_put';
COMMENT ON FUNCTION idempotency.put(regclass, jsonb, text[], text[], text) IS
    'writes rows as absolute state, unless they are out of date';

CREATE FUNCTION idempotency.converge(
    target regclass, within jsonb, rows jsonb, key_columns text[] = NULL,
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT deleted bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_converge';
COMMENT ON FUNCTION idempotency.converge(regclass, jsonb, jsonb, text[]) IS
    'makes the matching rows exactly the given ones';

CREATE FUNCTION idempotency.get_or_create(
    target regclass, match jsonb, defaults jsonb = '{}', OUT created boolean, OUT state jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_get_or_create';
COMMENT ON FUNCTION idempotency.get_or_create(regclass, jsonb, jsonb) IS
    'returns the matching row, creating it only once';

CREATE FUNCTION idempotency.verify(
    target regclass, rows jsonb, key_columns text[] = NULL, within jsonb = NULL) RETURNS void
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_verify';
COMMENT ON FUNCTION idempotency.verify(regclass, jsonb, text[], jsonb) IS
    'raises unless a table holds the given rows';

CREATE FUNCTION idempotency.sync(
    target regclass, source text, params jsonb = '[]', key_columns text[] = NULL,
    version text[] = NULL, on_tie text = 'error', insert_only text[] = NULL,
    delete_within text = NULL, max_deleted bigint = NULL, dry_run boolean = false,
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT stale bigint,
    OUT deleted bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_sync';
COMMENT ON FUNCTION idempotency.sync(
    regclass, text, jsonb, text[], text[], text, text[], text, bigint, boolean) IS
    'writes the rows of a query as absolute state, and may delete the others';
