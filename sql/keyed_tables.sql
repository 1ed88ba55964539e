-- Keyed statements on partitions, views and foreign tables, with triggers, privileges and row security.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_tables;
SET search_path = keyed_tables, idempotency;
CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high (n int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (100);
CREATE VIEW small AS SELECT id AS number, n, n * 2 AS twice FROM parts WHERE n < 100 WITH CHECK OPTION;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM small WHERE number > 0;
CREATE VIEW summed AS SELECT sum(n) AS n FROM parts;
CREATE FUNCTION spread() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE parts SET n = n + 1;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER t INSTEAD OF INSERT OR UPDATE OR DELETE ON summed FOR EACH ROW EXECUTE FUNCTION spread();
\set QUIET off

-- Partitions: routing, a row that moves, and none left after pruning.
INSERT INTO parts VALUES (1, 0), (11, 0), (2, 0) RETURNING tableoid::regclass, *, keyed('tables', 'route'); \g
UPDATE parts SET id = id + 10, n = n + 1 WHERE keyed('tables', 'move') AND id > 1 RETURNING tableoid::regclass, *; \g
DELETE FROM parts WHERE keyed('tables', 'pruned') AND id = 500 RETURNING *; \g
INSERT INTO parts VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = parts.n + 5 RETURNING n, keyed('tables', 'upsert'); \g

-- Views.
INSERT INTO small VALUES (3, 3) RETURNING *, keyed('tables', 'view insert'); \g
UPDATE barrier SET n = n + 1 WHERE keyed('tables', 'view update') AND number = 3 RETURNING twice; \g
DELETE FROM small USING low WHERE keyed('tables', 'view delete') AND number = low.id + 20 RETURNING number; \g
INSERT INTO summed VALUES (0) RETURNING n, keyed('tables', 'instead insert'); \g
UPDATE summed SET n = 0 WHERE keyed('tables', 'instead update') RETURNING n; \g
DELETE FROM summed WHERE keyed('tables', 'instead delete'); \g
\set QUIET on
SELECT * FROM parts ORDER BY id;

-- Triggers that run keyed statements of their own.
CREATE TABLE orders (id int, customer text);
CREATE TABLE welcomes (customer text, moment text);
CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    key text := TG_WHEN || ' ' || NEW.customer;
    first boolean;
BEGIN
    INSERT INTO welcomes VALUES (NEW.customer, TG_WHEN) RETURNING keyed('tables', key) INTO first;
    RAISE NOTICE '% %: %', TG_WHEN, NEW.customer, first;
    RETURN NEW;
EXCEPTION WHEN SQLSTATE 'ID002' THEN
    RAISE NOTICE '%', SQLERRM;
    RETURN NEW;
END $$;
CREATE TRIGGER a BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION welcome();
CREATE TRIGGER b AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION welcome();
INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'a') RETURNING id, keyed('tables', 'orders'); \g
INSERT INTO orders VALUES (4, 'c') RETURNING id, keyed('tables', 'AFTER c'); \g
SELECT * FROM welcomes ORDER BY 1, 2;

-- A trigger must not give the statement's key up.
CREATE OR REPLACE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'AFTER' THEN
        PERFORM release('tables', 'released');
    END IF;
    RETURN NEW;
END $$;
INSERT INTO orders VALUES (5, 'd') RETURNING id, keyed('tables', 'released'); :code
SELECT count(*) FROM orders;

-- Row security applies to the first run, and a repeat needs the statement's privileges.
CREATE ROLE regress_keyed;
GRANT USAGE ON SCHEMA keyed_tables, idempotency TO regress_keyed;
GRANT SELECT, UPDATE ON orders TO regress_keyed;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON orders USING (customer = 'a') WITH CHECK (id < 100);
\set statement 'SET ROLE regress_keyed; UPDATE orders SET id = id + 10 WHERE keyed($$tables$$, $$policy$$) RETURNING id; RESET ROLE'
:statement;
SELECT grant_access('regress_keyed');
:statement;
:statement;
SET ROLE regress_keyed;
UPDATE orders SET id = 100 WHERE keyed('tables', 'violation'); :code
RESET ROLE;
REVOKE UPDATE ON orders FROM regress_keyed;
:statement;
GRANT UPDATE ON orders TO regress_keyed;
REVOKE SELECT ON orders FROM regress_keyed;
:statement;
GRANT SELECT ON orders TO regress_keyed;
REVOKE EXECUTE ON FUNCTION keyed FROM PUBLIC;
:statement;
GRANT EXECUTE ON FUNCTION keyed TO PUBLIC;
SELECT * FROM orders ORDER BY id;
DROP OWNED BY regress_keyed;
DROP ROLE regress_keyed;

-- A foreign table's commit is not the key's. Its server here is this one.
CREATE EXTENSION postgres_fdw SCHEMA keyed_tables;
CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER here;
CREATE TABLE stored (id int, n int);
CREATE TABLE spread_out (id int, n int) PARTITION BY LIST (id);
CREATE FOREIGN TABLE remote PARTITION OF spread_out DEFAULT SERVER here OPTIONS (table_name 'stored');
SELECT pg_temp.try(statement || $$ RETURNING keyed('tables', 'foreign')$$)
FROM (VALUES ('INSERT INTO remote VALUES (1)'), ('INSERT INTO spread_out VALUES (1)'), ('UPDATE spread_out SET n = 1'),
             ('WITH w AS (INSERT INTO remote VALUES (1)) DELETE FROM welcomes')) AS cases (statement);
SELECT count(*) FROM stored;
INSERT INTO welcomes SELECT count(*) FROM remote RETURNING customer, keyed('tables', 'foreign'); \g

SET client_min_messages = warning;
DROP SCHEMA keyed_tables CASCADE;
