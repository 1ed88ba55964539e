-- lookup, lookup_batch and forget.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT * FROM lookup('lookup', 'nothing');
BEGIN;
SELECT count(*) FROM unnest('{done,failed}'::text[]) key, claim('lookup', key, ttl => '1000 years');
SELECT complete('lookup', 'done', '{"id": 1}', body => 'ok');
SELECT fail('lookup', 'failed', '"no"');
-- The transaction sees what it has finished.
SELECT * FROM lookup('lookup', 'done');
COMMIT;
SELECT * FROM lookup('lookup', 'done');
SELECT * FROM lookup('lookup', 'failed');
SELECT state FROM lookup('lookup/other', 'done');

-- So does the statement.
SELECT once('lookup', 'same statement'), (lookup('lookup', 'same statement')).state;

-- One row for each input, in order.
SELECT * FROM lookup_batch('lookup', '{failed,nothing,done,failed}');
SELECT count(*) FROM lookup_batch('lookup', '{}');
SELECT issue_token('lookup') AS token \gset
SELECT state FROM lookup_batch('lookup', ARRAY[:'token']);

-- It writes nothing.
BEGIN;
SELECT state FROM lookup('lookup', 'nothing');
SELECT pg_current_xact_id_if_assigned();
COMMIT;

-- A large result comes back whole.
CREATE TEMP TABLE large AS SELECT jsonb_agg(md5(i::text)) AS result FROM generate_series(1, 5000) i;
BEGIN;
SELECT claimed FROM claim('lookup', 'large');
SELECT complete('lookup', 'large', result) IS NULL FROM large;
COMMIT;
SELECT l.result = large.result, b.result = large.result
FROM large, lookup('lookup', 'large') l, lookup_batch('lookup', '{large}') b;

-- forget removes a key in any state.
SELECT forget('lookup', key) FROM unnest(ARRAY['done', 'failed', 'large', :'token']) key;
SELECT forget('lookup', 'done'), forget('lookup', 'nothing');
SELECT state FROM lookup('lookup', 'done');
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('lookup', %L)$$, :'token'));

-- It can be done again, with another request, in the same transaction.
BEGIN;
SELECT once('lookup', 'again', '1'), forget('lookup', 'again'), once('lookup', 'again', '2');
COMMIT;
BEGIN;
SELECT forget('lookup', 'again');
ROLLBACK;
SELECT once('lookup', 'again', '2');

-- An expired key was missing already.
SELECT once('lookup', 'expired', ttl => '1 millisecond'), pg_sleep(0.01);
SELECT forget('lookup', 'expired');

-- It waits as claim does, so this transaction's own claim is busy.
BEGIN;
SELECT claimed FROM claim('lookup', 'held');
SELECT forget('lookup', 'held'); :code
ROLLBACK;
