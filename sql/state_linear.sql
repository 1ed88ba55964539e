-- An upsert reads rows and takes locks in proportion to its input, whatever the statistics say.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_linear;
SET search_path = state_linear, idempotency;

CREATE FUNCTION rows_read(target regclass) RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_stat_get_xact_tuples_returned(target) + sum(pg_stat_get_xact_tuples_returned(indexrelid))
    FROM pg_index WHERE indrelid = target
$$;
CREATE FUNCTION given(count int, n int) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_object('team', 1, 'name', 'N' || i, 'n', n)) FROM generate_series(1, count) i
$$;

-- Each function's plan is made on an empty table, which it then fills with 250 rows and meets again.
CREATE TABLE calls (name text, call text);
INSERT INTO calls VALUES
    ('put', $$SELECT put('target', given($1, $2), '{team,name}')$$),
    ('put singly', $$SELECT count(put('target', r, '{team,name}')) FROM jsonb_array_elements(given($1, $2)) r$$),
    ('converge', $$SELECT converge('target', '{"team": 1}', given($1, $2) - $2, '{name}')$$),
    ('verify', $$SELECT put('target', given($1, $2), '{team,name}'), verify('target', given($1, $2), '{team,name}')$$),
    ('get_or_create', $$SELECT count(get_or_create('target', r - 'n')) FROM jsonb_array_elements(given($1, $2)) r$$),
    ('increment_batch', $$SELECT count(*) FROM increment_batch('linear', 'target', (SELECT jsonb_agg(jsonb_build_object(
        'key', gen_random_uuid(), 'match', r - 'n', 'deltas', r - 'team' - 'name')) FROM jsonb_array_elements(given($1, $2)) r))$$),
    ('sync', $$SELECT sync('target', 'SELECT * FROM jsonb_populate_recordset(NULL::t, $1)',
        jsonb_build_array(given($1, $2) - $2), '{team,name}', delete_within => 'true')$$);

-- The calls that read more than ten rows for each one given.
CREATE FUNCTION too_dear(key text, shown text, analyzed text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    each calls;
    before bigint;
BEGIN
    FOR each IN TABLE calls LOOP
        BEGIN
            CREATE TABLE t (team int, name text, n int);
            CREATE INDEX ON t (team);
            EXECUTE format('CREATE UNIQUE INDEX ON t (%s); CREATE VIEW target %s', key, shown);
            IF analyzed IS NOT NULL THEN
                EXECUTE format('INSERT INTO t %s; ANALYZE t; DELETE FROM t', analyzed);
            END IF;
            FOR i IN 1..7 LOOP EXECUTE each.call USING 3, i; END LOOP;
            before := rows_read('t');
            EXECUTE each.call USING 250, 1;
            EXECUTE each.call USING 250, 2;
            IF rows_read('t') - before NOT BETWEEN 200 AND 10 * 500 THEN
                RETURN NEXT each.name || ': ' || rows_read('t') - before;
            END IF;
            RAISE SQLSTATE 'UNDO1';
        EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
        END;
    END LOOP;
END $$;

SELECT key, shown, statistics, ARRAY(SELECT too_dear(key, shown, analyzed))
FROM (VALUES ('team, name', 'AS TABLE t'),
             ('team, lower(name)', 'AS SELECT * FROM t WHERE team = 1'),
             ('team, name', 'WITH (security_barrier) AS SELECT * FROM t WHERE team = 1')) AS shapes (key, shown),
     (VALUES ('missing', NULL), ('one row', $$VALUES (0, 'x')$$),
             ('one name', $$SELECT generate_series(1, 50), 'x'$$)) AS histories (statistics, analyzed);

-- A few rows spread over a large table do not read what lies between them.
CREATE TABLE big (id int PRIMARY KEY);
INSERT INTO big SELECT generate_series(1, 30000);
BEGIN;
SELECT rows_read('big') AS before \gset
SELECT * FROM sync('big', 'SELECT generate_series(1, 30000, 100) AS id');
SELECT rows_read('big') - :before <= 3 * 300;
COMMIT;

-- Only the partitions that hold the rows are locked.
CREATE TABLE ranged (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE hashed (team int, id int, n int, PRIMARY KEY (team, id)) PARTITION BY HASH (team);
DO $$ BEGIN
    FOR i IN 0..99 LOOP
        EXECUTE format('CREATE TABLE ranged_%s PARTITION OF ranged FOR VALUES FROM (%s) TO (%s)', i, i * 1000, i * 1000 + 1000);
        EXECUTE format('CREATE TABLE hashed_%s PARTITION OF hashed FOR VALUES WITH (MODULUS 100, REMAINDER %s)', i, i);
    END LOOP;
END $$;
CREATE FUNCTION partitions_locked(target regclass, source text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    rows jsonb;
BEGIN
    FOR n IN 1..7 LOOP
        EXECUTE format('SELECT jsonb_agg(s) FROM (SELECT *, %s AS n FROM (%s) s) s', n, source) INTO rows;
        PERFORM put(target, rows), verify(target, rows), sync(target, format('SELECT *, 0 AS n FROM (%s) s', source));
    END LOOP;
    RETURN (SELECT count(DISTINCT relation) FROM pg_locks JOIN pg_inherits ON relation = inhrelid
            WHERE pid = pg_backend_pid() AND inhparent = target);
END $$;
SELECT partitions_locked('ranged', 'SELECT 5 AS id');
SELECT partitions_locked('ranged', 'SELECT 5 AS id UNION SELECT 99000');
SELECT partitions_locked('ranged', 'SELECT generate_series(1, 50) AS id UNION SELECT 99000');
SELECT partitions_locked('ranged', 'SELECT generate_series(7500, 8500) AS id');
SELECT partitions_locked('hashed', 'SELECT 1 AS team, generate_series(1, 500) AS id');
SELECT partitions_locked('hashed', 'SELECT generate_series(1, 2) AS team, generate_series(1, 2) AS id');

-- A plan for any values still finds every row.
SET plan_cache_mode = force_generic_plan;
SELECT * FROM sync('ranged', 'SELECT generate_series(1, 50) AS id, 9 AS n');
SELECT * FROM sync('ranged', 'SELECT generate_series(7500, 7549) AS id, 9 AS n');

SET client_min_messages = warning;
DROP SCHEMA state_linear CASCADE;
