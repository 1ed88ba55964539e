-- These look at the header of a row, so SQL calls them on the node that has it: see spi.c.
CREATE FUNCTION idempotency._is_changing(relation oid, address tid) RETURNS boolean
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_is_changing';
COMMENT ON FUNCTION idempotency._is_changing(oid, tid) IS
    'private: whether another transaction has locked or replaced a row';

CREATE FUNCTION idempotency._rely_on(relation oid, address tid) RETURNS boolean
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_rely_on';
COMMENT ON FUNCTION idempotency._rely_on(oid, tid) IS
    'private: makes this transaction''s commit wait until a row is durable';

