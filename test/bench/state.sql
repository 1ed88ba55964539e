CREATE TABLE bench.totals (item integer PRIMARY KEY, total bigint NOT NULL DEFAULT 0);
CREATE TABLE bench.products (id integer PRIMARY KEY, name text, price numeric(12, 2), stock integer);

-- What a careful engineer writes for this one table, on the lock-first pattern.
CREATE FUNCTION baseline.increment(k text, which integer, delta bigint) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    request jsonb := jsonb_build_object('item', which, 'total', delta);
    state jsonb := baseline.lock_first_claim('clicks', k, request);
BEGIN
    IF state IS NOT NULL THEN RETURN state; END IF;
    INSERT INTO bench.totals AS t VALUES (which, delta)
    ON CONFLICT (item) DO UPDATE SET total = t.total + delta
    RETURNING jsonb_build_object('item', item, 'total', total) INTO state;
    RETURN baseline.lock_first_complete('clicks', k, request, state);
END $$;

CREATE UNLOGGED TABLE bench.events (chunk integer, key text, item integer, match jsonb);
CREATE INDEX ON bench.events (chunk);

CREATE PROCEDURE bench.prepare_events(count integer, items integer)
LANGUAGE sql AS $$
    CALL bench.empty();
    TRUNCATE bench.events, bench.totals;
    INSERT INTO bench.totals SELECT generate_series(0, items - 1);
    INSERT INTO bench.events
    SELECT n / 1000, gen_random_uuid(), n % items, jsonb_build_object('item', n % items)
    FROM generate_series(0, count - 1) AS n;
    ANALYZE bench.events;
$$;

CREATE PROCEDURE bench.increments(c integer, how text)
LANGUAGE plpgsql AS $$
DECLARE
    e bench.events;
    answer record;
    state jsonb;
BEGIN
    FOREACH e IN ARRAY ARRAY(SELECT events FROM bench.events WHERE chunk = c) LOOP
        IF how = 'by hand' THEN
            state := baseline.increment(e.key, e.item, 5);
        ELSE
            answer := idempotency.increment('clicks', e.key, 'bench.totals', e.match, '{"total": 5}');
        END IF;
    END LOOP;
END $$;

-- JSON arguments are built before the clock starts, as a client would send them.
CREATE UNLOGGED TABLE bench.documents (id integer, document jsonb);
ALTER TABLE bench.documents ALTER document SET STORAGE EXTERNAL;

CREATE PROCEDURE bench.prepare_batches(size integer)
LANGUAGE sql AS $$
    TRUNCATE bench.documents;
    INSERT INTO bench.documents
    SELECT chunk * 1000 / size,
           jsonb_agg(jsonb_build_object('key', key, 'match', match, 'deltas', '{"total": 5}'::jsonb))
    FROM bench.events GROUP BY 1;
$$;

-- Every row comes twice, with other values: half the work is inserts, and half updates.
CREATE PROCEDURE bench.prepare_rows(count integer, size integer)
LANGUAGE sql AS $$
    TRUNCATE bench.documents, bench.products;
    INSERT INTO bench.documents
    SELECT (pass * count + n) / size,
           jsonb_agg(jsonb_build_object('id', n, 'name', 'product ' || n, 'price', 9.5, 'stock', pass))
    FROM generate_series(0, 1) AS pass, generate_series(0, count - 1) AS n GROUP BY 1;
$$;

CREATE PROCEDURE bench.send_document(n integer, how text)
LANGUAGE plpgsql AS $$
DECLARE
    rows jsonb := (SELECT document FROM bench.documents WHERE id = n);
BEGIN
    IF how = 'increment_batch' THEN
        PERFORM count(*) FROM idempotency.increment_batch('clicks', 'bench.totals', rows);
    ELSIF how = 'put' THEN
        PERFORM idempotency.put('bench.products', rows);
    ELSE
        INSERT INTO bench.products
        SELECT * FROM jsonb_to_recordset(rows) AS r (id integer, name text, price numeric, stock integer)
        ON CONFLICT (id) DO UPDATE
        SET name = excluded.name, price = excluded.price, stock = excluded.stock;
    END IF;
END $$;

-- Address space, unlike resident size, does not grow as a session touches shared buffers.
CREATE FUNCTION bench.peak_memory() RETURNS bigint
RETURN substring(pg_read_file('/proc/self/status') FROM 'VmPeak:\s*(\d+)')::bigint * 1024;
