-- Every way to send a keyed statement, each also as the first statement of a session.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_callers;
SET search_path = keyed_callers, idempotency;
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0), (2, 0);
CREATE FUNCTION in_plpgsql(key text, amount int, OUT total int, OUT count int) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE t SET n = n + amount * 1 WHERE keyed('callers', key) AND id = 1 RETURNING n INTO STRICT total;
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;
CREATE FUNCTION in_sql(key text, amount int) RETURNS int LANGUAGE sql AS $$
    UPDATE t SET n = n + amount WHERE keyed('callers', key) AND id = 1 RETURNING n $$;
CREATE FUNCTION dynamic(key text, amount int) RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'UPDATE t SET n = n + $2 WHERE keyed($3, $1) AND id = 1 RETURNING n' USING key, amount, 'callers';
END $$;
\set reconnect '\\connect \\\\ SET search_path = keyed_callers, idempotency;'

-- A statement that loads the library and one that finds it loaded are the same request.
:reconnect
UPDATE t SET n = n + 1 WHERE keyed('callers', 'plain') AND id IN (SELECT min(id) FROM t GROUP BY n)
    AND NOT EXISTS (SELECT FROM t other WHERE other.id < t.id) RETURNING n; \g
:reconnect
INSERT INTO t VALUES (3, 0) RETURNING id, keyed('callers', 'insert'); \g
:reconnect
INSERT INTO t VALUES (3, 0) RETURNING id, keyed('callers', 'insert');
:reconnect
SELECT in_plpgsql('plpgsql', 10) FROM generate_series(1, 8);
:reconnect
SELECT in_sql('sql', 100); \g
:reconnect
SELECT dynamic('dynamic', 1000); \g
\set VERBOSITY terse
:reconnect
SELECT in_plpgsql('plpgsql', 11);
:reconnect
SELECT in_sql('sql', 101);
:reconnect
SELECT dynamic('dynamic', 1001);

-- A generic plan serves many keys, and is made again after a change.
:reconnect
SET plan_cache_mode = force_generic_plan;
PREPARE pay (text, int, boolean) AS UPDATE t SET n = n + $2 WHERE keyed('callers', $1) AND $3 AND id = 2 RETURNING n;
EXECUTE pay ('a', 1, true);
EXECUTE pay ('b', 2, true);
EXECUTE pay ('a', 1, true);
EXECUTE pay ('a', 2, true);
ALTER TABLE t ADD other int;
EXECUTE pay ('b', 2, true);
EXECUTE pay ('c', 4, false);
SET plan_cache_mode = force_custom_plan;
EXECUTE pay ('b', 2, true);
EXECUTE pay ('c', 4, true);

-- EXPLAIN uses no key, and shows the plan of the bare statement. EXPLAIN ANALYZE runs it once.
EXPLAIN (COSTS OFF) EXECUTE pay ('explained', 10, true);
SELECT state FROM lookup('callers', 'explained');
EXPLAIN (ANALYZE, VERBOSE) EXECUTE pay ('explained', 10, true) \g /dev/null
EXPLAIN (ANALYZE, VERBOSE) EXECUTE pay ('explained', 10, true) \g /dev/null
EXECUTE pay ('explained', 10, true);

-- Inside execute.
SELECT result FROM generate_series(1, 2) AS attempt,
    execute('callers', 'outer ' || attempt, 'UPDATE t SET n = n + $1 WHERE keyed($2, $3) AND id = 2 RETURNING n',
            '[100, "callers", "inner"]');

-- The row under a cursor.
BEGIN;
DECLARE here CURSOR FOR SELECT id FROM t WHERE id = 3 FOR UPDATE;
FETCH here;
UPDATE t SET n = n + 1 WHERE CURRENT OF here RETURNING n, keyed('callers', 'cursor', '3'); \g
COMMIT;

-- A plan that lost its call before the library was loaded is made again.
CREATE TABLE unseen (id int GENERATED ALWAYS AS IDENTITY);
:reconnect
PREPARE unread AS WITH k AS (SELECT keyed('callers', 'unread')) DELETE FROM unseen;
DO $$ BEGIN EXECUTE 'EXECUTE unread'; EXCEPTION WHEN feature_not_supported THEN NULL; END $$;
SELECT state FROM lookup('callers', 'unread');
EXECUTE unread; :code

-- Nor may the rewriter drop it, or the planner put a function's value in place of a column.
INSERT INTO unseen OVERRIDING USER VALUE VALUES (keyed('callers', 'dropped')::int); :code
:reconnect
DELETE FROM unseen USING lower('K') k WHERE keyed('callers', k); :code

-- More keys in one transaction than it may keep locks for, with errors between them.
DO $$
BEGIN
    FOR attempt IN 0..299 LOOP
        BEGIN
            UPDATE t SET n = n + 1 + 0 / (attempt % 3) WHERE keyed('callers', 'many ' || attempt / 3, '0') AND id = 3;
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
    END LOOP;
END $$;
SELECT id, n FROM t ORDER BY id;

-- MERGE has RETURNING from PostgreSQL 17 on, and RETURNING has OLD from 18 on.
DO $$
DECLARE
    version int := current_setting('server_version_num')::int / 10000;
    merge text := 'MERGE INTO t USING (VALUES (4)) AS s (id) ON t.id = s.id %s '
                  'WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (4, 0) %s';
    call text := $q$keyed('callers', 'merge')$q$;
    refused text[] := '{}';
    statement text;
    got record;
BEGIN
    IF version >= 15 THEN
        refused := refused || format(merge, 'AND ' || call, '');
    END IF;
    IF version >= 17 THEN
        refused := refused || format(merge, '', $q$RETURNING keyed('callers', merge_action())$q$);
        FOR attempt IN 1..2 LOOP
            EXECUTE format(merge, '', 'RETURNING merge_action(), n, ' || call) INTO STRICT got;
            ASSERT got.merge_action = 'INSERT' AND got.n = 0 AND got.keyed = (attempt = 1);
        END LOOP;
    END IF;
    IF version >= 18 THEN
        refused := refused || $q$UPDATE t SET n = 1 RETURNING keyed('callers', old.n::text)$q$::text;
        FOR attempt IN 1..2 LOOP
            EXECUTE $q$UPDATE t SET n = n + 1 WHERE keyed('callers', 'old') AND id = 4 RETURNING old.n AS was, new.n$q$ INTO got;
            ASSERT got.was = 0 AND got.n = 1;
        END LOOP;
    END IF;
    FOREACH statement IN ARRAY refused LOOP
        BEGIN
            EXECUTE statement;
            RAISE 'not refused: %', statement;
        EXCEPTION WHEN feature_not_supported THEN NULL;
        END;
    END LOOP;
END $$;

SET client_min_messages = warning;
DROP SCHEMA keyed_callers CASCADE;
