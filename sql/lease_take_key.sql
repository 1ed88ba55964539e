-- take_key and abandon.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE FUNCTION pg_temp.took(scope text, key text, settle boolean = false) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(max(format('attempt %s', attempt)), 'no row') || ', ' || (lookup($1, $2)).state
    FROM take_key($1, $2, '1 hour', settle);
$$;

-- Which states it takes, without and with "settle".
SELECT once('tk', 'completed'), lease('tk', 'running', '1 hour'), lease('tk', 'lapsed', '1 us'),
       lease('tk', 'unknown', '1 us', on_lapse => 'stop'), submit('tk', 'queued'),
       submit('tk', 'not due', run_at => now() + '1 year'), submit('tk', 'failed'), cancel('tk', 'failed') \gset
SELECT release('tk', 'backing off', fence, '1 year') FROM lease('tk', 'backing off', '1 hour');
SELECT key, pg_temp.try(format('SELECT pg_temp.took(%L, %L)', 'tk', key)),
       pg_temp.try(format('SELECT pg_temp.took(%L, %L, true)', 'tk', key))
FROM unnest('{missing,completed,failed,running,lapsed,backing off,unknown,queued,not due}'::text[]) AS key;

-- A request tries its own task, and leaves it to the workers when that fails.
SELECT FROM submit('tk/inline', 'mail', '{"to": 7}', priority => 70, run_at => now() + '1 year');
SELECT key, request, priority, attempt, steps, release(scope, key, fence, '0') FROM take_key('tk/inline', 'mail', '1 hour');
SELECT key, attempt FROM take('tk/inline', '1 hour');

-- A lane's order holds.  A task that has stopped is not in the way.
SELECT submit('tk/lane', 'a', lane => 'l'), submit('tk/lane', 'b', lane => 'l', deadline => '1 hour'),
       submit('tk/lane', 'c', lane => 'l') \gset
SELECT pg_temp.took('tk/lane', 'b'), pg_temp.took('tk/lane', 'a'), pg_temp.took('tk/lane', 'b');
CALL pg_temp.finish('tk/lane', 'a');
CALL pg_temp.pass('tk/lane', '2 hours');
SELECT pg_temp.took('tk/lane', 'c'), pg_temp.taken('tk/lane');

-- The settler sees the amount and the payee, and the slow worker can no longer credit the ledger.
SELECT configure('tk/pay', keep_request => true);
SELECT fence AS slow FROM lease('tk/pay', 'p', '1 hour', '{"cents": 500, "payee": 7}', on_lapse => 'stop', holder => 'w1') \gset
SELECT checkpoint('tk/pay', 'p', :slow, 'sent');
CALL pg_temp.pass('tk/pay', '2 hours');
SELECT request, priority, steps, fence > :slow FROM take_key('tk/pay', 'p', '1 hour', settle => true);
SELECT * FROM pg_temp.with_fence('tk/pay', 'p', :slow) \gx
SELECT pg_temp.try($$SELECT lease('tk/pay', 'p', '1 hour', holder => 'w1')$$), pg_temp.took('tk/pay', 'p', true);

-- The doubt stands until the settler removes it, also under on_lapse => 'retry'.
SELECT release('tk', 'doubt', fence, outcome_unknown => true) FROM lease('tk', 'doubt', '1 hour');
SELECT pg_temp.took('tk', 'doubt', true);
CALL pg_temp.pass('tk', '2 hours');
SELECT state FROM lookup('tk', 'doubt');
SELECT release(scope, key, fence), (lookup(scope, key)).state FROM take_key('tk', 'doubt', '1 hour', true);
SELECT release(scope, key, fence, outcome_unknown => false), (lookup(scope, key)).state FROM take_key('tk', 'doubt', '1 hour', true);
SELECT attempt FROM lease('tk', 'doubt', '1 us');
SELECT state FROM lookup('tk', 'doubt');

-- Settling uses up none of a task's attempts.
SELECT FROM submit('tk/task', 't', max_attempts => 2, on_lapse => 'stop'), take('tk/task', '1 us');
SELECT release(scope, key, fence, '0', outcome_unknown => false) FROM take_key('tk/task', 't', '1 hour', true);
SELECT attempt FROM take('tk/task', '1 hour');

-- Nor is it given one back.  Neither a report nor cancel removes the doubt.
SELECT submit('tk/poll', 't', priority => 1, on_lapse => 'stop', stop_when => '{"ok": true}') \gset
SELECT FROM take('tk/poll', '1 us');
SELECT FROM submit('tk/poll', 'urgent', priority => 100);
SELECT cancel(scope, key), report(scope, key, fence, '{"ok": false}'), report(scope, key, fence, '{"ok": false}')
FROM take_key('tk/poll', 't', '1 hour', true);
SELECT (renew(scope, key, fence, '1 hour')).preempted, release(scope, key, fence) FROM take_key('tk/poll', 't', '1 hour', true);
SELECT state, attempt FROM pending WHERE (scope, key) = ('tk/poll', 't');

-- abandon frees the key for another request, but only for its holder.
SELECT fence FROM lease('tk', 'typo', '1 hour', '"wrong"') \gset
SELECT abandon('tk', 'typo', :fence - 1); :code
SELECT abandon('tk', 'typo', NULL); :code
SELECT abandon('tk', 'typo', :fence);
SELECT abandon('tk', 'typo', :fence); :code
SELECT fence > :fence, attempt FROM lease('tk', 'typo', '1 hour', '"right"');
SELECT pg_temp.fence('tk', 'typo') AS fence \gset
SELECT release('tk', 'typo', :fence);
SELECT abandon('tk', 'typo', :fence); :code
SELECT fence FROM take_key('tk', 'typo', '1 hour') \gset
SELECT complete('tk', 'typo', '1', :fence);
SELECT abandon('tk', 'typo', :fence); :code

-- An abandoned task frees its lane.
SELECT FROM submit('tk/lane', 'd', lane => 'l');
SELECT abandon('tk/lane', 'c', pg_temp.fence('tk/lane', 'c')), pg_temp.taken('tk/lane');

SELECT take_key('tk', 'lapsed', '0'); :code
BEGIN READ ONLY;
SELECT take_key('tk', 'missing', '1 hour'); :code
ROLLBACK;
SELECT configure('tk/pay'), forget_scope('tk') > 0;
