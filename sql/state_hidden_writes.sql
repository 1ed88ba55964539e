-- A write whose outcome a trigger or a rule hid is never sent a second time.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_hidden_writes;
SET search_path = state_hidden_writes, idempotency;

-- Partitioning as it was done before PostgreSQL 10.
CREATE TABLE routed (id int PRIMARY KEY, n int, kind text DEFAULT 'a');
CREATE TABLE routed_child () INHERITS (routed);
CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO routed_child VALUES (NEW.*); RETURN NULL; END $$;
CREATE TRIGGER route BEFORE INSERT ON routed FOR EACH ROW WHEN (NEW.id > 10) EXECUTE FUNCTION route();
SELECT * FROM increment('hidden', 'a', 'routed', '{"id": 11}', '{"n": 5}'); :code
SELECT * FROM increment_batch('hidden', 'routed', '[
    {"key": "a", "match": {"id": 1}, "deltas": {"n": 5}}, {"key": "b", "match": {"id": 11}, "deltas": {"n": 5}}]'); :code
SELECT add('routed', '{"id": 11}', '{"n": 5}') WHERE (SELECT once('hidden', 'a')); :code
SELECT * FROM put('routed', '{"id": 11, "n": 5}'); :code
SELECT * FROM converge('routed', '{"kind": "a"}', '[{"id": 1}, {"id": 11}]'); :code
SELECT * FROM get_or_create('routed', '{"id": 11}'); :code
SELECT count(*), (SELECT state FROM lookup('hidden', 'a')) FROM routed;

-- Rows that are in the child already can be written.
INSERT INTO routed VALUES (11, 1);
SELECT * FROM increment('hidden', 'a', 'routed', '{"id": 11}', '{"n": 5}');

-- The parent and the child each have the row, and a trigger hides the write to one of them.
INSERT INTO routed VALUES (1, 1);
INSERT INTO routed_child VALUES (1, 1);
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE UPDATE ON routed FOR EACH ROW EXECUTE FUNCTION skip();
SELECT * FROM increment('hidden', 'twice', 'routed', '{"id": 1}', '{"n": 5}'); :code

-- A view's trigger that stores the row, but says that it did not.
CREATE VIEW facade AS SELECT id, n, kind FROM routed_child;
CREATE TRIGGER route INSTEAD OF INSERT ON facade FOR EACH ROW EXECUTE FUNCTION route();
SELECT * FROM get_or_create('facade', '{"id": 12}'); :code

-- This trigger books the first change of each row elsewhere, and lets a second one through.
CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1, 0);
CREATE TABLE booked (id int PRIMARY KEY);
CREATE FUNCTION book_first() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO booked VALUES (coalesce(NEW.id, OLD.id)) ON CONFLICT DO NOTHING;
    RETURN CASE WHEN NOT FOUND THEN coalesce(NEW, OLD) END;
END $$;
CREATE TRIGGER book_first BEFORE INSERT OR UPDATE OR DELETE ON part FOR EACH ROW EXECUTE FUNCTION book_first();
SELECT * FROM increment('hidden', 'b', 'parts', '{"id": 1}', '{"n": 5}'); :code
SELECT * FROM increment('hidden', 'b', 'parts', '{"id": 2}', '{"n": 5}'); :code
SELECT * FROM put('parts', '[{"id": 2}, {"id": 3}]'); :code
SELECT * FROM get_or_create('parts', '{"id": 2}'); :code
SELECT * FROM converge('parts', '{"n": 0}', '[]'); :code
SELECT *, (SELECT count(*) FROM booked) FROM parts;

-- A trigger that moves the row away must not make it look missing.
CREATE TABLE live (id int PRIMARY KEY, n int);
INSERT INTO live VALUES (1, 100);
CREATE FUNCTION move_away() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN DELETE FROM live WHERE id = OLD.id; RETURN NULL; END $$;
CREATE TRIGGER move_away BEFORE UPDATE ON live FOR EACH ROW EXECUTE FUNCTION move_away();
SELECT * FROM increment('hidden', 'b', 'live', '{"id": 1}', '{"n": 5}'); :code
SELECT * FROM live;

-- A rule that only marks a row the first time, and takes it out of the set the second.
CREATE TABLE marked (id int PRIMARY KEY, kind text, gone boolean DEFAULT false);
INSERT INTO marked VALUES (1, 'a');
CREATE RULE mark AS ON DELETE TO marked DO INSTEAD
    UPDATE marked SET gone = true, kind = CASE WHEN NOT gone THEN kind END WHERE id = OLD.id;
SELECT * FROM converge('marked', '{"kind": "a"}', '[]'); :code
SELECT * FROM marked;

-- Rules that only do more, also a NOTIFY, hide nothing.
DROP RULE mark ON marked;
CREATE RULE book AS ON DELETE TO marked DO ALSO (INSERT INTO booked VALUES (OLD.id); NOTIFY marked);
SELECT * FROM converge('marked', '{"kind": "a"}', '[{"id": 2}]');
SELECT * FROM booked;

-- A trigger may create another row of the same batch. That is a conflict, and is added to once.
CREATE TABLE tree (id int PRIMARY KEY, n int);
CREATE FUNCTION ensure_root() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO tree VALUES (9, 0) ON CONFLICT DO NOTHING; RETURN NEW; END $$;
CREATE TRIGGER ensure_root BEFORE INSERT ON tree FOR EACH ROW WHEN (NEW.id < 9) EXECUTE FUNCTION ensure_root();
SELECT state FROM increment_batch('hidden', 'tree', '[
    {"key": "c", "match": {"id": 1}, "deltas": {"n": 5}}, {"key": "d", "match": {"id": 9}, "deltas": {"n": 7}}]');

SET client_min_messages = warning;
DROP SCHEMA state_hidden_writes CASCADE;
