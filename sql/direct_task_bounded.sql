-- No backlog makes a call do more than a fixed amount of work, and bulk work is linear.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

CREATE VIEW pg_temp.effort AS
SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) AS entries,
    pg_stat_get_xact_tuples_updated('_work'::regclass) + pg_stat_get_xact_tuples_deleted('_work'::regclass) AS writes
FROM pg_index WHERE indrelid IN ('_work'::regclass, '_lane_checks'::regclass);

-- A query's answer, about how many tasks it changed, and whether it read at most so many index entries.
-- A long transaction reads old entries again now and then, for a share of its time.
CREATE FUNCTION pg_temp.cost(query text, most integer, OUT answer text, OUT writes bigint, OUT bounded boolean)
LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz := clock_timestamp();
    before record;
BEGIN
    SELECT * INTO before FROM pg_temp.effort;
    EXECUTE query INTO answer;
    SELECT round(e.writes - before.writes, CASE WHEN e.writes - before.writes > 100 THEN -2 ELSE 0 END),
        e.entries - before.entries <= most + CASE WHEN most >= 100000
            THEN extract(epoch FROM clock_timestamp() - started) * 250000 ELSE 0 END
    INTO writes, bounded FROM pg_temp.effort AS e;
END $$;

CREATE FUNCTION pg_temp.drain(queue text, batch integer = 1) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    keys text[];
    done text[] := '{}';
BEGIN
    LOOP
        SELECT array_agg(key) INTO keys FROM take(queue, '1 hour', batch)
        WHERE complete(scope, key, '1', fence) IS NOT NULL;
        EXIT WHEN keys IS NULL;
        done := done || keys;
    END LOOP;
    RETURN done;
END $$;

-- A lane of stopped tasks holds up neither its holder nor another lane, and each take shortens it.
SELECT count(*) FROM submit('long', 'holder', lane => 'long'), take('long', '1 day');
SELECT count(*) FROM generate_series(1, 2500) AS n, submit('long', n::text, lane => 'long', deadline => '1 hour');
SELECT submitted FROM submit('long', 'last', lane => 'long');
SELECT count(*) FROM submit('long', 'stopped', lane => 'other', deadline => '2 hours') AS a,
    submit('long', 'other', lane => 'other') AS b;
CALL pg_temp.pass('long', '3 hours');
VACUUM _work;
SELECT * FROM pg_temp.cost($$SELECT complete('long', 'holder', '1', pg_temp.fence('long', 'holder'))$$, 100);
SELECT * FROM pg_temp.cost($$SELECT pg_temp.taken('long')$$, 5000);
SELECT * FROM pg_temp.cost($$SELECT pg_temp.taken('long')$$, 8000);
SELECT * FROM pg_temp.cost($$SELECT pg_temp.taken('long')$$, 8000);
SELECT count(*) FROM failures WHERE scope = 'long' AND result ->> 'stopped' = 'deadline';

-- Nor does a queue of them.  A take that can't reach the live task returns at once, to commit.
SELECT count(*) FROM generate_series(1, 11500) AS n, submit('wall', n::text, deadline => '1 hour');
SELECT submitted FROM submit('wall', 'live');
CALL pg_temp.pass('wall', '2 hours');
VACUUM _work;
SELECT * FROM pg_temp.cost($$SELECT count(*) FROM take('wall', '1 hour', timeout => '1 hour')$$, 14000);
SELECT * FROM pg_temp.cost($$SELECT pg_temp.taken('wall')$$, 15000);

-- Any number of lanes is parked in one statement, and renew looks at only a few that have stopped.
SELECT count(*) FROM generate_series(1, 1000) AS n, submit('many', 'a' || n, lane => n::text, max_attempts => 1);
SELECT count(*) FROM take('many', '1 hour', 1000);
SELECT count(*) FROM generate_series(1, 1000) AS n, submit('many', 'b' || n, lane => n::text);
SELECT submitted FROM submit('many', 'free');
VACUUM _work;
SELECT * FROM pg_temp.cost($$SELECT key FROM take('many', '1 day')$$, 20);
CALL pg_temp.pass('many', '2 hours');
VACUUM _work;
SELECT * FROM pg_temp.cost($$SELECT preempted FROM renew('many', 'free', pg_temp.fence('many', 'free'), '1 day')$$, 400);

-- Reading the entries of all earlier tasks again in each call would take over a million.
SELECT count(*) FROM generate_series(1, 2000) AS n, submit('cancel', n::text, lane => 'a');
SELECT * FROM pg_temp.cost($$SELECT count(*) FROM generate_series(1, 2000) AS n WHERE cancel('cancel', n::text)$$, 100000);
SELECT * FROM pg_temp.cost($$SELECT count(*) FROM generate_series(1, 2000) AS n WHERE retry('cancel', n::text)$$, 100000);
SELECT * FROM pg_temp.cost($$SELECT pg_temp.drain('cancel') = array(SELECT generate_series(1, 2000)::text)$$, 200000);

SELECT count(*) FROM generate_series(1, 2000) AS n, submit('drain', n::text, priority => n % 101, run_at => now());
SELECT * FROM pg_temp.cost($$SELECT pg_temp.drain('drain') =
    array(SELECT n::text AS key FROM generate_series(1, 2000) AS n ORDER BY n % 101 DESC, n)$$, 100000);

SELECT count(*) FROM generate_series(1, 2000) AS n, submit('due', n::text, run_at => now() + '1 hour');
CALL pg_temp.pass('due', '2 hours');
VACUUM _work;
SELECT * FROM pg_temp.cost($$SELECT pg_temp.drain('due') = array(SELECT generate_series(1, 2000)::text)$$, 200000);

-- Finding another queue empty in between costs nothing.
SELECT count(*) FROM generate_series(1, 2000) AS n, submit('turns', n::text);
SELECT * FROM pg_temp.cost($$SELECT count(*) FROM generate_series(1, 2000)
    WHERE pg_temp.taken('no tasks') <> pg_temp.taken('turns', 1)$$, 100000);

SELECT count(*) FROM generate_series(0, 1999) AS n, submit('batches', n::text, lane => (n / 500)::text);
SELECT * FROM pg_temp.cost($$SELECT cardinality(pg_temp.drain('batches', 4))$$, 250000);

-- A transaction that jumps over the entries of its earlier tasks still finds whatever comes back
-- among them.  The rows of "padding" make it trust what it knows of those entries for longer.
SELECT count(*) FROM generate_series(1, 300) AS n, submit('again', n::text);
BEGIN;
SELECT count(*) FROM generate_series(1, 5000) AS n, submit('padding', n::text);
SELECT count(*) FROM take('again', '1 hour', 100);
SELECT pg_temp.taken('again', 1), pg_temp.taken('again', 1),
    release('again', '50', pg_temp.fence('again', '50'), '0'), pg_temp.taken('again', 2);
SAVEPOINT undone;
SELECT count(*) FROM take('again', '1 hour', 100);
SELECT pg_temp.taken('again', 1), pg_temp.taken('again', 1);
ROLLBACK TO undone;
SELECT pg_temp.taken('again', 1);
ROLLBACK;

DELETE FROM keys WHERE scope IN ('long', 'wall', 'many', 'cancel', 'drain', 'due', 'turns', 'batches', 'again');
DELETE FROM _work WHERE scope IN ('long', 'wall', 'many', 'turns', 'again');
VACUUM keys, _work;
