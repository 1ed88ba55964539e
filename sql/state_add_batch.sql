-- add_batch: several changes under a key that the transaction already has.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_add_batch;
SET search_path = state_add_batch, idempotency;

CREATE TABLE accounts (id int PRIMARY KEY, name text UNIQUE, cents int CHECK (cents >= 0), moves int);
INSERT INTO accounts VALUES (1, 'ann', 100), (2, 'bob', 100);
\set transfer '[{"match": {"id": 2}, "deltas": {"cents": -30, "moves": 1}}, {"match": {"name": "ann"}, "deltas": {"cents": 30}}]'

-- It needs a key, unless there is nothing to do.
SELECT add_batch('accounts', :'transfer'); :code
BEGIN;
SELECT count(*) FROM add_batch('accounts', '[]');
SELECT count(*) FROM pg_locks WHERE relation = 'accounts'::regclass AND pid = pg_backend_pid();
COMMIT;

-- Each change gets the state of its own columns, in the order given.
SELECT add_batch('accounts', :'transfer', NULL) WHERE once('transfers', 't1');
SELECT add_batch('accounts', :'transfer') WHERE once('transfers', 't1');

-- A row is written once, so its check sees the sum, and so does each of its changes.
BEGIN;
SELECT advance('transfers', 'feed', 1);
SELECT * FROM add_batch('accounts', '[
    {"match": {"id": 1}, "deltas": {"cents": -500}}, {"match": {"id": 3}, "deltas": {"cents": 5}},
    {"match": {"name": "ann"}, "deltas": {"cents": 495}}]') WITH ORDINALITY;

SELECT pg_temp.try(format($$SELECT add_batch('accounts', %L, false)$$, changes)) FROM unnest(ARRAY[
    NULL, '{}', '[1]', '[{"match": {"id": 1}}]', '[{"match": null, "deltas": {"cents": 1}}]',
    '[{"key": "k", "match": {"id": 1}, "deltas": {"cents": 1}}]',
    '[{"match": {"id": 1}, "deltas": {"cents": -1}}, {"match": {"id": 2}, "deltas": {"cent": 1}}]',
    '[{"match": {"id": 1}, "deltas": {"cents": -1}}, {"match": {"id": 22}, "deltas": {"cents": 1}}]',
    '[{"match": {"id": 1}, "deltas": {"cents": 71}}, {"match": {"id": 2}, "deltas": {"cents": -71}}]']) AS changes;
COMMIT;
SELECT * FROM accounts ORDER BY id;

-- A long sum is not kept once for each change, which here would take 128 MB.
CREATE TABLE long_sums (id int PRIMARY KEY, n numeric);
CREATE FUNCTION check_memory() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE NOTICE 'little memory: %', sum(total_bytes) < 64e6 FROM pg_backend_memory_contexts; RETURN NEW; END $$;
CREATE TRIGGER check_memory BEFORE INSERT ON long_sums FOR EACH ROW EXECUTE FUNCTION check_memory();
SELECT applied FROM increment_stream('transfers', 'feed', 'long_sums', (
    SELECT jsonb_agg(format('{"position": %s, "match": {"id": 1}, "deltas": {"n": "%s"}}', p,
                            CASE p WHEN 2 THEN '1e131000' ELSE '1' END)::jsonb)
    FROM generate_series(2, 2001) AS p));
SELECT n - 1e131000 FROM long_sums;

SELECT forget('transfers', 't1'), forget('transfers', 'feed');
SET client_min_messages = warning;
DROP SCHEMA state_add_batch CASCADE;
