-- converge never deletes a row that is to stay, whatever refers to what.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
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

-- Statement triggers all fire when a cascade is held back, and a failed call leaves none queued.
DROP TRIGGER prune ON nodes;
ALTER TABLE nodes ADD FOREIGN KEY (parent) REFERENCES nodes ON DELETE CASCADE;
INSERT INTO nodes (id) VALUES (3);
CREATE TABLE fired (name text);
CREATE FUNCTION note_firing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO fired VALUES (TG_NAME); RETURN NULL; END $$;
CREATE TRIGGER of_parent BEFORE UPDATE OF parent ON nodes EXECUTE FUNCTION note_firing();
CREATE TRIGGER of_name BEFORE UPDATE OF name ON nodes EXECUTE FUNCTION note_firing();
CREATE TRIGGER removed AFTER DELETE ON nodes FOR EACH ROW EXECUTE FUNCTION note_firing();
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}, {"id": 3, "name": "branch"}]'); :code
SELECT * FROM converge('nodes', '{"tree": 1}', '[{"id": 2, "parent": null}, {"id": 3, "name": "x"}]');
COMMIT;
TABLE fired;

-- A held cascade must not clear a reference that was given.
CREATE TABLE links (id int PRIMARY KEY, tree int DEFAULT 1,
    parent int REFERENCES links ON DELETE CASCADE, friend int REFERENCES links ON DELETE SET NULL);
INSERT INTO links (id, parent, friend) VALUES (1, NULL, NULL), (2, 1, 1);
SELECT * FROM converge('links', '{"tree": 1}', '[{"id": 2, "parent": null, "friend": 1}]'); :code

-- Where no row that stays is reached, a cascade comes first: it frees a name, and spares a name's new owner.
CREATE TABLE pages (id int PRIMARY KEY, site int, slug text UNIQUE, parent text REFERENCES pages (slug) ON DELETE CASCADE);
INSERT INTO pages VALUES (1, 1, 'root', NULL), (2, 2, 'kid', 'root');
SELECT * FROM converge('pages', '{"site": 1}', '[{"id": 3, "slug": "root"}, {"id": 4, "slug": "kid", "parent": "root"}]');
SELECT * FROM pages ORDER BY id;

SET client_min_messages = warning;
DROP SCHEMA state_cascades CASCADE;
