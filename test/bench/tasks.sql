-- A hand-written queue with priorities and leases, which keeps finished jobs under a unique key.
CREATE TABLE baseline.jobs (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    run_at      timestamptz NOT NULL DEFAULT now(),
    lease_until timestamptz,
    priority    integer NOT NULL DEFAULT 50,
    attempt     integer NOT NULL DEFAULT 0,
    state       text NOT NULL DEFAULT 'queued',
    queue       text COLLATE "C",
    key         text COLLATE "C",
    request     jsonb,
    result      jsonb,
    PRIMARY KEY (queue, key)
);
CREATE INDEX ON baseline.jobs (queue, priority DESC, run_at, id) WHERE state = 'queued';

-- Each step of each job commits alone, as it would from separate clients.
CREATE PROCEDURE bench.our_queue(count integer)
LANGUAGE plpgsql AS $$
DECLARE
    task record;
    stored jsonb;
BEGIN
    FOR n IN 1 .. count LOOP
        task := idempotency.submit('jobs', gen_random_uuid()::text, jsonb_build_object('order', n));
        COMMIT;
    END LOOP;
    FOR n IN 1 .. count LOOP
        SELECT * INTO STRICT task FROM idempotency.take('jobs', '1 minute');
        COMMIT;
        stored := idempotency.complete(task.scope, task.key, '{"ok": true}', task.fence);
        COMMIT;
    END LOOP;
END $$;

CREATE PROCEDURE bench.their_queue(count integer)
LANGUAGE plpgsql AS $$
DECLARE
    task record;
BEGIN
    FOR n IN 1 .. count LOOP
        INSERT INTO baseline.jobs (queue, key, request)
        VALUES ('jobs', gen_random_uuid(), jsonb_build_object('order', n)) ON CONFLICT DO NOTHING;
        COMMIT;
    END LOOP;
    FOR n IN 1 .. count LOOP
        UPDATE baseline.jobs
        SET state = 'running', attempt = attempt + 1, lease_until = now() + '1 minute'
        WHERE ctid = (SELECT ctid FROM baseline.jobs
                      WHERE queue = 'jobs' AND state = 'queued' AND run_at <= now()
                      ORDER BY priority DESC, run_at, id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING queue, key, request, attempt INTO STRICT task;
        COMMIT;
        UPDATE baseline.jobs SET state = 'done', result = '{"ok": true}', lease_until = NULL
        WHERE queue = task.queue AND key = task.key AND attempt = task.attempt;
        COMMIT;
    END LOOP;
END $$;

CREATE PROCEDURE bench.takes(count integer)
LANGUAGE plpgsql AS $$
DECLARE
    task record;
BEGIN
    FOR i IN 1 .. count LOOP
        SELECT * INTO STRICT task FROM idempotency.take('jobs', '1 hour');
        COMMIT;
    END LOOP;
END $$;
