-- A write that a trigger skips or alters is never reported as done.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_triggers;
SET search_path = state_triggers, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0), frozen bool DEFAULT false);
INSERT INTO t VALUES (1, 5, true), (2, 5, false);
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER no_change BEFORE UPDATE OR DELETE ON t FOR EACH ROW WHEN (OLD.frozen) EXECUTE FUNCTION skip();
CREATE TRIGGER no_new BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 13) EXECUTE FUNCTION skip();

SELECT increment('triggers', 'k', 't', '{"id": 1}', '{"n": -1}'); :code
SELECT increment('triggers', 'k', 't', '{"id": 13}', '{"n": 1}'); :code
SELECT increment_batch('triggers', 't', '[{"key": "a", "match": {"id": 12}, "deltas": {"n": 1}}, {"key": "b", "match": {"id": 13}, "deltas": {"n": 1}}]'); :code
SELECT put('t', '{"id": 1, "n": 6}'); :code
SELECT put('t', '[{"id": 1, "n": 6}, {"id": 2, "n": 6}]'); :code
SELECT put('t', '[{"id": 12}, {"id": 13}, {"id": 14}]'); :code
SELECT converge('t', '{"n": 5}', '[]'); :code
SELECT get_or_create('t', '{"id": 13}'); :code
SELECT * FROM t ORDER BY id;

-- Nothing is lost when adding zero is skipped.
CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT * FROM increment('triggers', 'k', 't', '{"id": 2}', '{"n": 0}');

-- The state is what was written.
CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n = least(NEW.n, 10); RETURN NEW; END $$;
CREATE TRIGGER cap BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION cap();
SELECT * FROM increment('triggers', 'c1', 't', '{"id": 2}', '{"n": 50}');
SELECT * FROM increment('triggers', 'c2', 't', '{"id": 3}', '{"n": 50}');

-- A key that a trigger rewrites cannot be found again.
CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id = NEW.id + 100; RETURN NEW; END $$;
CREATE TRIGGER shift BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shift();
SELECT put('t', '[{"id": 12}, {"id": 13}]'); :code
SELECT put('t', '{"id": 12}'); :code
SELECT increment('triggers', 's', 't', '{"id": 12}', '{"n": 1}'); :code

SET client_min_messages = warning;
DROP SCHEMA state_triggers CASCADE;
