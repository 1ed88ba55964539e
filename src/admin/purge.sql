-- A procedure with a SET clause could not commit.
CREATE PROCEDURE idempotency.purge(
    batch_size integer = 10000, time_limit interval = NULL, INOUT removed bigint = NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'idempotency_purge';
COMMENT ON PROCEDURE idempotency.purge(integer, interval, bigint) IS
    'deletes expired keys, committing each batch when called outside a transaction block';

