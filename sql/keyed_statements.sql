-- A keyed statement runs once. A repeat runs nothing, and gets the same rows and command tag.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_statements;
SET search_path = keyed_statements, idempotency;
CREATE TABLE wallets (id serial PRIMARY KEY, cents bigint NOT NULL DEFAULT 0);
CREATE TABLE refunds (wallet int, cents bigint);
CREATE TABLE audit (note text);
INSERT INTO wallets (cents) VALUES (100), (200), (300);
INSERT INTO refunds VALUES (1, 1), (3, 3);
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % %', TG_WHEN, TG_OP, TG_LEVEL;
    RETURN coalesce(NEW, OLD);
END $$;
\set QUIET off

-- \g sends the statement again.
UPDATE wallets SET cents = cents + 5 WHERE keyed('forms', 'update') AND id = 2 RETURNING cents; \g
UPDATE wallets SET cents = cents + 5 WHERE id < 3 AND (cents > 0 AND keyed('forms', 'no rows back')); \g
UPDATE wallets w SET cents = w.cents + r.cents FROM refunds r WHERE keyed('forms', 'from') AND w.id = r.wallet
RETURNING *; \g
INSERT INTO wallets (cents) VALUES (4), (5) RETURNING id, keyed('forms', 'values') AS first, cents; \g
INSERT INTO wallets (cents) SELECT cents FROM refunds ORDER BY cents DESC RETURNING keyed('forms', 'select'); \g
INSERT INTO wallets VALUES (1, 1000), (20, 20) ON CONFLICT (id) DO UPDATE SET cents = wallets.cents + excluded.cents
RETURNING *, keyed('forms', 'upsert'); \g
INSERT INTO wallets VALUES (1), (21) ON CONFLICT DO NOTHING RETURNING id, keyed('forms', 'do nothing'); \g
DELETE FROM wallets w USING refunds r WHERE keyed('forms', 'using') AND w.cents = r.cents RETURNING w.id; \g
DELETE FROM wallets WHERE id IN (SELECT 20 UNION SELECT 21) RETURNING keyed('forms', 'delete'); \g
\set QUIET on
SELECT * FROM wallets ORDER BY id;
SELECT last_value FROM wallets_id_seq;
SELECT key, state, result FROM lookup_batch('forms', '{update,no rows back,from,values,select}');

-- A statement that changed no row is remembered too, also if the planner could prove that.
\set QUIET off
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'none') AND id = 30 RETURNING id;
INSERT INTO wallets VALUES (30, 30);
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'none') AND id = 30 RETURNING id;
DELETE FROM wallets WHERE 1 = 0 AND keyed('forms', 'false first');
DELETE FROM wallets WHERE keyed('forms', 'false last') AND NULL;
\set QUIET on
SELECT key, result FROM lookup_batch('forms', '{none,false first,false last}');

-- No trigger, writing WITH or row lock.
CREATE TRIGGER a BEFORE UPDATE ON wallets FOR EACH STATEMENT EXECUTE FUNCTION announce();
CREATE TRIGGER b BEFORE UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER c AFTER UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER d AFTER UPDATE ON wallets REFERENCING NEW TABLE AS new EXECUTE FUNCTION announce();
CREATE CONSTRAINT TRIGGER e AFTER UPDATE ON wallets INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER f BEFORE INSERT ON audit FOR EACH STATEMENT EXECUTE FUNCTION announce();
\set statement 'WITH unread AS (INSERT INTO audit VALUES ($$unread$$)), read AS (INSERT INTO audit VALUES ($$read$$) RETURNING 30 AS id) UPDATE wallets SET cents = cents + 1 WHERE keyed($$forms$$, $$with$$) AND id = (SELECT id FROM read) RETURNING cents'
:statement;
BEGIN;
:statement;
SELECT txid_current_if_assigned() IS NULL OR current_setting('idempotency.force_spi')::bool AS wrote_nothing;
COMMIT;
SELECT * FROM audit ORDER BY 1;
DROP FUNCTION announce CASCADE;

-- The arguments are evaluated once, however many rows there are.
CREATE SEQUENCE numbers;
UPDATE wallets SET cents = cents WHERE keyed('forms', 'number ' || nextval('numbers'));
UPDATE wallets SET cents = cents WHERE false RETURNING keyed('forms', 'number ' || nextval('numbers'));
SELECT key, result FROM keys WHERE scope = 'forms' AND key LIKE 'number%' ORDER BY key;

-- A statement that fails leaves the key unused.
UPDATE wallets SET cents = 1 / (id - 2) WHERE keyed('forms', 'fails'); :code
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'fails', expect_rows => 1); :code
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'fails', expect_rows => 1) AND id = 99; :code
SET idempotency.max_result_size = 100;
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'fails') RETURNING repeat('x', 30); :code
RESET idempotency.max_result_size;
SELECT state, (SELECT count(*) FROM wallets WHERE cents = 0) FROM lookup('forms', 'fails');
UPDATE wallets SET cents = 0 WHERE keyed('forms', 'fails', expect_rows => 1) AND id = 30 RETURNING id;

-- The arguments are checked as those of any function.
SELECT pg_temp.try(format('DELETE FROM wallets RETURNING keyed(%s)', arguments))
FROM (VALUES ($$NULL, 'k'$$), ($$'forms', NULL$$), ($$'forms', ''$$), ($$'forms', repeat('k', 1025)$$),
             ($$'forms', 'k', wait => '-1s'$$), ($$'forms', 'k', ttl => '0'$$),
             ($$'forms', 'k', expect_rows => -1$$), ($$key => 'k', scope => 'forms'$$)) AS cases (arguments);

-- After its ttl, the key is new again.
\set statement 'INSERT INTO audit VALUES ($$brief$$) RETURNING keyed($$forms$$, $$brief$$, ttl => $$1 ms$$)'
:statement;
SELECT pg_sleep(0.01);
:statement;

-- A rollback takes the key with the work.
\set statement 'INSERT INTO audit VALUES ($$saved$$) RETURNING keyed($$forms$$, $$savepoint$$)'
BEGIN;
SAVEPOINT s;
:statement; \g
ROLLBACK TO s;
:statement;
SAVEPOINT t;
:statement;
ROLLBACK TO t;
COMMIT;
:statement;
SELECT count(*) FROM audit WHERE note = 'saved';

-- A read-only transaction replays, and refuses a new key.
BEGIN READ ONLY;
:statement;
INSERT INTO audit VALUES ('read only') RETURNING keyed('forms', 'read only'); :code
ROLLBACK;

-- It protects add, as any key does.
BEGIN;
INSERT INTO audit VALUES ('add') RETURNING keyed('forms', 'add');
SELECT add('wallets', '{"id": 30}', '{"cents": 1}');
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA keyed_statements CASCADE;
