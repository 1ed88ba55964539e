-- Without Citus.  test/t/citus_distribute.pl has the rest.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
RESET search_path;
SELECT idempotency.distribute(); :code

CREATE ROLE regress_distributor;
SELECT idempotency.grant_access('regress_distributor');
SET ROLE regress_distributor;
SELECT idempotency.distribute(); :code
RESET ROLE;

DROP OWNED BY regress_distributor;
DROP ROLE regress_distributor;
