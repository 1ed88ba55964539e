-- A late retry finds its key spent, and does not run again.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
SELECT configure('spent', ttl => '1 day', spent_ttl => '10 days', keep_request => true);
CREATE TEMP TABLE totals (id integer PRIMARY KEY, n integer);

SELECT once('spent', 'once', '1'), complete('spent', 'claim', '"paid"') FROM claim('spent', 'claim');
SELECT fail('spent', 'failed', '"no"') FROM claim('spent', 'failed');
SELECT issue_token('spent') AS token \gset
SELECT complete('spent', :'token') FROM redeem('spent', :'token');
SELECT FROM execute('spent', 'execute', 'SELECT'), increment('spent', 'increment', 'totals', '{"id": 1}', '{"n": 1}');
UPDATE totals SET n = n + 1 WHERE keyed('spent', 'keyed');
SELECT fence AS finished FROM lease('spent', 'lease', '1 hour') \gset
SELECT complete('spent', 'lease', '"sent"', :finished);
SELECT fence AS lapsed FROM lease('spent', 'lapsed', '1 hour', '"card"') \gset
SELECT FROM submit('spent', 'cancelled', '1'), cancel('spent', 'cancelled');
SELECT FROM submit('spent', 'stopped', '1', deadline => '1 hour', lane => 'lane');
SELECT FROM submit('spent', 'follower', lane => 'lane');
CALL pg_temp.pass('spent', '2 days');

CREATE TEMP VIEW answers AS
SELECT call, pg_temp.try(replace(call, 'TOKEN', :'token')) FROM (VALUES
    ($$SELECT once('spent', 'once', '1')$$),
    ($$SELECT once('spent', 'once', '2')$$),
    ($$SELECT once('spent', 'lapsed')$$),
    ($$SELECT array_agg(k) FROM once_batch('spent', '{once,new,claim}') AS k$$),
    ($$SELECT claim('spent', 'claim')$$),
    ($$SELECT claim('spent', 'failed')$$),
    ($$SELECT redeem('spent', 'TOKEN')$$),
    ($$SELECT execute('spent', 'execute', 'SELECT')$$),
    ($$UPDATE totals SET n = n + 1 WHERE keyed('spent', 'keyed')$$),
    ($$SELECT increment('spent', 'increment', 'totals', '{"id": 1}', '{"n": 1}')$$),
    ($$SELECT increment('spent', 'claim', 'totals', '{"id": 1}', '{"n": 1}')$$),
    ($$SELECT increment_batch('spent', 'totals', '[{"key": "increment", "match": {"id": 1}, "deltas": {"n": 1}}]')$$),
    ($$SELECT lease('spent', 'lease', '1 hour')$$),
    ($$SELECT lease('spent', 'lapsed', '1 hour')$$),
    ($$SELECT await('spent', 'lease', '1 hour')$$),
    ($$SELECT (submitted, state, result) FROM submit('spent', 'stopped', '1')$$),
    ($$SELECT (retry('spent', 'cancelled'), retry('spent', 'stopped'), cancel('spent', 'stopped'))$$),
    ($$SELECT (set_ttl('spent', 'claim', '1 day'), (SELECT count(*) FROM take_key('spent', 'lapsed', '1 hour')))$$),
    ($$SELECT string_agg(key, ' ') FROM take('spent', '1 hour', 9)$$),
    ($$SELECT forget('spent', 'lapsed')$$)) AS c(call)
UNION ALL
SELECT 'the fence that finished it', pg_temp.try(format($$SELECT complete('spent', 'lease', '1', %s)$$, :finished))
UNION ALL
SELECT 'a lapsed fence', pg_temp.try(format($$SELECT complete('spent', 'lapsed', '1', %s)$$, :lapsed));
CREATE TEMP VIEW standings AS
SELECT replace(key, :'token', 'token') AS key, l.state, l.result, l.lease_until, pg_temp.hours(l.expires_at),
       inspect(scope, key)
FROM keys, lookup(scope, key) AS l WHERE scope = 'spent';

TABLE answers;
SELECT key, state, result, lease_until, hours, ARRAY(SELECT jsonb_object_keys(inspect)) FROM standings ORDER BY 1;
SELECT state, keys FROM stats WHERE scope = 'spent' ORDER BY 1;
SELECT key FROM pending WHERE scope = 'spent' UNION ALL SELECT key FROM failures WHERE scope = 'spent'
UNION ALL SELECT key FROM increments WHERE scope = 'spent';

-- purge frees the outcomes, and no answer changes.
CREATE TEMP TABLE earlier AS TABLE answers;
CREATE TEMP TABLE earlier_stats AS SELECT * FROM stats WHERE scope = 'spent';
CREATE TEMP TABLE earlier_standings AS TABLE standings;
CREATE TEMP VIEW stored AS
SELECT count(*) AS keys, count(result) AS results, count(kept_request) AS requests, count(detail) AS details,
       (SELECT count(*) FROM _work WHERE scope = 'spent') AS work
FROM keys WHERE scope = 'spent';
TABLE stored;
CALL purge() \gset
TABLE stored;
TABLE answers EXCEPT TABLE earlier;
TABLE earlier_stats EXCEPT TABLE stats;
TABLE standings EXCEPT TABLE earlier_standings;
TABLE totals;

-- After that time too, the key is new.
CALL pg_temp.pass('spent', '10 days');
SELECT once('spent', 'once', '2'), claimed FROM lease('spent', 'lapsed', '1 hour');
CALL purge() \gset
SELECT key FROM keys WHERE scope = 'spent' ORDER BY 1;

-- Forever, and a token that nobody redeemed, which is not a used key.
SELECT configure('spent', ttl => '1 day', spent_ttl => '1000 years');
SELECT once('spent', 'forever'), issue_token('spent') AS token \gset
CALL pg_temp.pass('spent', '100 years');
CALL purge() \gset
SELECT state, expires_at FROM lookup('spent', 'forever');
SELECT state FROM lookup('spent', :'token');

SELECT configure('spent'), forget_scope('spent');
