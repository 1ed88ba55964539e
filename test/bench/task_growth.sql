-- What task_growth.pl runs: every task and lease function, in a queue with a backlog.

-- The backlog is older than the tasks that are measured, and has their priority.
CREATE PROCEDURE bench.fill_backlog(kind text, size integer)
LANGUAGE plpgsql SET search_path = idempotency AS $$
BEGIN
    TRUNCATE keys, _work, _lane_checks;
    IF kind IN ('one long lane', 'one stopped lane', 'many lanes') THEN
        PERFORM submit('jobs', 'first' || n, lane => n::text)
        FROM generate_series(1, CASE kind WHEN 'many lanes' THEN size ELSE 1 END) AS n;
        PERFORM take('jobs', CASE kind WHEN 'one stopped lane' THEN interval '1 us' ELSE '1 day' END, size);
    END IF;
    PERFORM submit('jobs', 'backlog' || n,
        run_at => CASE kind WHEN 'delayed' THEN now() + '1 day' END,
        deadline => CASE WHEN kind LIKE '%stopped%' THEN interval '1 us' END,
        lane => CASE WHEN kind LIKE '%lanes' THEN n::text WHEN kind LIKE '%lane' THEN '1' END)
    FROM generate_series(1, size) AS n;
    IF kind IN ('running', 'lapsed') THEN
        PERFORM take('jobs', CASE kind WHEN 'lapsed' THEN interval '1 us' ELSE '1 day' END, size);
    END IF;
    PERFORM cancel('jobs', 'first1') WHERE kind = 'one stopped lane';
END $$;

CREATE FUNCTION bench.task_call(name text, key text, fence bigint, lane text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    CASE name
    WHEN 'submit' THEN PERFORM idempotency.submit('jobs', key, lane => lane);
    WHEN 'reschedule' THEN PERFORM idempotency.reschedule('jobs', key, priority => 51);
    WHEN 'cancel' THEN PERFORM idempotency.cancel('jobs', key);
    WHEN 'retry' THEN PERFORM idempotency.retry('jobs', key);
    WHEN 'forget' THEN PERFORM idempotency.forget('jobs', key);
    WHEN 'take_key' THEN PERFORM idempotency.take_key('jobs', key, '1 day');
    WHEN 'renew' THEN PERFORM idempotency.renew('jobs', key, fence, '1 day');
    WHEN 'checkpoint' THEN PERFORM idempotency.checkpoint('jobs', key, fence, 'step');
    WHEN 'release' THEN PERFORM idempotency.release('jobs', key, fence, '0');
    WHEN 'report' THEN PERFORM idempotency.report('jobs', key, fence, '{}', '0');
    WHEN 'fail' THEN PERFORM idempotency.fail('jobs', key, '1', fence);
    WHEN 'complete' THEN PERFORM idempotency.complete('jobs', key, '1', fence);
    WHEN 'await' THEN PERFORM idempotency.await('jobs', key, '0');
    WHEN 'lease' THEN PERFORM idempotency.lease('jobs', key, '1 day');
    WHEN 'abandon' THEN PERFORM idempotency.abandon('jobs', key, fence);
    WHEN 'take' THEN PERFORM idempotency.take('jobs', '1 day');
    WHEN 'take with max_running' THEN PERFORM idempotency.take('jobs', '1 day', max_running => 1000000);
    WHEN 'take and complete' THEN
        PERFORM idempotency.complete(t.scope, t.key, '1', t.fence) FROM idempotency.take('jobs', '1 day') AS t;
    END CASE;
END $$;

-- The fences of the keys from 1 to "calls".
CREATE FUNCTION bench.fences(calls integer) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT array_agg(fence ORDER BY n) FROM generate_series(1, calls) AS n
    LEFT JOIN idempotency._work ON scope = 'jobs' AND key = n::text
$$;

-- A call for each of those keys.  A take alone is rolled back, so that each one meets the whole
-- backlog.  With lanes => 'own', each new task gets a lane of its own.
CREATE PROCEDURE bench.task_calls(name text, mode text, fences bigint[], lanes text)
LANGUAGE plpgsql AS $$
BEGIN
    IF mode = 'in one statement' THEN
        PERFORM bench.task_call(name, n::text, fence, replace(lanes, 'own', 'own' || n))
        FROM unnest(fences) WITH ORDINALITY AS f(fence, n);
        RETURN;
    END IF;
    FOR n IN 1 .. cardinality(fences) LOOP
        PERFORM bench.task_call(name, n::text, fences[n], replace(lanes, 'own', 'own' || n));
        CONTINUE WHEN mode <> 'alone';
        IF name LIKE 'take%' AND name <> 'take_key' THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
END $$;
