CREATE FUNCTION idempotency.distribute() RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_distribute';
COMMENT ON FUNCTION idempotency.distribute() IS
    'spreads the keys over a Citus cluster, and copies the grants to every node';

