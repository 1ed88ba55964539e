-- A rollback to a savepoint undoes exactly the calls that it covers.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- A claim.
BEGIN;
SAVEPOINT s;
SELECT claimed FROM claim('savepoints', 'claim', '1');
ROLLBACK TO s;
SELECT complete('savepoints', 'claim'); :code
ROLLBACK TO s;
SELECT claimed FROM claim('savepoints', 'claim', '2');
ROLLBACK TO s;
COMMIT;
SELECT state FROM lookup('savepoints', 'claim');

-- A completion, after which the claim stands with its request.
BEGIN;
SELECT claimed FROM claim('savepoints', 'complete', '"request"');
SAVEPOINT s;
SELECT complete('savepoints', 'complete', '1');
SELECT claimed, result FROM claim('savepoints', 'complete');
ROLLBACK TO s;
SELECT claimed FROM claim('savepoints', 'complete'); :code
ROLLBACK TO s;
SELECT fail('savepoints', 'complete', '2');
COMMIT;
SELECT * FROM claim('savepoints', 'complete', '"request"');
SELECT pg_temp.try($$SELECT * FROM claim('savepoints', 'complete', '"other"')$$);

BEGIN;
SELECT claimed FROM claim('savepoints', 'unfinished again');
SAVEPOINT s;
SELECT complete('savepoints', 'unfinished again');
ROLLBACK TO s;
COMMIT; :code

-- A release and a second claim, after which the first claim's request stands.
BEGIN;
SELECT claimed FROM claim('savepoints', 'release', '"first"');
SAVEPOINT s;
SELECT release('savepoints', 'release');
SELECT claimed FROM claim('savepoints', 'release', '"second"');
SELECT complete('savepoints', 'release', '2');
ROLLBACK TO s;
SELECT complete('savepoints', 'release', '1');
COMMIT;
SELECT * FROM claim('savepoints', 'release', '"first"');

-- A released savepoint hands its claims to its parent.
BEGIN;
SAVEPOINT outer_one;
SAVEPOINT inner_one;
SELECT claimed FROM claim('savepoints', 'handed up');
RELEASE inner_one;
SAVEPOINT sibling;
ROLLBACK TO sibling;
RELEASE outer_one;
SELECT complete('savepoints', 'handed up', '1');
COMMIT;
SELECT state FROM lookup('savepoints', 'handed up');

BEGIN;
SAVEPOINT outer_one;
SAVEPOINT inner_one;
SELECT claimed FROM claim('savepoints', 'handed up and undone');
RELEASE inner_one;
ROLLBACK TO outer_one;
COMMIT;

BEGIN;
SAVEPOINT s;
SELECT claimed FROM claim('savepoints', 'handed up unfinished');
RELEASE s;
COMMIT; :code

-- Exception blocks are savepoints.
DO $$
BEGIN
    PERFORM claim('savepoints', 'exception');
    BEGIN
        PERFORM complete('savepoints', 'exception', '"paid"');
        PERFORM 1 / 0;
    EXCEPTION WHEN division_by_zero THEN
        PERFORM fail('savepoints', 'exception', '"declined"');
    END;
END $$;
SELECT * FROM claim('savepoints', 'exception');

-- Nothing is left behind.
SELECT key FROM keys WHERE scope = 'savepoints' ORDER BY key;
SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype IN ('advisory', 'userlock');
