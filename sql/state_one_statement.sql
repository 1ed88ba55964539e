-- Constraints see a call as one statement, whatever the order or shapes of its rows.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_one_statement;
SET search_path = state_one_statement, idempotency;

-- Children before their parents, in rows of several shapes.
CREATE TABLE nodes (id int PRIMARY KEY, parent int REFERENCES nodes, name text, note text);
SELECT * FROM put('nodes', '[{"id": 1, "parent": 2}, {"id": 2, "parent": 3, "name": "b"}, {"id": 3, "parent": 1, "note": "c"}]');
SELECT * FROM put('nodes', '[{"id": 1, "parent": 5}, {"id": 4, "parent": 5, "name": "d"}, {"id": 5}]');
SELECT * FROM put('nodes', '[{"id": 6, "parent": 7}, {"id": 8}]'); :code

-- The same across the chunks of a load, which also deletes a chain from its root.
SET work_mem = '64kB';
TRUNCATE nodes;
CREATE INDEX ON nodes (parent);
SELECT * FROM sync('nodes', 'SELECT i AS id, i % 3000 + 1 AS parent FROM generate_series(1, 3000) i');
SELECT * FROM sync('nodes', 'SELECT i AS id, 3001 AS parent FROM generate_series(1500, 3001) i', delete_within => 'true');
RESET work_mem;

-- A new row refers to a value that an update brings.
CREATE TABLE codes (id int PRIMARY KEY, code text UNIQUE, parent text REFERENCES codes (code));
INSERT INTO codes VALUES (1, 'old');
SELECT * FROM put('codes', '[{"id": 2, "parent": "new"}, {"id": 1, "code": "new"}]');

-- Rows swap places under a deferrable constraint, also through the increments.
CREATE TABLE steps (id int PRIMARY KEY, place int UNIQUE DEFERRABLE, name text);
INSERT INTO steps VALUES (1, 1), (2, 2);
SELECT * FROM put('steps', '[{"id": 1, "place": 2}, {"id": 2, "place": 3, "name": "b"}, {"id": 3, "place": 1}]');
SELECT state FROM increment_batch('statement', 'steps', '[
    {"key": "a", "match": {"id": 1}, "deltas": {"place": 1}}, {"key": "b", "match": {"id": 2}, "deltas": {"place": -1}}]');
SELECT * FROM put('steps', '[{"id": 1, "place": 7}, {"id": 2, "place": 7, "name": "c"}]'); :code

-- Under an index that is not deferrable, a value moves from row to row in any order.
CREATE TABLE cards (id numeric PRIMARY KEY, owner int DEFAULT 1, rank int UNIQUE, chosen boolean, name text);
CREATE UNIQUE INDEX ON cards (owner) WHERE chosen;
INSERT INTO cards (id, rank, chosen) VALUES (1, 1, false), (2, 2, true), (3, 3, false);
SELECT * FROM put('cards', '[{"id": 1, "chosen": true}, {"id": 2, "chosen": false, "name": "b"}]');
SELECT * FROM put('cards', '[{"id": 4, "rank": 1}, {"id": 1, "rank": 2}, {"id": 2, "rank": 3, "name": "c"}, {"id": 3, "rank": 4}]');
SELECT * FROM sync('cards', 'SELECT id, rank + 1 AS rank FROM cards ORDER BY id');
SELECT * FROM put('cards', '[{"id": 1, "rank": 4}, {"id": 2, "rank": 3}]'); :code
SELECT * FROM cards ORDER BY id;

-- Also where a policy keeps the statement from probing, and across chunks in an order that works.
CREATE ROLE regress_one_statement;
GRANT USAGE ON SCHEMA state_one_statement, idempotency TO regress_one_statement;
GRANT ALL ON cards TO regress_one_statement;
ALTER TABLE cards ENABLE ROW LEVEL SECURITY;
CREATE POLICY ranked ON cards USING (rank > 0);
SET ROLE regress_one_statement;
SELECT * FROM sync('cards', 'SELECT id, rank + 1 AS rank FROM cards ORDER BY id');
RESET ROLE;
DROP OWNED BY regress_one_statement;
DROP ROLE regress_one_statement;
INSERT INTO cards (id, rank) SELECT i, i FROM generate_series(10, 1000) i;
SET work_mem = '64kB';
SELECT * FROM sync('cards', 'SELECT id, rank + 1 AS rank FROM cards ORDER BY rank DESC');
RESET work_mem;

-- And in a partitioned table, from an updated row to a new one.
CREATE TABLE seats (hall int, id int, seat int, PRIMARY KEY (hall, id), UNIQUE (hall, seat)) PARTITION BY LIST (hall);
CREATE TABLE hall PARTITION OF seats DEFAULT;
INSERT INTO seats VALUES (1, 1, 1);
SELECT * FROM put('seats', '[{"hall": 1, "id": 1, "seat": 2}, {"hall": 1, "id": 2, "seat": 1}]');

-- A constraint trigger that holds only for the whole call.
CREATE TABLE entries (id int PRIMARY KEY, book int DEFAULT 1, cents int, memo text);
CREATE FUNCTION balance() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT sum(cents) FROM entries) <> 0 THEN RAISE 'the book does not balance'; END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER balance AFTER INSERT OR UPDATE OR DELETE ON entries FOR EACH ROW EXECUTE FUNCTION balance();
SELECT * FROM put('entries', '[{"id": 1, "cents": 5}, {"id": 2, "cents": -5, "memo": "b"}]');
SELECT state FROM increment_batch('statement', 'entries', '[
    {"key": "c", "match": {"id": 1}, "deltas": {"cents": 1}}, {"key": "d", "match": {"id": 3}, "deltas": {"cents": -1}}]');
SELECT * FROM converge('entries', '{"book": 1}', '[{"id": 1, "cents": 9}, {"id": 4, "cents": -9}]');
SELECT * FROM sync('entries', 'SELECT 1 AS id, 0 AS cents', delete_within => 'true');
SELECT * FROM put('entries', '[{"id": 1, "cents": 1}, {"id": 2, "cents": 1}]'); :code

-- Statement triggers fire once, with all the rows, and none for a column is missed.
CREATE TABLE items (id int PRIMARY KEY, a int, b int);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_NAME LIKE 'all%' THEN RAISE NOTICE '%: %', TG_NAME, (SELECT count(*) FROM written);
    ELSE RAISE NOTICE '%', TG_NAME; END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER all_inserted AFTER INSERT ON items REFERENCING NEW TABLE written EXECUTE FUNCTION tell();
CREATE TRIGGER all_updated AFTER UPDATE ON items REFERENCING NEW TABLE written EXECUTE FUNCTION tell();
CREATE TRIGGER before_a BEFORE UPDATE OF a ON items EXECUTE FUNCTION tell();
CREATE TRIGGER before_b BEFORE UPDATE OF b ON items EXECUTE FUNCTION tell();
CREATE TRIGGER after_a AFTER UPDATE OF a ON items EXECUTE FUNCTION tell();
CREATE TRIGGER after_b AFTER UPDATE OF b ON items EXECUTE FUNCTION tell();
SELECT * FROM put('items', '[{"id": 1, "a": 0}, {"id": 2, "b": 0}]');
SELECT * FROM put('items', '[{"id": 1, "a": 1}, {"id": 2, "b": 1}]');
SELECT count(*) FROM increment_batch('statement', 'items', '[
    {"key": "e", "match": {"id": 1}, "deltas": {"a": 1}}, {"key": "f", "match": {"id": 2}, "deltas": {"b": 1}}]');
SET work_mem = '64kB';
SELECT * FROM sync('items', 'SELECT generate_series(1, 2000) AS id, 7 AS a');

SET client_min_messages = warning;
DROP SCHEMA state_one_statement CASCADE;
