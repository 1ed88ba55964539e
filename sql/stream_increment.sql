-- increment_stream: the events above the stream's position, each once, and all or none.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA stream_increment;
SET search_path = stream_increment, idempotency;

CREATE TABLE hits (id int PRIMARY KEY, n int CHECK (n >= 0), peak int);
CREATE TABLE writes (id int);
CREATE FUNCTION log_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO writes VALUES (NEW.id); RETURN NULL; END $$;
CREATE TRIGGER log_write AFTER INSERT OR UPDATE ON hits FOR EACH ROW EXECUTE FUNCTION log_write();

-- The event at position p adds 10^p to row p % 2, so each digit of a sum counts one event.
CREATE FUNCTION events(VARIADIC positions int[]) RETURNS jsonb
RETURN (SELECT jsonb_agg(jsonb_build_object('position', p, 'match', jsonb_build_object('id', p % 2),
                         'deltas', jsonb_build_object('n', 10 ^ p), 'max', jsonb_build_object('peak', p)))
        FROM unnest(positions) AS p);
CREATE VIEW standing AS
SELECT position, (SELECT string_agg(hits::text, ' ' ORDER BY id) FROM hits) AS rows
FROM streams WHERE (scope, stream) = ('rollup', 'p0');

-- In any order, with repeats, and overlapping what came before.  Each row is written once.
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(2, 0, 3, 1, 2, 2));
SELECT id, count(*) FROM writes GROUP BY id ORDER BY id;
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(0, 1, 2, 3), NULL, NULL, NULL);
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(5, 3, 2), after => 1);
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(4));
TABLE standing;
SELECT key, state FROM keys WHERE scope = 'rollup';

-- A batch after a lost one changes nothing.  An empty one is checked too, and makes no stream.
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(8), after => 7); :code
SELECT * FROM increment_stream('rollup', 'p0', 'hits', '[]', after => 7); :code
SELECT * FROM increment_stream('rollup', 'empty', 'hits', '[]');
SELECT state FROM lookup('rollup', 'empty');

-- Equal events may be spelt differently.  Different ones can't share a position, even an old one.
SELECT * FROM increment_stream('rollup', 'p0', 'hits', '[
    {"position": 6, "match": {"id": 2}, "deltas": {"n": 1}},
    {"position": "6", "deltas": {"n": 1.0}, "match": {"id": 2}, "min": null}]');
SELECT * FROM increment_stream('rollup', 'p0', 'hits', events(7, 1) || '
    {"position": 1, "match": {"id": 1}, "deltas": {"n": 10}, "max": {"peak": 2}}'); :code

-- Positions as clients write them.
SELECT left(written, 20), pg_temp.try(format($$
    SELECT advance('rollup', 'spelt', 0) FROM increment_stream('rollup', 'spelt', 'hits',
        '[{"position": %s, "match": {"id": 1}, "deltas": {"n": 1}}]')$$, written))
FROM unnest(ARRAY[
    '0', '5.0', '5e2', '"5"', '" 005\n"', '"5.00"', '"0"', '"18446744073709551617"', '"' || repeat('9', 100) || '"',
    '-1', '0.5', '1e100', '"-1"', '"5.5"', '""', '"."', '"1,000"', '"0/16B3748"', '"NaN"',
    '"1' || repeat('0', 100) || '"', '"' || repeat('x', 100000) || '"', 'null', 'true', '[1]']) AS written;

-- A bad event is named by its place in the batch and its position, wherever it is found out.
CREATE FUNCTION failure(bad jsonb, create_missing boolean = true) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    context text;
BEGIN
    RETURN increment_stream('rollup', 'p0', 'hits', create_missing => create_missing,
        events => events(7) || '{"position": 8, "match": {"id": 3}, "deltas": {"n": 1}}' || bad);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
    RETURN concat_ws(' / ', SQLSTATE, SQLERRM, nullif(detail, ''), substring(context FROM 'while applying[^\n]*'));
END $$;
SELECT failure('{"position": 900}' || bad::jsonb) FROM unnest(ARRAY[
    '{"deltas": {"n": 1}}', '{"match": {"id": 4}}', '{"match": {"id": 4}, "deltas": {"n": 1}, "key": "k"}',
    '{"match": [4], "deltas": {"n": 1}}', '{"match": {"id": "x"}, "deltas": {"n": 1}}',
    '{"match": {"id": null}, "deltas": {"n": 1}}', '{"match": {"peak": 1}, "deltas": {"n": 1}}',
    '{"match": {"id": 1}, "deltas": {"m": 1}}', '{"match": {"id": 1}, "deltas": {"n": 0.5}}',
    '{"match": {"id": 1}, "deltas": {"id": 1}}', '{"match": {"id": 1}, "deltas": {"peak": 1}}',
    '{"match": {"id": 0}, "deltas": {"n": -1000}}', '{"match": {"id": 0}, "deltas": {"n": 2147483647}}',
    '{"match": {"id": 4}, "deltas": {"n": -1}}']) AS bad;
SELECT failure('[7]');
SELECT failure('{"match": {"id": 4}, "deltas": {"n": 1}}');
SELECT failure('[]', create_missing => false);

-- So is one whose row a trigger skips or moves, whether that is new or not.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NEW.id := 99; RETURN CASE WHEN NEW.n = 66 THEN NEW END; END $$;
CREATE TRIGGER meddle BEFORE INSERT OR UPDATE ON hits FOR EACH ROW WHEN (NEW.n IN (66, 67)) EXECUTE FUNCTION meddle();
SELECT failure(format('{"position": 900, "match": {"id": %s}, "deltas": {"n": %s}}', id, n)::jsonb)
FROM (VALUES (4, 66), (4, 67), (2, 66)) AS bad (id, n);
DROP TRIGGER meddle ON hits;

-- An error in a row's sum names the first of the row's events.
SELECT failure('{"position": 900, "match": {"id": 3}, "deltas": {"n": 2147483647}}');
TABLE standing;

SELECT arguments, pg_temp.try(format($$SELECT increment_stream('rollup', 'p0', %s)$$, arguments))
FROM unnest(ARRAY[$$NULL, '[]'$$, $$0, '[]'$$, $$'hits', NULL$$, $$'hits', '{}'$$, $$'hits', '"[]"'$$]) AS arguments;

-- One batch feeds two tables: through a stream for each, or through one advance.
CREATE TABLE first (LIKE hits INCLUDING ALL);
CREATE TABLE second (LIKE hits INCLUDING ALL);
CREATE FUNCTION by_two_streams(batch jsonb) RETURNS text
RETURN concat(increment_stream('rollup', 'first', 'first', batch), increment_stream('rollup', 'second', 'second', batch));
CREATE FUNCTION by_one_advance(batch jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before numeric := advance('rollup', 'both', max((e->'position')::numeric)) FROM jsonb_array_elements(batch) AS e;
    changes jsonb := coalesce(jsonb_agg(e - 'position'), '[]')
                     FROM jsonb_array_elements(batch) AS e WHERE (e->'position')::numeric > before;
BEGIN
    PERFORM add_batch('first', changes);
    RETURN count(*) FROM add_batch('second', changes);
END $$;
SELECT by_two_streams(events(0, 1)), by_two_streams(events(0, 1)), by_two_streams(events(1, 2));
SELECT by_one_advance(events(3, 4)), by_one_advance(events(3, 4)), by_one_advance(events(4, 5));

-- If the second table refuses the batch, the first doesn't keep it.
ALTER TABLE second ADD CHECK (peak < 6);
SELECT left(pg_temp.try('SELECT by_two_streams(events(6))'), 5), left(pg_temp.try('SELECT by_one_advance(events(6))'), 5);
SELECT * FROM first FULL JOIN second USING (id) ORDER BY id;

-- A thousand batches leave one key.
SELECT sum(applied) FROM generate_series(1, 1000) AS p, increment_stream('rollup/long', 'p0', 'hits',
    format('[{"position": %s, "match": {"id": 9}, "deltas": {"n": 1}}]', p)::jsonb);
SELECT count(*), (SELECT n FROM hits WHERE id = 9) FROM keys WHERE scope = 'rollup/long';

SELECT forget_scope('rollup');
SET client_min_messages = warning;
DROP SCHEMA stream_increment CASCADE;
