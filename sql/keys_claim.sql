-- claim, complete, fail and release on one connection.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

BEGIN;
SELECT * FROM claim('claim', 'first', '{"cents": 500}');
SELECT complete('claim', 'first', '{"refund": 19}');
-- A key that this transaction finished replays.
SELECT * FROM claim('claim', 'first', '{"cents": 500}');
COMMIT;
SELECT * FROM claim('claim', 'first', '{"cents": 500}');

-- Results that look like nothing replay as they were given.
CREATE TEMP TABLE outcomes (key text, result jsonb, body bytea);
INSERT INTO outcomes VALUES
    ('sql null', NULL, NULL), ('json null', 'null', NULL), ('zero', '0', NULL),
    ('false', 'false', NULL), ('empty string', '""', NULL), ('empty body', NULL, ''),
    ('zero bytes', '{}', '\x00ff0000'), ('scale', '1.50', NULL);
BEGIN;
SELECT count(*) FROM outcomes o, claim('claim', o.key) WHERE claimed;
SELECT key, complete('claim', key, result, body => body) FROM outcomes;
COMMIT;
SELECT o.key, c.* FROM outcomes o, claim('claim', o.key) c;

-- Values that are stored out of line, compressed and not.
CREATE TEMP TABLE large AS
    SELECT jsonb_agg(md5(i::text)) AS result, decode(repeat('00', 500000), 'hex') AS body
    FROM generate_series(1, 20000) i;
BEGIN;
SELECT claimed FROM claim('claim', 'large');
SELECT complete('claim', 'large', result, body => body) = result FROM large;
COMMIT;
SELECT c.claimed, c.result = l.result, c.body = l.body FROM claim('claim', 'large') c, large l;

-- A refusal replays too.
BEGIN;
SELECT claimed FROM claim('claim', 'declined');
SELECT fail('claim', 'declined', '{"reason": "card"}', body => 'no');
COMMIT;
SELECT * FROM claim('claim', 'declined');

-- release stores nothing, not even the request.
BEGIN;
SELECT claimed FROM claim('claim', 'released', '1');
SELECT release('claim', 'released');
SELECT claimed FROM claim('claim', 'released', '2');
SELECT release('claim', 'released');
COMMIT;
SELECT count(*) FROM keys WHERE scope = 'claim' AND key = 'released';

-- Nor does a rollback.
BEGIN;
SELECT claimed FROM claim('claim', 'undone');
SELECT complete('claim', 'undone', '1');
ROLLBACK;
SELECT state FROM lookup('claim', 'undone');

-- An unfinished claim cannot commit, and takes its work with it.
CREATE TEMP TABLE work (n integer);
SELECT claimed FROM claim('claim', 'unfinished'); :code
BEGIN;
SELECT claimed FROM claim('claim', 'unfinished');
INSERT INTO work VALUES (1);
COMMIT; :code
SELECT count(*) FROM work;
SELECT once('claim', 'unfinished');

-- Nor can one that a deferred trigger makes during the commit.
CREATE FUNCTION pg_temp.claim_late() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM idempotency.claim('claim', 'late'); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON work INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pg_temp.claim_late();
INSERT INTO work VALUES (1); :code
SELECT count(*) FROM work;

-- Nor one in a procedure.
DO $$ BEGIN PERFORM claim('claim', 'procedure'); COMMIT; END $$; :code
DO $$
BEGIN
    FOR i IN 1..3 LOOP
        PERFORM claim('claim', 'procedure ' || i);
        PERFORM complete('claim', 'procedure ' || i);
        IF i = 2 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
END $$;
SELECT key FROM keys WHERE scope = 'claim' AND key LIKE 'procedure%' ORDER BY key;

-- A key that this transaction still holds is busy, for every call.
BEGIN;
SELECT claimed FROM claim('claim', 'held');
\set ON_ERROR_ROLLBACK on
SELECT claimed FROM claim('claim', 'held'); :code
SELECT once('claim', 'held'); :code
SELECT * FROM once_batch('claim', '{held}'); :code
SELECT executed FROM execute('claim', 'held', 'SELECT 1'); :code
-- A claim has no fence.
SELECT complete('claim', 'held', '1', fence => 1); :code
SELECT release('claim', 'held', fence => 1); :code
SELECT complete('claim', 'held', '1');
-- It is finished only once.
SELECT complete('claim', 'held', '2'); :code
SELECT fail('claim', 'held', '2'); :code
SELECT release('claim', 'held'); :code
\set ON_ERROR_ROLLBACK off
COMMIT;
SELECT * FROM claim('claim', 'held');

-- Without a claim, nothing can be finished or released.
SELECT complete('claim', 'never claimed'); :code
SELECT fail('claim', 'never claimed'); :code
SELECT release('claim', 'never claimed'); :code
SELECT complete('claim', 'first', '"overwritten"'); :code
SELECT result FROM lookup('claim', 'first');

-- Scope and key are compared apart, and byte for byte.
SELECT once('claim:a:b', 'c'), once('claim:a', 'b:c'), once('claim:a:', 'bc'), once('claim:a:b', 'c');
SELECT bool_and(once('claim', key))
FROM unnest(ARRAY['k', 'K', 'k ', ' k', ' ', U&'\00E9', U&'e\0301', $$'; --$$, '%s %n']) key;
