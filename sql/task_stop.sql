-- Stop conditions, cancel and retry.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

-- A worker that vanishes uses up attempts.
SELECT submitted FROM submit('stop', 'crash', '{"n": 1}', max_attempts => 2);
SELECT attempt, checkpoint(scope, key, fence, 'a', '1') FROM take('stop', '1 hour');
CALL pg_temp.pass('stop', '2 hours');
SELECT fence AS last, run_id AS run FROM take('stop', '1 hour') \gset
SELECT state FROM lookup('stop', 'crash');
CALL pg_temp.pass('stop', '2 hours');

-- The answers are the same before and after a take has written the stop down.
PREPARE standing AS
SELECT state, l.result, pg_temp.hours(expires_at) AS expires, pg_temp.hours(failed_at) AS failed,
    f.result = l.result AND c.result = l.result AS agree, request, w.complete, w.release
FROM lookup('stop', 'crash') AS l, lease('stop', 'crash', '1 hour') AS c, failures AS f,
    pg_temp.with_fence('stop', 'crash', :last) AS w
WHERE f.scope = 'stop' \gx
EXECUTE standing;
SELECT pg_temp.taken('stop');
EXECUTE standing;

-- retry keeps the request, steps and run, and revives no fence.
SELECT retry('stop', 'crash'), retry('stop', 'crash');
SELECT * FROM pg_temp.with_fence('stop', 'crash', :last) \gx
SELECT request, attempt, steps, run_id = :'run' AS same_run, fence > :last AS rose,
    fail(scope, key, '"refused"', fence)
FROM take('stop', '1 hour');
SELECT result, request FROM failures WHERE scope = 'stop';
SELECT retry('stop', 'crash');
SELECT attempt, release(scope, key, fence, '0', '"first"') FROM take('stop', '1 hour');
SELECT attempt, release(scope, key, fence, '1 day', '"second"') FROM take('stop', '1 hour');
SELECT state, result FROM lookup('stop', 'crash');
CALL pg_temp.pass('stop', '8 days');
SELECT retry('stop', 'crash'), (SELECT count(*) FROM failures WHERE scope = 'stop');

-- A deadline counts from when the task was first due, and needs no worker.
SELECT state FROM submit('stop', 'late', run_at => now() + '10 hours', deadline => '5 hours');
CALL pg_temp.pass('stop', '14 hours');
SELECT state FROM lookup('stop', 'late');
CALL pg_temp.pass('stop', '2 hours');
SELECT state, result, cancel('stop', 'late') FROM lookup('stop', 'late');

-- retry starts it afresh, and renew stops at it.
SELECT retry('stop', 'late');
SELECT fence FROM take('stop', '1 hour') \gset
SELECT pg_temp.hours(lease_until) FROM renew('stop', 'late', :fence, '1 day');
CALL pg_temp.pass('stop', '6 hours');
SELECT * FROM pg_temp.with_fence('stop', 'late', :fence) \gx

-- A live lease outlasts the deadline, but gets no more time.
SELECT retry('stop', 'late');
SELECT fence FROM take('stop', '8 hours') \gset
CALL pg_temp.pass('stop', '6 hours');
SELECT pg_temp.hours(lease_until) FROM renew('stop', 'late', :fence, '1 day');
SELECT state, complete FROM lookup('stop', 'late'), pg_temp.with_fence('stop', 'late', :fence) \gx
SELECT release('stop', 'late', :fence, error => '"slow"');
SELECT state, result FROM lookup('stop', 'late');

-- cancel.
SELECT count(*) FROM unnest('{running,queued}'::text[]) AS key, submit('stop', key);
SELECT fence FROM take('stop', '1 hour') \gset
SELECT cancel('stop', 'running'), cancel('stop', 'queued'), cancel('stop', 'queued') AS again;
SELECT * FROM pg_temp.with_fence('stop', 'running', :fence) \gx
SELECT key, state, result FROM lookup_batch('stop', '{running,queued}');
SELECT pg_temp.taken('stop'), retry('stop', 'queued'), pg_temp.taken('stop');

-- A transaction's own locks on a stopped task, from two savepoints, don't make it look busy.
SELECT submitted FROM submit('own locks', 'k', deadline => '1 hour');
CALL pg_temp.pass('own locks', '2 hours');
BEGIN;
SELECT key FROM _work WHERE scope = 'own locks' FOR SHARE;
SAVEPOINT a;
SELECT key FROM _work WHERE scope = 'own locks' FOR UPDATE;
ROLLBACK TO a;
SELECT state FROM lookup('own locks', 'k');
ROLLBACK;
SELECT forget('own locks', 'k');
