-- At-most-once leases, and settling an unknown outcome.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT fence FROM lease('unknown', 'a', '1 hour', ttl => '1 hour', on_lapse => 'stop') \gset
CALL pg_temp.pass('unknown', '100 years');
CALL purge() \gset
SELECT state, expires_at FROM lookup('unknown', 'a');
SELECT state, fence = :fence AS last_fence FROM pending WHERE scope = 'unknown';
SELECT claimed FROM lease('unknown', 'a', '1 hour', on_lapse => 'retry'); :code
SELECT * FROM pg_temp.with_fence('unknown', 'a', :fence) \gx

-- A catch-all error handler settles nothing.
SELECT release('unknown', 'a', :fence, error => '"timeout"');
SELECT release('unknown', 'a', :fence);
SELECT state, last_error FROM pending WHERE scope = 'unknown';
SELECT claimed FROM lease('unknown', 'a', '1 hour'); :code
SELECT * FROM pg_temp.with_fence('unknown', 'a', :fence) \gx

-- It surely did not happen.  The first grant's on_lapse still holds.
SELECT release('unknown', 'a', :fence, outcome_unknown => false);
SELECT state FROM lookup('unknown', 'a');
SELECT fence, attempt FROM lease('unknown', 'a', '1 hour', on_lapse => 'retry') \gset
SELECT release('unknown', 'a', :fence);
SELECT state, attempt FROM pending WHERE scope = 'unknown';
SELECT complete('unknown', 'a', '"it happened"', :fence);
SELECT claimed, result FROM lease('unknown', 'a', '1 hour');

-- A 'retry' run stays one, and is unknown only when told so.
SELECT claimed FROM lease('unknown', 'b', '1 hour');
CALL pg_temp.pass('unknown', '2 hours');
SELECT claimed FROM lease('unknown', 'b', '1 hour', on_lapse => 'stop');
CALL pg_temp.pass('unknown', '2 hours');
SELECT fence FROM lease('unknown', 'b', '1 hour') \gset
SELECT release('unknown', 'b', :fence, outcome_unknown => true);
SELECT release('unknown', 'b', :fence);
SELECT state FROM lookup('unknown', 'b');
SELECT fail('unknown', 'b', '"it was declined"', :fence);
SELECT state, result FROM lookup('unknown', 'b');

-- For a task, unknown goes before every stop condition.
SELECT submitted FROM submit('unknown', 'task', max_attempts => 1, deadline => '1 hour', on_lapse => 'stop');
SELECT fence FROM take('unknown', '1 hour') \gset
CALL pg_temp.pass('unknown', '1 year');
SELECT pg_temp.taken('unknown'), cancel('unknown', 'task'), retry('unknown', 'task');
SELECT state FROM lookup('unknown', 'task');
SELECT * FROM await('unknown', 'task', '1 hour'); :code
SELECT release('unknown', 'task', :fence, outcome_unknown => false);
SELECT state, result FROM lookup('unknown', 'task');

-- Whoever settles a key shares its slow worker's fence, and the worker must learn of a different end.
SELECT fence AS slow FROM lease('unknown', 'settled', '1us', on_lapse => 'stop') \gset
SELECT fail(scope, key, '"refused"', fence) FROM pending WHERE (scope, key) = ('unknown', 'settled');
SELECT complete('unknown', 'settled', '"paid"', :slow); :code
SELECT fail('unknown', 'settled', '"again"', :slow);
SELECT submitted FROM submit('unknown', 'polled', stop_when => '{"paid": true}', queue => 'polled');
SELECT fence AS slow FROM take('polled', '1 hour') \gset
SELECT fail('unknown', 'polled', '"refused"', :slow);
SELECT report('unknown', 'polled', :slow, '{"paid": true}'); :code
