-- Changing a task while it waits, and the view of queues.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

-- Only what is given changes.
SELECT count(*) FROM unnest('{a,b,c,d}'::text[]) AS key, submit('move', key, '1', deadline => '5 hours');
SELECT reschedule('move', 'c', priority => 51), reschedule('move', 'a', run_at => now() + '10 hours'),
    reschedule('move', 'b', request => '2'), reschedule('move', 'd');
SELECT key, priority, pg_temp.hours(run_at), request FROM pending WHERE scope = 'move' ORDER BY key;
SELECT key, request FROM take('move', '1 hour', 9);

-- Later calls are compared with the new request.
SELECT request, left(pg_temp.try(format($$SELECT state FROM submit('move', 'b', %L)$$, request)), 7)
FROM unnest('{1,2}'::jsonb[]) AS request;

-- Only a queued task changes.
SELECT complete('move', 'c', '1', pg_temp.fence('move', 'c')), cancel('move', 'd'), once('move', 'claim');
SELECT release('move', 'lease', fence) FROM lease('move', 'lease', '1 hour');
SELECT key, state, reschedule('move', key, priority => 1)
FROM lookup_batch('move', '{b,c,d,claim,lease,none}');

-- Before the first grant the deadline moves with run_at, and after it the deadline stays.
CALL pg_temp.pass('move', '11 hours');
SELECT key, state FROM lookup_batch('move', '{a,b}');
SELECT key, release(scope, key, fence) FROM take('move', '1 hour');
SELECT reschedule('move', 'a', run_at => now() + '10 hours');
CALL pg_temp.pass('move', '5 hours');
SELECT state, result, reschedule('move', 'a', run_at => now()) FROM lookup('move', 'a');

-- After a grant the request can't change, even through retry, and then nothing else does either.
SELECT count(*) FROM submit('move-2', 'never taken', '1') AS a, cancel('move-2', 'never taken') AS b;
SELECT retry('move-2', 'never taken'), retry('move', 'a');
SELECT reschedule('move-2', 'never taken', request => '2') AS never_taken,
    reschedule('move', 'a', 7, request => '2') AS other_request,
    reschedule('move', 'a', request => '1.0') AS same_request;
SELECT request, priority FROM pending WHERE scope = 'move' AND key = 'a';

-- A worker whose lease ran out may still finish, unless the task is given another time.
SELECT count(*) FROM unnest('{a,b}'::text[]) AS key, submit('move-3', key);
SELECT pg_temp.taken('move-3');
CALL pg_temp.pass('move-3', '2 hours');
SELECT reschedule('move-3', 'a', priority => 60), reschedule('move-3', 'b', run_at => now() + '1 hour');
SELECT key, w.complete FROM pending, pg_temp.with_fence(scope, key, fence) AS w WHERE scope = 'move-3' ORDER BY key;
SELECT pg_temp.taken('move-3');
SELECT reschedule('move-3', 'b', run_at => now() - interval '1 year'), pg_temp.taken('move-3');

-- Backdating a task does not use up its deadline.
SELECT submitted FROM submit('move-3', 'c', deadline => '1 hour');
SELECT reschedule('move-3', 'c', run_at => now() - interval '1 year'), pg_temp.taken('move-3');

-- A task keeps its place in its lane, whatever its priority or time.
SELECT count(*) FROM unnest('{a,b,c}'::text[]) AS key, submit('move-4', key, lane => 'l');
SELECT reschedule('move-4', 'c', 100), reschedule('move-4', 'a', run_at => now() + '1 hour'), pg_temp.taken('move-4');
SELECT reschedule('move-4', 'a', run_at => now()), pg_temp.taken('move-4');
CALL pg_temp.finish('move-4', 'a');
SELECT pg_temp.taken('move-4');

SET idempotency.max_result_size = '1kB';
SELECT arguments, pg_temp.try(format($$SELECT reschedule('move-4', %s)$$, arguments))
FROM unnest(ARRAY[$$null$$, $$'c', -1$$, $$'c', 101$$, $$'c', run_at => 'infinity'$$,
    $$'c', request => to_jsonb(repeat('x', 2000))$$]) AS arguments;
BEGIN READ ONLY;
SELECT pg_temp.try($$SELECT reschedule('move-4', 'c', 1)$$);
ROLLBACK;

-- Each queue's tasks by state.  Leases, and completed and expired tasks, don't count.
SELECT count(*) FROM submit('count', 'lapsed') AS a, submit('count', 'unknown', on_lapse => 'stop') AS b;
SELECT pg_temp.taken('count');
SELECT count(*) FROM submit('count', 'stopped', deadline => '1 hour') AS a,
    submit('count', 'expired', deadline => '1 hour', ttl => '1 hour') AS b,
    submit('count', 'delayed', run_at => now() + '9 hours') AS c;
CALL pg_temp.pass('count', '4 hours');
SELECT count(*) FROM unnest('{running,completed,cancelled,ready}'::text[]) AS key, submit('count', key);
SELECT count(*) FROM unnest('{running,completed}'::text[]) AS name, take_key('count', name, '1 hour');
CALL pg_temp.finish('count', 'completed');
SELECT cancel('count', 'cancelled'), claimed FROM lease('count', 'lease', '1 hour');
SELECT submitted FROM submit('count', 'elsewhere', queue => 'count-2', run_at => now() + '1 hour');
SELECT queue, ready, delayed, running, unknown, failed, pg_temp.hours(oldest_due)
FROM queues WHERE queue LIKE 'count%' ORDER BY queue;

-- A monitor sees every queue.  A tenant sees its own tasks in its own queues, and changes no others.
CREATE ROLE regress_queue_monitor;
CREATE ROLE regress_queue_tenant;
GRANT USAGE ON SCHEMA idempotency TO regress_queue_monitor;
GRANT SELECT ON queues TO regress_queue_monitor;
SELECT grant_scope('regress_queue_tenant', 'count/t');
SELECT count(*) FROM submit('count/t', 'own') AS a, submit('count', 'guest', queue => 'count/t') AS b,
    submit('count/t', 'away', queue => 'count') AS c;
SET ROLE regress_queue_monitor;
SELECT queue, ready, failed FROM queues WHERE queue LIKE 'count%' ORDER BY queue;
SET ROLE regress_queue_tenant;
SELECT queue, ready, failed FROM queues;
SELECT reschedule('count/t', 'own', 1);
SELECT reschedule('count/t', 'away', 100); :code
SELECT reschedule('count', 'guest', 100); :code
RESET ROLE;
SELECT revoke_access('regress_queue_tenant');
DROP OWNED BY regress_queue_monitor, regress_queue_tenant;
DROP ROLE regress_queue_monitor, regress_queue_tenant;
