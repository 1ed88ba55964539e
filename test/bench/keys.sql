-- Server-side loops over prepared requests. A chunk of 1,000 is one transaction, which keeps the
-- baseline's advisory locks within the lock table.
CREATE SCHEMA bench;
CREATE UNLOGGED TABLE bench.input (chunk integer, key text, request jsonb, result jsonb);
CREATE INDEX ON bench.input (chunk);

CREATE PROCEDURE bench.prepare(
    chunks integer, size integer = 1000, ordered boolean = false, padding integer = 0)
LANGUAGE sql AS $$
    TRUNCATE bench.input;
    INSERT INTO bench.input
    SELECT (n - 1) / size,
           CASE WHEN ordered THEN (lpad(to_hex(n), 12, '0') || left(md5(n::text), 20))::uuid
                ELSE gen_random_uuid() END,
           jsonb_build_object('order', n, 'cents', 500, 'currency', 'EUR')
               || CASE WHEN padding > 0 THEN jsonb_build_object('note', repeat('x', padding))
                       ELSE '{}' END,
           jsonb_build_object('refund_id', n)
    FROM generate_series(1, chunks * size) AS n;
    ANALYZE bench.input;
$$;

-- Makes a procedure that runs "body" for each request r of a chunk.
CREATE PROCEDURE bench.define_loop(name text, body text)
LANGUAGE plpgsql AS $define$
BEGIN
    EXECUTE format($$
        CREATE PROCEDURE bench.%I(c integer) LANGUAGE plpgsql AS $loop$
        DECLARE
            r bench.input;
            answer record;
            stored jsonb;
        BEGIN
            FOR r IN SELECT * FROM bench.input WHERE chunk = c LOOP
                %s
            END LOOP;
        END $loop$ $$, name, body);
END $define$;

-- Every contender is called by assignment, which is PL/pgSQL's cheapest way.
CALL bench.define_loop('ours', $$
    answer := idempotency.claim('refunds', r.key, r.request);
    IF answer.claimed THEN
        stored := idempotency.complete('refunds', r.key, r.result);
    END IF; $$);

CALL bench.define_loop('insert first', $$
    IF baseline.insert_first_claim('refunds', r.key, r.request) IS NULL THEN
        stored := baseline.insert_first_complete('refunds', r.key, r.result);
    END IF; $$);

CALL bench.define_loop('lock first', $$
    IF baseline.lock_first_claim('refunds', r.key, r.request) IS NULL THEN
        stored := baseline.lock_first_complete('refunds', r.key, r.request, r.result);
    END IF; $$);

-- Ours alone pays for the executor here.
CALL bench.define_loop('ours in FROM', $$
    SELECT * INTO answer FROM idempotency.claim('refunds', r.key, r.request);
    IF answer.claimed THEN
        PERFORM idempotency.complete('refunds', r.key, r.result);
    END IF; $$);

CREATE PROCEDURE bench.batch(c integer, ours boolean)
LANGUAGE plpgsql AS $$
DECLARE
    keys text[] := ARRAY(SELECT key FROM bench.input WHERE chunk = c);
    fresh bigint;
BEGIN
    IF ours THEN
        SELECT count(*) INTO fresh FROM idempotency.once_batch('refunds', keys);
    ELSE
        WITH added AS (
            INSERT INTO baseline.keys (scope, key) SELECT 'refunds', unnest(keys)
            ON CONFLICT DO NOTHING RETURNING key)
        SELECT count(*) INTO fresh FROM added;
    END IF;
    ASSERT fresh = cardinality(keys);
END $$;

CREATE PROCEDURE bench.empty()
LANGUAGE sql AS $$
    TRUNCATE idempotency.keys, idempotency._work, idempotency._lane_checks, baseline.keys;
$$;
