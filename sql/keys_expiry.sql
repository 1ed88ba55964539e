-- ttl, and what an expired key does.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

CREATE FUNCTION pg_temp.hours_left(key text) RETURNS numeric LANGUAGE sql AS $$
    SELECT round(extract(epoch FROM expires_at - clock_timestamp()) / 3600)
    FROM lookup('expiry', key) $$;

SELECT once('expiry', 'default'), pg_temp.hours_left('default');
SELECT once('expiry', 'given', ttl => '3 hours'), pg_temp.hours_left('given');
SET idempotency.ttl = '2 days';
SELECT once('expiry', 'setting'), pg_temp.hours_left('setting');
SET idempotency.ttl = '0'; :code
SET idempotency.ttl = '-1 day'; :code
SET idempotency.ttl = 'soon'; :code
SET idempotency.ttl = ''; :code
SET idempotency.ttl = '1000 years';
SELECT once('expiry', 'forever'), pg_temp.hours_left('forever');
RESET idempotency.ttl;
SELECT once('expiry', 'huge', ttl => '178000000 years'), pg_temp.hours_left('huge');
SELECT once('expiry', 'long', ttl => '999 years'), pg_temp.hours_left('long') > 8000000;
SELECT once('expiry', 'forever');

-- A replay never extends it.
SELECT once('expiry', 'given', ttl => '9 hours'), pg_temp.hours_left('given');

-- It counts from the finish, not from the claim or the transaction's start.
BEGIN;
SELECT claimed FROM claim('expiry', 'slow', ttl => '1 hour');
SELECT pg_sleep(0.01);
SELECT clock_timestamp() AS finished \gset
SELECT complete('expiry', 'slow');
COMMIT;
SELECT expires_at - interval '1 hour' BETWEEN :'finished' AND now() FROM lookup('expiry', 'slow');

-- An expired key is new again for every call, with any request.
DO $$
DECLARE
    key text;
BEGIN
    FOREACH key IN ARRAY '{claim,once,batch,execute,released,undone}'::text[] LOOP
        PERFORM claim('expiry', key, '"old"', ttl => '1 millisecond');
        PERFORM fail('expiry', key, '"old"', body => 'old');
    END LOOP;
END $$;
SELECT pg_sleep(0.01);
SELECT * FROM lookup('expiry', 'claim', '"new"');
SELECT * FROM lookup_batch('expiry', '{claim}');
BEGIN;
SELECT * FROM claim('expiry', 'claim', '"new"');
SELECT complete('expiry', 'claim', '"new"');
COMMIT;
SELECT *, pg_temp.hours_left('claim') FROM claim('expiry', 'claim', '"new"');
SELECT once('expiry', 'once'), once('expiry', 'once', '"any"');
SELECT * FROM claim('expiry', 'once');
SELECT * FROM once_batch('expiry', '{batch,default}');
SELECT * FROM execute('expiry', 'execute', 'SELECT 1 AS n');

-- Giving it up does not bring the old outcome back.
BEGIN;
SELECT claimed FROM claim('expiry', 'released');
SELECT release('expiry', 'released');
COMMIT;
BEGIN;
SELECT once('expiry', 'undone');
ROLLBACK;
SELECT * FROM lookup_batch('expiry', '{released,undone}');

-- A key can expire within the transaction, and the statement, that finished it.
BEGIN;
SELECT once('expiry', 'brief', ttl => '1 millisecond'), pg_sleep(0.01) FROM generate_series(1, 3);
SELECT claimed FROM claim('expiry', 'brief');
SELECT complete('expiry', 'brief', '1');
COMMIT;
SELECT count(*), min(result::text) FROM keys WHERE scope = 'expiry' AND key = 'brief';
