-- increment_batch: a row for each event, each table row written once, all or nothing.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_batch;
SET search_path = state_batch, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE hits (id int PRIMARY KEY, slug text UNIQUE, n int CHECK (n >= 0), m int DEFAULT 50);
CREATE TABLE writes (id int);
CREATE FUNCTION log_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO writes VALUES (NEW.id); RETURN NULL; END $$;
CREATE TRIGGER log_write AFTER INSERT OR UPDATE ON hits FOR EACH ROW EXECUTE FUNCTION log_write();

-- Two events for one row, spelt differently, both count.  A repeated event is dropped.
\set events '[{"key": "z", "match": {"id": 1}, "deltas": {"n": 1}}, {"key": "b", "match": {"id": 2}, "deltas": {"n": 10}}, {"key": 7, "match": {"id": "1"}, "deltas": {"n": 2, "m": 1}}, {"key": "z", "match": {"id": 1}, "deltas": {"n": 1}}]'
SELECT * FROM increment_batch('batch', 'hits', :'events');
SELECT * FROM increment_batch('batch', 'hits', :'events', NULL, NULL, NULL, NULL);
SELECT * FROM hits ORDER BY id;
SELECT id, count(*) FROM writes GROUP BY id ORDER BY id;
SELECT count(*) FROM increment_batch('batch', 'hits', '[]');

-- Keys are interchangeable with increment's.
SELECT * FROM increment('batch', '7', 'hits', '{"id": "1"}', '{"m": 1, "n": 2}');
SELECT * FROM increment('batch', 'c', 'hits', '{"id": 2}', '{"n": 1}');
SELECT * FROM increment_batch('batch', 'hits', '[
    {"key": "c", "match": {"id": 2}, "deltas": {"n": 1}}, {"key": "d", "match": {"id": 2}, "deltas": {"n": 1}}]');

-- A row that is named through two unique indexes is still written once.
UPDATE hits SET slug = 'home' WHERE id = 1;
TRUNCATE writes;
SELECT * FROM increment_batch('batch', 'hits', '[
    {"key": "e", "match": {"slug": "home"}, "deltas": {"n": 100}},
    {"key": "f", "match": {"id": 2}, "deltas": {"n": 100}},
    {"key": "g", "match": {"id": 1}, "deltas": {"n": 100}}]');
SELECT id, count(*) FROM writes GROUP BY id ORDER BY id;

-- A reused key, whether from an earlier call or from this one.
\set reused '[{"key": "c", "match": {"id": 2}, "deltas": {"n": 9}}, {"key": "c", "match": {"id": 2}, "deltas": {"n": 1}}, {"key": "h", "match": {"id": 3}, "deltas": {"n": 1}}, {"key": "h", "match": {"id": 3}, "deltas": {"n": 2}}]'
SELECT pg_temp.try(format($$SELECT * FROM increment_batch('batch', 'hits', %L)$$, :'reused'));
SELECT * FROM increment_batch('batch', 'hits', :'reused'::jsonb - 0); :code
SELECT * FROM increment_batch('batch', 'hits', :'reused', on_mismatch => 'skip');

-- A bad event is named, and leaves no row written and no key used.
CREATE FUNCTION after_good(event jsonb, create_missing boolean = true) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM increment_batch('batch', 'hits',
        jsonb_build_array('{"key": "good", "match": {"id": 1}, "deltas": {"n": 1}}'::jsonb, event),
        create_missing => create_missing)
$$;
SELECT after_good('{"key": "bad", "match": {"id": "two"}, "deltas": {"n": 1}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": null}, "deltas": {"n": 1}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}, "deltas": {"N": 1}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}, "deltas": {"n": 1.5}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}, "deltas": {"n": -999}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 8}, "deltas": {"n": 1}}', false); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}, "delta": {"n": 1}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}}'); :code
SELECT after_good('{"key": "bad", "match": {"id": 2}, "deltas": {}}'); :code
SELECT after_good('{"key": null, "match": {"id": 2}, "deltas": {"n": 1}}'); :code
SELECT after_good('{"key": [], "match": {"id": 2}, "deltas": {"n": 1}}'); :code
SELECT after_good('5'); :code
SELECT after_good('{"key": "", "match": {"id": 2}, "deltas": {"n": 1}}'); :code
SELECT after_good(jsonb_build_object('key', repeat('k', 1025)) || '{"match": {"id": 2}, "deltas": {"n": 1}}'); :code
SELECT state FROM lookup('batch', 'good');
SELECT * FROM hits ORDER BY id;

-- More keys than the lock table holds, half of their rows new.
TRUNCATE hits, writes;
INSERT INTO hits (id, n) SELECT i, 0 FROM generate_series(0, 99, 2) i;
SELECT count(*) FILTER (WHERE applied), min(state->>'n'), max(state->>'n')
FROM increment_batch('batch/many', 'hits', (
    SELECT jsonb_agg(jsonb_build_object('key', md5(i::text), 'match', jsonb_build_object('id', i % 100), 'deltas', '{"n": 1}'::jsonb))
    FROM generate_series(1, 20000) i));
SELECT count(*), sum(n), (SELECT count(*) - 50 FROM writes) FROM hits;

SET client_min_messages = warning;
DROP SCHEMA state_batch CASCADE;
