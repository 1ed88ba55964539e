-- configure, and which policy gives a key its ttl.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE FUNCTION pg_temp.lasts(scope text, ttl interval = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    good constant text = gen_random_uuid();
    bad constant text = gen_random_uuid();
BEGIN
    PERFORM once(scope, good, ttl => ttl), fail(scope, bad) FROM claim(scope, bad, ttl => ttl);
    RETURN format('%s hours, or %s if it fails', pg_temp.hours((lookup(scope, good)).expires_at),
                  pg_temp.hours((lookup(scope, bad)).expires_at));
END $$;

-- It says whether anything changed, and states the whole policy each time.
SELECT configure('pol', ttl => '10 hours', failure_ttl => '1 hour');
SELECT configure('pol', ttl => '600 minutes', failure_ttl => '1 hour');
SELECT configure('pol/a', ttl => '30 days'), configure('pol/a', ttl => '720 hours'), configure('pol/a', ttl => '1 month');
SELECT configure('pol/a', ttl => '20 hours', notify => true), configure('pol/a', ttl => '20 hours');
SELECT configure('pol/a/b', failure_ttl => '3 hours'), configure('pol/none');
SELECT * FROM policies ORDER BY scope;

-- The longest containing scope decides alone.  An argument goes before it, and the setting after.
SET idempotency.ttl = '50 hours';
SELECT scope, pg_temp.lasts(scope)
FROM unnest('{pol,pol/,pol/x,pol/ab,pol/a,pol/a/c,pol/a/b,pol/a/b/c/d,pol2,POL,/pol}'::text[]) AS scope;
SELECT pg_temp.lasts('pol', '5 hours');
SELECT configure('', ttl => '30 hours');
SELECT scope, pg_temp.lasts(scope) FROM unnest('{pol,pol2,/pol,pol/a/b}'::text[]) AS scope;
SELECT configure(''), configure(''), pg_temp.lasts('pol2');

-- Every function that stores a key follows it.
CREATE TEMP TABLE totals (id integer PRIMARY KEY, n integer);
SELECT FROM once_batch('pol/all', '{batch}'), execute('pol/all', 'execute', 'SELECT'),
     increment('pol/all', 'increment', 'totals', '{"id": 1}', '{"n": 1}'),
     increment_batch('pol/all', 'totals', '[{"key": "event", "match": {"id": 1}, "deltas": {"n": 1}}]');
UPDATE totals SET n = 0 WHERE keyed('pol/all', 'keyed');
SELECT fence FROM lease('pol/all', 'lease', '1 hour') \gset
SELECT complete('pol/all', 'lease', NULL, :fence);
SELECT fence FROM lease('pol/all', 'failed lease', '1 hour') \gset
SELECT fail('pol/all', 'failed lease', NULL, :fence);
SELECT submit('pol/all', 'task'), submit('pol/all', 'cancelled task'), cancel('pol/all', 'cancelled task') \gset
SELECT complete(scope, key, NULL, fence) FROM take('pol/all', '1 hour');
SELECT FROM submit('pol/all', 'stopped task', deadline => '1 ms'), pg_sleep(0.01);
SELECT key, l.state, pg_temp.hours(l.expires_at) FROM keys, lookup(scope, key) AS l WHERE scope = 'pol/all' ORDER BY 1;

-- Stored keys keep their times, and so does a lease that finishes after the change.
SELECT fence FROM lease('pol/all', 'open', '1 hour') \gset
SELECT configure('pol', ttl => '99 hours');
SELECT fail('pol/all', 'open', NULL, :fence);
SELECT key, pg_temp.hours((lookup('pol/all', key)).expires_at) FROM unnest('{batch,open}'::text[]) AS key;

-- A transaction sees its own change at once, and none that it has rolled back.
BEGIN;
SELECT configure('pol', ttl => '2 hours'), pg_temp.lasts('pol');
SAVEPOINT s;
SELECT configure('pol'), pg_temp.lasts('pol');
ROLLBACK TO s;
SELECT pg_temp.lasts('pol');
ROLLBACK;
SELECT pg_temp.lasts('pol');

SELECT configure(NULL); :code
SELECT configure(repeat('x', 256), ttl => '1 day'); :code
SELECT configure('pol', ttl => '0'); :code
SELECT configure('pol', spent_ttl => '-1 day'); :code
SELECT configure('pol', retry_for => '0'); :code
SELECT configure('pol/*');
BEGIN READ ONLY;
SELECT configure('pol'); :code
ROLLBACK;

-- Only the owner decides, but other roles can see what was decided.
CREATE ROLE regress_policies;
SELECT grant_access('regress_policies');
SET ROLE regress_policies;
SELECT configure('pol'); :code
DELETE FROM _policies; :code
SELECT count(*), pg_temp.lasts('pol') FROM policies;
RESET ROLE;
DROP OWNED BY regress_policies;
DROP ROLE regress_policies;

SELECT count(*) FILTER (WHERE configure(scope)) FROM policies;
SELECT forget_scope('pol') > 0;
