-- The events of bench.prepare_events, a thousand to a document, with positions in place of keys.
CREATE PROCEDURE bench.prepare_stream()
LANGUAGE sql AS $$
    TRUNCATE bench.documents;
    INSERT INTO bench.documents
    SELECT chunk, jsonb_agg(jsonb_build_object('position', n, 'match', match, 'deltas', '{"total": 5}'::jsonb)
                            ORDER BY n)
    FROM (SELECT *, row_number() OVER (ORDER BY chunk) AS n FROM bench.events) AS numbered GROUP BY 1;
$$;

-- The two forms by hand have no protection: a repeat would count again.
CREATE PROCEDURE bench.send_stream(n integer, how text)
LANGUAGE plpgsql AS $$
DECLARE
    events jsonb := (SELECT document FROM bench.documents WHERE id = n);
BEGIN
    IF how = 'ours' THEN
        PERFORM idempotency.increment_stream('feeds', 'clicks', 'bench.totals', events);
    ELSIF how = 'elements' THEN
        INSERT INTO bench.totals AS t
        SELECT (e->'match'->'item')::integer, sum((e->'deltas'->'total')::bigint)
        FROM jsonb_array_elements(events) AS e GROUP BY 1
        ON CONFLICT (item) DO UPDATE SET total = t.total + excluded.total;
    ELSE
        INSERT INTO bench.totals AS t
        SELECT (match->'item')::integer, sum((deltas->'total')::bigint)
        FROM jsonb_to_recordset(events) AS e (match jsonb, deltas jsonb) GROUP BY 1
        ON CONFLICT (item) DO UPDATE SET total = t.total + excluded.total;
    END IF;
END $$;

-- Sends batches of a thousand events on 50 rows, each in a transaction of its own.
CREATE PROCEDURE bench.run_stream(first integer, last integer)
LANGUAGE plpgsql AS $$
BEGIN
    FOR batch IN first .. last LOOP
        PERFORM idempotency.increment_stream('feeds', 'clicks', 'bench.totals', jsonb_agg(
            jsonb_build_object('position', batch * 1000 + n, 'match', jsonb_build_object('item', n % 50),
                               'deltas', '{"total": 5}'::jsonb)))
        FROM generate_series(0, 999) AS n;
        COMMIT;
    END LOOP;
END $$;

CREATE FUNCTION bench.our_tables_size() RETURNS numeric
RETURN (SELECT sum(pg_total_relation_size(oid)) FROM pg_class
        WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'r');
