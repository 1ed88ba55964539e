-- advance: one position for a stream, which only rises, and whose name no key can have.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

-- It answers the position from before.  Position 0 counts.
SELECT advance('feed', 'a', 0), advance('feed', 'a', 0), advance('feed', 'a', 10),
       advance('feed', 'a', 4), advance('feed', 'a', 11, NULL, NULL);
SELECT advance('feed', 'b', 5.00), advance('feed', 'b', 1e100 - 1), advance('feed/2', 'a', '7');
SELECT scope, stream, position, advanced_at BETWEEN now() - interval '1 hour' AND now()
FROM streams WHERE scope LIKE 'feed%' ORDER BY 1, 2;

-- A repeat writes nothing, and a rollback takes a position back.
BEGIN;
SELECT advance('feed', 'a', 11), advanced_at < now() FROM streams WHERE (scope, stream) = ('feed', 'a');
SAVEPOINT s;
SELECT advance('feed', 'a', 20), advance('feed', 'undone', 1);
ROLLBACK TO s;
SELECT stream, position, advanced_at < now() FROM streams WHERE scope = 'feed' AND stream <> 'b';
COMMIT;

-- A batch must follow a position that the stream has reached.
SELECT advance('feed', 'a', 20, after => 12); :code
SELECT advance('feed', 'new', 20, after => 0); :code
SELECT advance('feed', 'a', 20, after => 11), advance('feed', 'a', 25, after => 15),
       advance('feed', 'a', 5, after => 2), advance('feed', 'new', 3, after => -1);

-- A read-only transaction recognizes a repeat, and speaks of no gap.
BEGIN READ ONLY;
SELECT advance('feed', 'a', 25);
SELECT pg_temp.try($$SELECT advance('feed', 'a', 26)$$);
SELECT pg_temp.try($$SELECT advance('feed', 'a', 40, after => 30)$$);
COMMIT;

SELECT arguments, pg_temp.try(format('SELECT advance(%s)', arguments)) FROM unnest(ARRAY[
    $$NULL, 'a', 1$$, $$'feed', NULL, 1$$, $$'feed', '', 1$$, $$'feed', repeat('x', 1025), 1$$,
    $$'feed', 'a', NULL$$, $$'feed', 'a', -1$$, $$'feed', 'a', 30.5$$, $$'feed', 'a', 'NaN'$$,
    $$'feed', 'a', 'Infinity'$$, $$'feed', 'a', 1e100$$, $$'feed', 'a', -1e131071$$,
    $$'feed', 'a', 30, -2$$, $$'feed', 'a', 30, 0.5$$, $$'feed', 'a', 30, 1e100$$,
    $$'feed', 'a', 30, wait => '-1s'$$]) AS arguments;

-- What each function makes of a stream's name.
CREATE TABLE stream_totals (id int PRIMARY KEY, n int);
SELECT call, pg_temp.try(call) FROM unnest(ARRAY[
    $$SELECT claim('feed', 'a')$$, $$SELECT once('feed', 'a')$$, $$SELECT once_batch('feed', '{a}')$$,
    $$SELECT execute('feed', 'a', 'SELECT 1')$$,
    $$INSERT INTO stream_totals VALUES (1) RETURNING keyed('feed', 'a')$$,
    $$SELECT increment('feed', 'a', 'stream_totals', '{"id": 1}', '{"n": 1}')$$,
    $$SELECT lease('feed', 'a', '1 hour')$$, $$SELECT submit('feed', 'a')$$,
    $$SELECT await('feed', 'a', '1 hour')$$, $$SELECT lookup('feed', 'a', '1')$$,
    $$SELECT redeem('feed', 'a')$$, $$SELECT complete('feed', 'a')$$,
    $$SELECT complete('feed', 'a', fence => 1)$$, $$SELECT renew('feed', 'a', 1, '1 hour')$$,
    $$SELECT cancel('feed', 'a')$$, $$SELECT retry('feed', 'a')$$,
    $$SELECT take_key('feed', 'a', '1 hour')$$, $$SELECT abandon('feed', 'a', 1)$$,
    $$SELECT redact('feed', 'a')$$, $$SELECT set_ttl('feed', 'a', '1 hour')$$, $$SELECT inspect('feed', 'a')$$,
    $$SELECT lookup('feed', 'a')$$, $$SELECT lookup_batch('feed', '{a}')$$]) AS call;
SELECT * FROM increment_batch('feed', 'stream_totals', '[{"key": "a", "match": {"id": 1}, "deltas": {"n": 1}}]',
                              on_mismatch => 'skip');
SELECT state, keys FROM stats WHERE scope = 'feed';

-- And what advance makes of a key's.  An expired key is no key.
SELECT once('feed', 'done'), (lease('feed', 'leased', '1 hour')).claimed, once('feed', 'old', ttl => '1ms');
SELECT pg_sleep(0.01);
SELECT advance('feed', 'done', 1); :code
SELECT advance('feed', 'leased', 1); :code
SELECT advance('feed', 'claimed', 1) FROM claim('feed', 'claimed'); :code
SELECT advance('feed', 'old', 1);

-- No ttl applies, and only forget resets a stream.
SELECT configure('feed', ttl => '1ms', spent_ttl => '1ms');
SELECT advance('feed', 'a', 30), pg_sleep(0.01);
SELECT configure('feed');
CALL purge() \gset
SELECT position FROM streams WHERE (scope, stream) = ('feed', 'a');
SELECT forget('feed', 'a'), advance('feed', 'a', 2);

-- add is allowed by a position that rose, for as long as that stands.
BEGIN;
SELECT advance('feed', 'a', 2);
SELECT pg_temp.try($$SELECT add('stream_totals', '{"id": 1}', '{"n": 1}')$$);
SAVEPOINT s;
SELECT advance('feed', 'a', 3);
SELECT add('stream_totals', '{"id": 1}', '{"n": 1}');
ROLLBACK TO s;
SELECT pg_temp.try($$SELECT add('stream_totals', '{"id": 1}', '{"n": 1}')$$);
ROLLBACK;

-- A confined role has the streams of its own scopes, and learns nothing of others.
CREATE ROLE regress_stream_tenant;
GRANT ALL ON stream_totals TO regress_stream_tenant;
SELECT grant_scope('regress_stream_tenant', 'feed/2'), advance('feed/3', 'a', 3),
       grant_scope('regress_stream_tenant', 'feed/3', read_only => true);
SET ROLE regress_stream_tenant;
SELECT advance('feed/2', 'a', 8),
       increment_stream('feed/2', 'b', 'stream_totals', '[{"position": 1, "match": {"id": 1}, "deltas": {"n": 1}}]');
SELECT scope, stream, position FROM streams WHERE position > 0 ORDER BY 1, 2;
SELECT call, pg_temp.try(call) FROM unnest(ARRAY[
    $$SELECT advance('feed', 'a', 0)$$, $$SELECT advance('feed', 'none', 9, after => 5)$$,
    $$SELECT increment_stream('feed', 'a', 'stream_totals', '[]')$$, $$SELECT advance('feed/3', 'a', 4)$$]) AS call;
RESET ROLE;
SELECT revoke_access('regress_stream_tenant');
DROP OWNED BY regress_stream_tenant;
DROP ROLE regress_stream_tenant;

UPDATE keys SET result = '"by hand"' WHERE (scope, key) = ('feed', 'a');
SELECT advance('feed', 'a', 5); :code

SELECT forget_scope('feed');
SELECT count(*) FROM streams WHERE scope LIKE 'feed%';
DROP TABLE stream_totals;
