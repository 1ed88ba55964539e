-- rehearse: what a second run would do, with nothing left behind.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_rehearse;
SET search_path = state_rehearse, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE docs (id int PRIMARY KEY, body text, edits int DEFAULT 0);
CREATE TABLE log (id serial PRIMARY KEY, note text);
CREATE TABLE bare (a int, b text);
INSERT INTO docs VALUES (1, 'one'), (2, 'two');
INSERT INTO bare VALUES (1, 'x'), (1, 'x'), (2, 'y');
CREATE VIEW everything AS
    SELECT 'docs', docs::text FROM docs UNION ALL SELECT 'log', log::text FROM log UNION ALL SELECT 'bare', bare::text FROM bare;
CREATE TABLE original (name, content) AS TABLE everything;

-- The columns are idempotent, relation, added, removed, changed and detail.
SELECT * FROM rehearse('UPDATE docs SET body = body || $1 WHERE id = $2', '["!", 1]');
SELECT * FROM rehearse('UPDATE docs SET body = $1 WHERE id = $2', '["!", 1]');
SELECT * FROM rehearse('UPDATE docs SET body = now()', NULL);
SELECT * FROM rehearse($$UPDATE docs SET body = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i)$$);
SELECT * FROM rehearse('UPDATE docs SET edits = 3 - edits - id');
SELECT * FROM rehearse('UPDATE docs SET id = id + 10');
SELECT * FROM rehearse('UPDATE bare SET a = a + 10');
SELECT * FROM rehearse($$INSERT INTO bare VALUES (1, 'x')$$);
SELECT * FROM rehearse($$INSERT INTO docs VALUES (3, 'three')$$);
SELECT * FROM rehearse($$INSERT INTO docs VALUES (3, 'three') ON CONFLICT (id) DO UPDATE SET body = excluded.body$$);
SELECT * FROM rehearse($$DELETE FROM bare WHERE a = 1; INSERT INTO bare VALUES (1, 'x'), (1, 'x')$$);
SELECT * FROM rehearse($$DELETE FROM log; INSERT INTO log (note) VALUES ('a')$$);
SELECT * FROM rehearse('DELETE FROM docs WHERE id = (SELECT min(id) FROM docs)');
SELECT * FROM rehearse('SELECT * FROM docs FOR UPDATE');
SELECT * FROM rehearse('UPDATE docs SET edits = 1 WHERE false');
SELECT * FROM rehearse($$UPDATE docs SET edits = edits + 1 WHERE id = 1; INSERT INTO docs SELECT max(id) + 1 FROM docs$$);

-- New storage, and new tables.
SELECT * FROM rehearse($$TRUNCATE bare; INSERT INTO bare VALUES (1, 'x')$$);
SELECT * FROM rehearse($$TRUNCATE log; INSERT INTO log (note) VALUES ('a')$$);
SELECT * FROM rehearse('TRUNCATE docs');
SELECT * FROM rehearse('DROP TABLE IF EXISTS copy; CREATE TABLE copy AS TABLE docs');
SELECT * FROM rehearse('CREATE TABLE IF NOT EXISTS copy (a int); INSERT INTO copy VALUES (1)');
SELECT * FROM rehearse('ALTER TABLE docs ADD extra int');

-- Writes by triggers and functions, at once or at commit, and in the second run only.
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO log (note) VALUES (TG_OP); RETURN NULL; END $$;
CREATE TRIGGER note AFTER UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION note();
SELECT * FROM rehearse($$UPDATE docs SET body = 'same'$$);
SELECT * FROM rehearse($$INSERT INTO docs VALUES (3, 'x') ON CONFLICT (id) DO UPDATE SET body = 'x'$$);
DROP TRIGGER note ON docs;
CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON docs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
SELECT * FROM rehearse($$UPDATE docs SET body = 'same'$$);
DROP TRIGGER note ON docs;
SELECT * FROM rehearse($$DO 'BEGIN UPDATE docs SET edits = edits + 1; EXCEPTION WHEN OTHERS THEN END'$$);

-- A deferred constraint is checked at the end of each run, and stays deferred afterwards.
CREATE TABLE refs (doc int REFERENCES docs INITIALLY DEFERRED);
SELECT * FROM rehearse('INSERT INTO refs VALUES (9)'); :code
BEGIN;
SELECT * FROM rehearse('DELETE FROM refs; DELETE FROM docs WHERE id = 9; INSERT INTO refs VALUES (9); INSERT INTO docs VALUES (9)');
INSERT INTO refs VALUES (9);
ROLLBACK;

-- Partitions count as their table, and earlier writes of the transaction do not count.
CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high (n int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION high DEFAULT;
BEGIN ISOLATION LEVEL REPEATABLE READ;
INSERT INTO parts VALUES (1, 0);
UPDATE docs SET edits = 5;
SELECT * FROM rehearse('UPDATE parts SET id = id + 5');
SELECT * FROM rehearse('TRUNCATE parts; INSERT INTO parts VALUES (1, 1), (20, 1)');
TABLE parts;
ROLLBACK;

-- Calls of this extension, whose keys are undone too.
SELECT * FROM rehearse($$SELECT increment('rehearse', 'k', 'docs', '{"id": 1}', '{"edits": 1}')$$);
SELECT * FROM rehearse($$SELECT increment('rehearse', random()::text, 'docs', '{"id": 1}', '{"edits": 1}')$$);
SELECT * FROM rehearse($$SELECT put('docs', '{"id": 3, "body": "x"}'), get_or_create('log', '{"note": "x"}')$$);
SELECT state FROM lookup('rehearse', 'k');

-- A first run's error is raised, and so is a cancel in the second.
SELECT * FROM rehearse('UPDATE docs SET edits = 1 / edits'); :code
SELECT * FROM rehearse('UPDATE docs SET edits = 1; COMMIT'); :code
SELECT * FROM rehearse($$UPDATE docs SET edits = edits + 1;
    SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60) FROM docs WHERE edits = 2$$); :code
CREATE FOREIGN DATA WRAPPER state_wrapper;
CREATE SERVER state_server FOREIGN DATA WRAPPER state_wrapper;
SELECT * FROM rehearse('CREATE FOREIGN TABLE remote (a int) SERVER state_server'); :code
DROP SERVER state_server;
DROP FOREIGN DATA WRAPPER state_wrapper;

SELECT count(*) FROM ((TABLE everything EXCEPT ALL TABLE original) UNION ALL (TABLE original EXCEPT ALL TABLE everything)) difference;
SELECT to_regclass('copy');

SET client_min_messages = warning;
DROP SCHEMA state_rehearse CASCADE;
