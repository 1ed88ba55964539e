-- purge deletes expired keys and nothing else, and stats shows every state.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- Progress notices depend on the machine's speed.
SET client_min_messages = warning;
CALL purge() \gset
CREATE FUNCTION add_expired(n integer) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM once_batch('backlog', ARRAY(SELECT generate_series(1, n)::text), ttl => '1us')
$$;

CALL purge(0); :code
CALL purge(time_limit => '0'); :code
CALL purge(time_limit => '-1s'); :code
CALL purge(NULL, NULL, 5);
CALL purge(2147483647, '100000 years');
BEGIN READ ONLY;
CALL purge(); :code
ROLLBACK;

-- These stay, although several have outlived a ttl.
SELECT now() AS began \gset
SELECT once('stays', 'usual'), once('stays', 'forever', ttl => '1000 years');
SELECT fail('stays', 'failed') FROM claim('stays', 'failed');
SELECT issue_token('stays') IS NOT NULL;
SELECT claimed FROM lease('stays', 'running', '1 hour', ttl => '1ms');
SELECT claimed FROM lease('stays', 'lapsed', '1ms');
SELECT claimed FROM lease('stays', 'unknown', '1ms', ttl => '1ms', on_lapse => 'stop');
SELECT submitted FROM submit('stays', 'scheduled', run_at => now() + '1 day', ttl => '1ms');
SELECT submitted FROM submit('stays', 'stopped', deadline => '1ms');

-- These go.
SELECT once('goes', 'completed', ttl => '1ms');
SELECT fail('goes', 'failed') FROM claim('goes', 'failed', ttl => '1ms');
SELECT issue_token('goes', '1ms') IS NOT NULL;
SELECT claimed FROM lease('goes', 'lapsed', '1ms', ttl => '1ms');
SELECT submitted FROM submit('goes', 'stopped', deadline => '1ms', ttl => '1ms', lane => 'lane');
SELECT cancel('goes', 'cancelled') FROM submit('goes', 'cancelled', ttl => '1ms');
SELECT string_agg(md5(g::text), '') AS noise FROM generate_series(1, 1000) g \gset
SELECT complete('goes', left(:'noise', 1024), to_jsonb(:'noise'::text)) IS NOT NULL
FROM claim('goes', left(:'noise', 1024), ttl => '1ms');
SELECT submitted FROM submit('goes', 'behind', lane => 'lane');
SELECT pg_sleep(0.01);

SELECT scope, state, keys, oldest BETWEEN :'began' AND clock_timestamp()
FROM stats WHERE scope IN ('stays', 'goes') ORDER BY 1, 2;
SELECT count(*), bool_and(s.keys = l.keys)
FROM (SELECT l.state, count(*) AS keys FROM keys k, lookup(k.scope, k.key) l
      WHERE k.scope = 'stays' GROUP BY 1) l
LEFT JOIN stats s ON s.scope = 'stays' AND s.state = l.state WHERE s.keys IS NOT NULL;

BEGIN;
CALL purge(1);
ROLLBACK;
CALL purge(2);
CALL purge();
SELECT scope, state, keys FROM stats WHERE scope IN ('stays', 'goes') ORDER BY 1, 2;
SELECT key FROM _work WHERE scope = 'goes';

-- The lane moves on past its purged task.
SELECT key FROM take('goes', '1 hour');

-- A key that this transaction has claimed again is in use.
SELECT add_expired(3);
BEGIN;
SELECT claimed FROM claim('backlog', '1');
CALL purge();
SELECT complete('backlog', '1', '"again"');
COMMIT;
SELECT state, result FROM lookup('backlog', '1');
SELECT forget('backlog', '1');

-- Batches commit under a DO block, and leave its isolation level alone.
SELECT add_expired(2500);
SET default_transaction_isolation = serializable;
DO $$
DECLARE
    removed bigint;
    first_id bigint := txid_current();
BEGIN
    CALL purge(500, NULL, removed);
    RAISE INFO 'removed: %, in batches: %, isolation: %',
        removed, txid_current() - first_id > 5, current_setting('transaction_isolation');
    ROLLBACK;
END $$;
RESET default_transaction_isolation;
SELECT count(*) FROM keys WHERE scope = 'backlog';

-- Where it cannot commit, it works all the same.
CREATE FUNCTION purge_in_function(OUT removed bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL purge(2, NULL, removed);
END $$;
SELECT add_expired(5);
SELECT purge_in_function();
SELECT add_expired(5);
DO $$
DECLARE
    removed bigint;
BEGIN
    CALL purge(2, NULL, removed);
EXCEPTION WHEN division_by_zero THEN
END $$;
SELECT count(*) FROM keys WHERE scope = 'backlog';

-- Each run that is cut short does a part, wherever in the table the backlog lies.
SELECT count(*) FROM once_batch('live', ARRAY(SELECT generate_series(1, 8000)::text));
SELECT add_expired(8000);
CALL purge(time_limit => '1us') \gset
SELECT :removed < 8000;
DO $$
DECLARE
    removed bigint;
BEGIN
    FOR run IN 1..200 LOOP
        CALL purge(NULL, '1us', removed);
    END LOOP;
END $$;
SELECT scope, count(*) FROM keys WHERE scope IN ('live', 'backlog') GROUP BY 1;

-- A restore loads work rows before their keys, and a purge in between must not part them.
SELECT claimed FROM lease('restored', 'k', '1us', ttl => '1us');
CREATE TEMP TABLE not_loaded AS SELECT * FROM keys WHERE scope = 'restored';
DELETE FROM keys WHERE scope = 'restored';
CALL purge();
INSERT INTO keys TABLE not_loaded;
SELECT state FROM lookup('restored', 'k');
CALL purge();

DELETE FROM keys WHERE scope IN ('stays', 'goes', 'live');
DELETE FROM _work WHERE scope IN ('stays', 'goes');
DROP FUNCTION add_expired, purge_in_function;
