CREATE FUNCTION idempotency.increment(
    scope text, key text, target regclass, match jsonb, deltas jsonb, wait interval = NULL,
    ttl interval = NULL, create_missing boolean = true, OUT applied boolean, OUT state jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_increment';
COMMENT ON FUNCTION idempotency.increment(
    text, text, regclass, jsonb, jsonb, interval, interval, boolean) IS
    'adds to the counters of a row, once for each key';

CREATE FUNCTION idempotency.increment_batch(
    scope text, target regclass, events jsonb, wait interval = NULL, ttl interval = NULL,
    create_missing boolean = true, on_mismatch text = 'error')
RETURNS TABLE (key text, applied boolean, state jsonb, mismatch boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_increment_batch';
COMMENT ON FUNCTION idempotency.increment_batch(
    text, regclass, jsonb, interval, interval, boolean, text) IS
    'applies many increments, once for each key, writing each row once';

CREATE FUNCTION idempotency.add(
    target regclass, match jsonb, deltas jsonb, create_missing boolean = true) RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_add';
COMMENT ON FUNCTION idempotency.add(regclass, jsonb, jsonb, boolean) IS
    'adds to the counters of a row, under a key that this transaction has claimed';

CREATE FUNCTION idempotency.add_batch(target regclass, changes jsonb, create_missing boolean = true)
RETURNS SETOF jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_add_batch';
COMMENT ON FUNCTION idempotency.add_batch(regclass, jsonb, boolean) IS
    'add for several rows, which it locks in one order';

CREATE FUNCTION idempotency.increment_stream(
    scope text, stream text, target regclass, events jsonb, after numeric = NULL,
    wait interval = NULL, create_missing boolean = true, OUT applied bigint, OUT skipped bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_increment_stream';
COMMENT ON FUNCTION idempotency.increment_stream(
    text, text, regclass, jsonb, numeric, interval, boolean) IS
    'applies the events of a stream that lie above its position, and advances it';

CREATE FUNCTION idempotency._add_exactly(value real, delta numeric) RETURNS real
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_add_exactly_float4';
COMMENT ON FUNCTION idempotency._add_exactly(real, numeric) IS
    'private: a sum in decimal, which raises rather than round';

CREATE FUNCTION idempotency._add_exactly(value double precision, delta numeric)
RETURNS double precision
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_add_exactly_float8';
COMMENT ON FUNCTION idempotency._add_exactly(double precision, numeric) IS
    'private: a sum in decimal, which raises rather than round';

-- The target is the name that the table had, so a row here outlives its table.
CREATE VIEW idempotency.increments WITH (security_barrier) AS
SELECT scope, key,
       pg_catalog.quote_ident(detail OPERATOR(pg_catalog.->>) 0) OPERATOR(pg_catalog.||) '.'
           OPERATOR(pg_catalog.||) pg_catalog.quote_ident(detail OPERATOR(pg_catalog.->>) 1) AS target,
       detail OPERATOR(pg_catalog.->) 2 AS match,
       detail OPERATOR(pg_catalog.->) 3 AS deltas,
       result AS state,
       written_at AS applied_at
FROM idempotency.keys
WHERE origin OPERATOR(pg_catalog.=) 'n' AND state OPERATOR(pg_catalog.=) 'c'
  AND coalesce(least(spent_at, expires_at) > clock_timestamp(), true) AND idempotency._may_see(scope);
COMMENT ON VIEW idempotency.increments IS 'what each remembered increment did';

CREATE FUNCTION idempotency.top_growth(
    target regclass, column_name text, since interval = '1 day', top integer = 100)
RETURNS TABLE (match jsonb, growth numeric, events bigint)
LANGUAGE c VOLATILE ROWS 100 SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_top_growth';
COMMENT ON FUNCTION idempotency.top_growth(regclass, text, interval, integer) IS
    'the rows that grew most through increment';

