-- converge never deletes a row that is to stay, whatever refers to what.
\set SHOW_CONTEXT never
\set code '\\echo :SQLSTATE'
\pset format unaligned
\pset tuples_only on
\pset null (null)
CREATE SCHEMA state_cascades;
SET search_path = state_cascades, idempotency;

CREATE TABLE nodes (id int PRIMARY KEY, tree int DEFAULT 1, parent int REFERENCES nodes ON DELETE CASCADE,
    name text UNIQUE, note text);
CREATE TABLE leaves (node int REFERENCES nodes ON DELETE CASCADE);
CREATE PROCEDURE plant() LANGUAGE sql AS $$
    TRUNCATE nodes, leaves;
    INSERT INTO nodes (id, parent, name, note) VALUES (1, NULL, 'root', NULL), (2, 1, 'branch', 'kept');
    INSERT INTO leaves VALUES (1), (2);
$$;
CREATE VIEW forest AS SELECT id, parent, name, note, (SELECT count(*) FROM leaves WHERE node = id) FROM nodes ORDER BY id;

-- The counts are inserted, updated, unchanged and deleted.
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}]');
TABLE forest;
SELECT * FROM leaves;

-- A new row takes the old root's unique name, and the row that stays moves under it.
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": 3}, {"id": 3, "name": "root"}]');
TABLE forest;

-- A row that still refers to one that goes cannot stay.
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2}]'); :code
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 3, "parent": 1}]'); :code
TABLE forest;

-- SET NULL may clear a reference that was left out, but not one that was given.
ALTER TABLE nodes DROP CONSTRAINT nodes_parent_fkey, ADD FOREIGN KEY (parent) REFERENCES nodes ON DELETE SET NULL;
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": 1}]'); :code
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2}]');
TABLE forest;

ALTER TABLE nodes DROP CONSTRAINT nodes_parent_fkey, ADD FOREIGN KEY (parent) REFERENCES nodes;
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2}]'); :code
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}]');
TABLE forest;

-- A cascade that is written as a trigger: one that runs afterwards can wait, and one that runs before cannot.
ALTER TABLE nodes DROP CONSTRAINT nodes_parent_fkey;
CREATE FUNCTION prune() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN DELETE FROM nodes WHERE parent = OLD.id; RETURN OLD; END $$;
CREATE TRIGGER prune AFTER DELETE ON nodes FOR EACH ROW EXECUTE FUNCTION prune();
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}]');
TABLE forest;
CREATE OR REPLACE TRIGGER prune BEFORE DELETE ON nodes FOR EACH ROW EXECUTE FUNCTION prune();
CALL plant();
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}]'); :code
TABLE forest;

-- Statement triggers see all the rows of the call, and a failed call leaves no trigger queued.
DROP TRIGGER prune ON nodes;
CREATE FUNCTION list_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE '% %', TG_OP, (SELECT string_agg(id::text, ' ' ORDER BY id) FROM written); RETURN NULL; END $$;
CREATE TRIGGER added AFTER INSERT ON nodes REFERENCING NEW TABLE AS written EXECUTE FUNCTION list_rows();
CREATE TRIGGER removed AFTER DELETE ON nodes REFERENCING OLD TABLE AS written EXECUTE FUNCTION list_rows();
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 3, "name": "x"}, {"id": 4, "name": "x"}]'); :code
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 3}, {"id": 4, "name": "x"}]');
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA state_cascades CASCADE;
