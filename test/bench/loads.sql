CREATE UNLOGGED TABLE bench.staging (id integer, name text, price numeric(12, 2));
CREATE TABLE bench.misled ();
CREATE TABLE bench.wide ();

-- The multiplier is a prime, so it shuffles the ids.
CREATE PROCEDURE bench.prepare_load(count bigint, multiplier bigint)
LANGUAGE sql AS $$
    TRUNCATE bench.staging, bench.products;
    INSERT INTO bench.staging
    SELECT n * multiplier % count, 'product ' || n, 9.5 FROM generate_series(0, count - 1) AS n;
    ANALYZE bench.staging;
$$;

-- The hand-written statement also leaves a row alone if it is unchanged.
CREATE PROCEDURE bench.load(new_stock integer, how text)
LANGUAGE plpgsql AS $$
BEGIN
    IF how = 'sync' THEN
        PERFORM idempotency.sync('bench.products', 'SELECT *, $1::integer AS stock FROM bench.staging',
                                 jsonb_build_array(new_stock));
    ELSE
        INSERT INTO bench.products AS p SELECT *, new_stock FROM bench.staging
        ON CONFLICT (id) DO UPDATE SET name = excluded.name, price = excluded.price, stock = excluded.stock
        WHERE (p.name, p.price, p.stock) IS DISTINCT FROM (excluded.name, excluded.price, excluded.stock);
    END IF;
END $$;

-- A table whose statistics mislead, and the rows that will fill it.
CREATE PROCEDURE bench.prepare_misled(statistics text, count integer)
LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE bench.misled;
    CREATE TABLE bench.misled (team integer, id integer, n integer, PRIMARY KEY (team, id));
    CREATE INDEX ON bench.misled (team);
    IF statistics <> 'missing' THEN
        INSERT INTO bench.misled SELECT generate_series(2, CASE statistics WHEN 'stale' THEN 2 ELSE 200 END), 0;
        ANALYZE bench.misled;
    END IF;
    TRUNCATE bench.documents;
    INSERT INTO bench.documents
    SELECT n, jsonb_agg(jsonb_build_object('team', 1, 'id', id, 'n', n))
    FROM generate_series(0, 1) AS n, generate_series(1, count) AS id GROUP BY n;
END $$;

CREATE PROCEDURE bench.fill_misled(step integer, how text)
LANGUAGE plpgsql AS $$
DECLARE
    rows jsonb := (SELECT document FROM bench.documents WHERE id = step);
BEGIN
    CASE how
        WHEN 'put' THEN PERFORM idempotency.put('bench.misled', rows);
        WHEN 'converge' THEN PERFORM idempotency.converge('bench.misled', '{"team": 1}', rows);
        WHEN 'sync' THEN
            PERFORM idempotency.sync('bench.misled', 'SELECT * FROM jsonb_populate_recordset(NULL::bench.misled, $1)',
                                     jsonb_build_array(rows), delete_within => 'team = 1');
        WHEN 'get_or_create' THEN
            PERFORM idempotency.get_or_create('bench.misled', r - 'n') FROM jsonb_array_elements(rows) AS r;
        WHEN 'increment_batch' THEN
            PERFORM idempotency.increment_batch('misled', 'bench.misled', jsonb_agg(jsonb_build_object(
                'key', gen_random_uuid(), 'match', r - 'n', 'deltas', '{"n": 1}'::jsonb)))
            FROM jsonb_array_elements(rows) AS r;
    END CASE;
END $$;

CREATE PROCEDURE bench.prepare_wide(columns integer, cells integer)
LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE bench.wide;
    EXECUTE (SELECT 'CREATE TABLE bench.wide (' || string_agg(format('c%s integer', c), ', ') || ', PRIMARY KEY (c1))'
             FROM generate_series(1, columns) AS c);
    TRUNCATE bench.documents;
    INSERT INTO bench.documents
    SELECT n, jsonb_agg((SELECT jsonb_object_agg('c' || c, id + n * sign(c - 1)) FROM generate_series(1, columns) AS c))
    FROM generate_series(0, 1) AS n, generate_series(1, cells / columns) AS id GROUP BY n;
END $$;

CREATE PROCEDURE bench.prepare_partitions(count integer)
LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE bench.parted (id integer PRIMARY KEY, n integer) PARTITION BY LIST (id);
    FOR id IN 1..count LOOP
        EXECUTE format('CREATE TABLE bench.parted_%1$s PARTITION OF bench.parted FOR VALUES IN (%1$s)', id);
        COMMIT;
    END LOOP;
END $$;
