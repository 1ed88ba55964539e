-- Bad and extreme arguments.  A refused submit queues nothing.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SET idempotency.max_result_size = '1kB';
SELECT argument, pg_temp.try($$SELECT state FROM submit('task-args', 'a', $$ ||
    replace(argument, 'BIG', 'repeat(''x'', 2000)') || ')')
FROM unnest(ARRAY[
    $$priority => -1$$, $$priority => 101$$, $$priority => 0$$, $$priority => 100$$,
    $$max_attempts => 0$$, $$max_attempts => 2147483647$$,
    $$deadline => '0'$$, $$deadline => '-1s'$$, $$deadline => '178000000 years'$$,
    $$run_at => 'infinity'$$, $$run_at => '-infinity'$$,
    $$run_at => '294276-01-01', deadline => '999 years'$$,
    $$run_at => '4713-01-01 BC'$$, $$run_at => '4713-01-01 BC', deadline => '1 month'$$,
    $$stop_when => '[]'$$, $$stop_when => 'true'$$, $$stop_when => 'null'$$,
    $$stop_when => '{"max_attempts": 0}'$$, $$stop_when => '{"max_attempts": 1.5}'$$,
    $$stop_when => '{"max_attempts": "3"}'$$, $$stop_when => '{"max_attempts": null}'$$,
    $$stop_when => '{"max_attempts": 1e400}'$$, $$stop_when => '{"deadline_seconds": 0}'$$,
    $$stop_when => '{"deadline_seconds": "9"}'$$, $$stop_when => '{"deadline_seconds": 1e400}'$$,
    $$queue => ''$$, $$queue => BIG$$, $$lane => ''$$, $$lane => BIG$$, $$on_lapse => 'x'$$,
    $$require => '{null}'$$, $$ttl => '0'$$, $$to_jsonb(BIG)$$,
    $$null, null, null, null, null, null, null, null, null, null, null$$]) AS argument;
SELECT submitted FROM submit('task-args', 'a', priority => 101); :code
SELECT state FROM lookup('task-args', 'a');

SELECT state FROM submit('task-args', 'a');
SELECT call, pg_temp.try('SELECT count(*) FROM ' || replace(call, 'Q', '''task-args'''))
FROM unnest(ARRAY[
    $$take(null, '1h')$$, $$take('', '1h')$$, $$take(Q, null)$$, $$take(Q, '0')$$,
    $$take(Q, '1h', 0)$$, $$take(Q, '1h', timeout => '-1s')$$, $$take(Q, '1h', min_priority => -1)$$,
    $$take(Q, '1h', max_priority => 101)$$, $$take(Q, '1h', min_priority => 60, max_priority => 59)$$,
    $$take(Q, '1h', max_running => -1)$$, $$take(Q, '1h', max_running => 0)$$,
    $$take(Q, '1h', null, null, null, null, null)$$,
    $$take(Q, '178000000 years', 2147483647, '178000000 years', max_running => 2147483647)$$,
    $$report(Q, 'a', null, '1')$$, $$report(Q, 'a', 1, null)$$, $$report(Q, 'a', 1, '1', '-1s')$$,
    $$report(Q, 'a', 0, '1')$$, $$submit(null, 'a')$$, $$cancel(Q, null)$$, $$retry(null, 'a')$$]) AS call;

BEGIN READ ONLY;
SELECT call, pg_temp.try('SELECT count(*) FROM ' || replace(call, 'Q', '''task-args'''))
FROM unnest(ARRAY[$$submit(Q, 'a')$$, $$submit(Q, 'b')$$, $$take(Q, '1h')$$, $$cancel(Q, 'a')$$,
    $$retry(Q, 'a')$$]) AS call;
ROLLBACK;

-- Nothing could appear in a snapshot, so it is not waited for.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT key FROM take('task-args-empty', '1 hour', timeout => '1 hour'); :code
ROLLBACK;
