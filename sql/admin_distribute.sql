-- Without Citus.  test/t/citus_distribute.pl has the rest.
SELECT idempotency.distribute();
\echo :LAST_ERROR_SQLSTATE

CREATE ROLE regress_distributor;
SELECT idempotency.grant_access('regress_distributor');
SET ROLE regress_distributor;
\set VERBOSITY terse
SELECT idempotency.distribute();
\echo :LAST_ERROR_SQLSTATE
RESET ROLE;

DROP OWNED BY regress_distributor;
DROP ROLE regress_distributor;
