-- Leases, and the calls that end a lease or a claim.  src/work has the same transitions.

-- A lease_until of NULL means that there is no lease, so the longest one ends a little sooner.
CREATE FUNCTION idempotency._lease_end(now timestamptz, duration interval) RETURNS timestamptz STABLE STRICT
RETURN coalesce(idempotency._after(now, duration), now + interval '8760000 hours');

-- Writes a locked lease, with the times at which it expires if nobody touches it again.
CREATE FUNCTION idempotency._save(w idempotency._work, now timestamptz) RETURNS void AS $$
DECLARE
    times idempotency.keys;
BEGIN
    PERFORM idempotency._require_writable(w.scope, w.key);
    IF NOT w.doubtful AND w.unknown_at IS NULL THEN
        times := idempotency._expiring(times, idempotency._after(coalesce(w.lease_until, now), w.ttl), w.spent_ttl);
    END IF;
    w.spent_at := times.spent_at;
    w.expires_at := times.expires_at;
    INSERT INTO idempotency._work VALUES (w.*) ON CONFLICT ON CONSTRAINT _work_pkey DO UPDATE
    SET fence = w.fence, granted_by = w.granted_by, lease_until = w.lease_until, run_at = w.run_at,
        expires_at = w.expires_at, spent_at = w.spent_at, unknown_at = w.unknown_at, ttl = w.ttl,
        failure_ttl = w.failure_ttl, spent_ttl = w.spent_ttl, attempt = w.attempt, doubtful = w.doubtful,
        settling = w.settling, holder = w.holder, required = w.required, request = w.request, steps = w.steps,
        last_error = w.last_error;
    PERFORM idempotency._require_written(FOUND);
END $$;

CREATE FUNCTION idempotency._granted(w idempotency._work, now timestamptz, duration interval)
RETURNS idempotency._work AS $$
BEGIN
    -- The clock keeps fences rising where the last one is lost, to a purge or a restore.
    w.fence := greatest(w.fence + 1, (extract(epoch FROM now) * 1000000)::bigint);
    w.lease_until := idempotency._lease_end(now, duration);
    w.attempt := least(w.attempt + 1::bigint, 2147483647);
    w.doubtful := w.at_most_once;
    w.settling := NULL;
    w.unknown_at := coalesce(w.unknown_at, idempotency._lease_end(now, (idempotency._policy(w.scope)).retry_for));
    RETURN w;
END $$;

CREATE FUNCTION idempotency.lease(...) AS $$
DECLARE
    until timestamptz;
    policy idempotency._policies;
    digest uuid;
    entry record;
    k idempotency.keys;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key);
    until := idempotency._until(wait);
    policy := idempotency._policy(scope, ttl);
    PERFORM idempotency._check_duration(duration, 'duration');
    on_lapse := idempotency._option(on_lapse, 'on_lapse', 'retry', 'stop');
    IF holder IS NOT NULL THEN
        PERFORM idempotency._check_name(holder, 'holder');
    END IF;
    IF require IS NOT NULL THEN
        PERFORM idempotency._check_size(scope, key, 'require', pg_column_size(require[:])),
                idempotency._check_elements(require, 'require');
    END IF;
    digest := idempotency._digest(idempotency._json_bytes(request));

    entry := idempotency._lock(scope, key, true, true, until);
    k := entry.k;
    w := entry.w;
    PERFORM idempotency._refuse_own_claim(scope, key, entry.state);
    IF entry.state = 'missing' THEN
        w := NULL;
        SELECT scope, key, gen_random_uuid(), k.fence, entry.now, on_lapse = 'stop', 0, 0, 0, false, false
        INTO w.scope, w.key, w.run_id, w.fence, w.run_at, w.at_most_once, w.attempt, w.max_attempts, w.priority,
             w.preempted, w.holds_lane;
        k := idempotency._placeholder(scope, key);
        SELECT 'u', 'l', digest, w.run_id, entry.now INTO k.state, k.origin, k.digest, k.run_id, k.written_at;
        PERFORM idempotency._write(k);
    ELSE
        PERFORM idempotency._check_request(k, w, entry.state, digest, request);
    END IF;

    IF entry.state = 'missing' OR (entry.state = 'lapsed' AND entry.now >= w.run_at) THEN
        w := idempotency._granted(w, entry.now, duration);
        w.granted_by := idempotency._mark(txid_current_if_assigned());
        w.holder := holder;
        w.ttl := policy.ttl;
        w.failure_ttl := policy.failure_ttl;
        w.spent_ttl := policy.spent_ttl;
        w.required := coalesce(require, w.required);
        IF policy.keep_request AND w.request IS NULL AND k.digest IS NOT NULL THEN
            PERFORM idempotency._check_size(scope, key, 'request', idempotency._size(request));
            w.request := request;
        END IF;
        PERFORM idempotency._save(w, entry.now);
    ELSIF (entry.state IN ('completed', 'failed') OR (entry.state = 'running' AND holder = w.holder)) IS NOT TRUE THEN
        PERFORM idempotency._refuse(k, w, entry.state);
    END IF;
    SELECT k.state = 'u', k.result, k.body, k.state = 'f', w.fence, k.run_id, w.attempt,
           CASE k.state WHEN 'u' THEN coalesce(w.steps, '{}') END
    INTO claimed, result, body, failed, fence, run_id, attempt, steps;
END $$;

-- Locks a key that a fence holds, or raises ID003.  "repeats" is an end that this fence may already have
-- given it: 'completed', 'failed' or 'released'.  In that case it becomes the state of the entry.
CREATE FUNCTION idempotency._lock_fenced(scope text, key text, fence bigint, repeats text = '') RETURNS record AS $$
DECLARE
    replays constant boolean := repeats IN ('completed', 'failed');
    entry record;
    k idempotency.keys;
    w idempotency._work;
    refusal text;
BEGIN
    IF NOT replays THEN
        PERFORM idempotency._require_writable(scope, key);
    END IF;
    entry := idempotency._lock_now(scope, key, false, false);
    k := entry.k;
    w := entry.w;
    IF entry.state = 'lapsed' AND w.lease_until IS NULL THEN
        entry.state := 'released';
    ELSIF entry.state = 'spent' AND fence = k.fence AND replays THEN
        PERFORM idempotency._refuse(k, w, entry.state);
    END IF;

    refusal := CASE
        WHEN entry.state = 'claimed' THEN 'This transaction has claimed it, and a claim has no fence.'
        WHEN entry.state = 'missing' THEN 'There is no such key, or it has expired.'
        WHEN entry.state = 'spent' AND fence IS DISTINCT FROM k.fence THEN 'Its ttl has passed, or it was redacted.'
        WHEN entry.state IN ('completed', 'failed', 'spent') THEN CASE
            WHEN fence IS DISTINCT FROM k.fence THEN 'It was finished by another holder.'
            WHEN entry.state = repeats THEN NULL
            WHEN repeats = 'completed' THEN 'It has already been finished as failed.'
            WHEN repeats = 'failed' THEN 'It has already been completed.'
            ELSE 'It is finished.' END
        WHEN w.fence IS NULL THEN 'It is not leased.'
        WHEN fence <> w.fence THEN 'It was last leased with another fence.'
        WHEN entry.state = 'released' AND repeats <> 'released' THEN 'That lease was released.' END;
    IF refusal IS NOT NULL THEN
        RAISE SQLSTATE 'ID003' USING MESSAGE = idempotency._name(scope, key) || ' is not held with this fence',
            DETAIL = refusal, HINT = 'Stop this attempt and roll back. idempotency.lookup shows where the key stands.';
    END IF;
    RETURN entry;
END $$;

CREATE FUNCTION idempotency._finish_lease(scope text, key text, outcome "char", result jsonb, body bytea, fence bigint)
RETURNS jsonb AS $$
DECLARE
    entry constant record := idempotency._lock_fenced(scope, key, fence, CASE outcome WHEN 'c' THEN 'completed' ELSE 'failed' END);
    w constant idempotency._work := entry.w;
    k idempotency.keys := entry.k;
    name text;
BEGIN
    IF k.state = outcome THEN
        RETURN k.result;
    ELSIF w.granted_by = idempotency._mark(txid_current_if_assigned())
          AND coalesce(idempotency._setting('idempotency.require_committed_lease')::boolean, true) THEN
        RAISE SQLSTATE 'ID009' USING MESSAGE = format('the lease on %s was never committed', idempotency._name(scope, key)),
            DETAIL = 'A crash would have erased the lease, but not the outside work.',
            HINT = 'Commit after lease and before the work. For work inside this database, use claim.';
    END IF;
    FOREACH name IN ARRAY coalesce(w.required, '{}') LOOP
        IF outcome = 'c' AND coalesce(result -> name, 'null') = 'null' THEN
            RAISE SQLSTATE 'ID006' USING
                MESSAGE = format('result for %s lacks the required member "%s"', idempotency._name(scope, key), name),
                HINT = 'Check that the work really happened, then complete it with that member, or call fail or release.';
        END IF;
    END LOOP;

    SELECT outcome, result, body, fence, k.written_at, entry.now, w.attempt
    INTO k.state, k.result, k.body, k.fence, k.work_started_at, k.written_at, k.work_attempt;
    IF (idempotency._policy(scope)).keep_request THEN
        k.kept_request := w.request;
        k.kept_steps := w.steps;
    END IF;
    k := idempotency._expiring(k, idempotency._after(entry.now, CASE outcome WHEN 'c' THEN w.ttl ELSE w.failure_ttl END), w.spent_ttl);
    PERFORM idempotency._write(k), idempotency._count_key(1);
    RETURN result;
END $$;

CREATE FUNCTION idempotency._check_outcome(scope text, key text, result jsonb, body bytea) RETURNS void AS $$
BEGIN
    PERFORM idempotency._check_id(scope, key),
            idempotency._check_size(scope, key, 'result', idempotency._size(result) + coalesce(octet_length(body), 0));
END $$;

CREATE FUNCTION idempotency.complete(...) KEEP search_path SET enable_seqscan = off AS $$
DECLARE
    now constant pg_catalog.timestamptz := pg_catalog.clock_timestamp();
    mark constant bigint := idempotency._mark(pg_catalog.txid_current_if_assigned());
BEGIN
    -- A short cut for the placeholder that the short cut in claim writes.  It does what _finish would.
    IF fence IS NULL AND body IS NULL AND idempotency._size(result) OPERATOR(pg_catalog.<=) idempotency._size_limit()
       AND NOT idempotency._is_read_only() THEN
        UPDATE idempotency.keys AS a
        SET state = 'c', result = result, fence = NULL, written_at = now,
            expires_at = a.expires_at OPERATOR(pg_catalog.+) (now OPERATOR(pg_catalog.-) a.written_at)
        WHERE a.key OPERATOR(pg_catalog.=) key AND a.scope OPERATOR(pg_catalog.=) scope
          AND a.fence OPERATOR(pg_catalog.=) mark AND a.state OPERATOR(pg_catalog.=) 'p'
          AND a.detail IS NULL AND a.spent_at IS NULL AND a.work_started_at IS NULL;
        IF FOUND THEN
            RETURN result;
        END IF;
    END IF;

    PERFORM idempotency._check_outcome(scope, key, result, body);
    RETURN CASE WHEN fence IS NULL THEN idempotency._finish(scope, key, 'c', result, body)
                ELSE idempotency._finish_lease(scope, key, 'c', result, body, fence) END;
END $$;

CREATE FUNCTION idempotency.fail(...) AS $$
BEGIN
    PERFORM idempotency._check_outcome(scope, key, result, body);
    RETURN CASE WHEN fence IS NULL THEN idempotency._finish(scope, key, 'f', result, body)
                ELSE idempotency._finish_lease(scope, key, 'f', result, body, fence) END;
END $$;

CREATE FUNCTION idempotency.release(...) AS $$
DECLARE
    not_done constant boolean := outcome_unknown IS FALSE;
    entry record;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._check_size(scope, key, 'error', idempotency._size(error)),
            idempotency._until(retry_in, 'retry_in');
    IF fence IS NULL THEN
        PERFORM idempotency._release_claim(scope, key, outcome_unknown);
        RETURN;
    END IF;
    entry := idempotency._lock_fenced(scope, key, fence, 'released');
    w := entry.w;

    -- A second release changes nothing, unless it says that unknown work did not happen.
    IF entry.state = 'released' OR (w.lease_until IS NULL AND NOT not_done) THEN
        RETURN;
    END IF;

    -- Whoever says that a key in doubt was not done speaks for all its attempts so far.
    IF not_done AND (w.doubtful OR entry.state = 'unknown') THEN
        w.unknown_at := idempotency._lease_end(entry.now, (idempotency._policy(scope)).retry_for);
    END IF;
    w.run_at := idempotency._after(entry.now, coalesce(retry_in, '0'));
    w.last_error := coalesce(error, w.last_error);
    w.lease_until := NULL;
    w.doubtful := coalesce(outcome_unknown, w.doubtful);
    w.settling := NULL;
    PERFORM idempotency._save(w, entry.now);
END $$;

CREATE FUNCTION idempotency.renew(...) AS $$
DECLARE
    entry record;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require(fence IS NOT NULL, 'fence'),
            idempotency._check_duration(duration, 'duration');
    entry := idempotency._lock_fenced(scope, key, fence);
    w := entry.w;
    w.lease_until := idempotency._lease_end(entry.now, duration);
    PERFORM idempotency._save(w, entry.now);
    lease_until := w.lease_until;
    preempted := w.preempted;
END $$;

CREATE FUNCTION idempotency.checkpoint(...) AS $$
DECLARE
    entry record;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require(fence IS NOT NULL, 'fence'),
            idempotency._check_name(step, 'step'), idempotency._check_size(scope, key, 'result', idempotency._size(result));
    entry := idempotency._lock_fenced(scope, key, fence);
    w := entry.w;
    IF w.steps -> step IS NULL THEN
        -- A checkpoint writes all the steps again, so their cost grows with the square of their number.
        IF jsonb_array_length(jsonb_path_query_array(w.steps, 'strict $.*.type()')) >= 1000 THEN
            RAISE program_limit_exceeded USING MESSAGE = idempotency._name(scope, key) || ' has too many steps',
                DETAIL = 'The limit is 1000.',
                HINT = 'Give each item of a long list a key of its own, or record a step for each group of items.';
        END IF;
        w.steps := coalesce(w.steps, '{}') || jsonb_build_object(step, result);
        PERFORM idempotency._check_size(scope, key, 'the set of steps', idempotency._size(w.steps)),
                idempotency._save(w, entry.now);
    END IF;
    RETURN w.steps -> step;
END $$;

CREATE FUNCTION idempotency._take_key(scope text, key text, duration interval, settle boolean)
RETURNS SETOF idempotency._work AS $$
DECLARE
    entry record;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._check_duration(duration, 'duration'),
            idempotency._require_writable(scope, key);
    entry := idempotency._lock_now(scope, key, false, false);
    PERFORM idempotency._refuse_own_claim(scope, key, entry.state);
    IF (entry.w).key IS NULL OR entry.state <> (CASE WHEN settle THEN 'unknown' ELSE 'lapsed' END) THEN
        RETURN;
    END IF;
    w := idempotency._granted(entry.w, entry.now, duration);

    -- Otherwise lease would give this fence to the old holder, who asks again under its name.
    w.holder := NULL;
    w.run_at := least(w.run_at, entry.now);

    -- Finding out is no attempt at the work, and the doubt stands until the settler removes it.
    IF settle THEN
        w.attempt := (entry.w).attempt;
        w.doubtful := true;
        w.settling := true;
    END IF;
    PERFORM idempotency._save(w, entry.now);
    RETURN NEXT w;
END $$;

-- PL/pgSQL refuses result columns that have the names of arguments.
CREATE FUNCTION idempotency.take_key(...) LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS 'SELECT w.scope, w.key, w.request, NULL::integer, w.fence, w.run_id, w.attempt, coalesce(w.steps, ''{}'')
    FROM idempotency._take_key($1 COLLATE "C", $2 COLLATE "C", $3, $4) AS w';

CREATE FUNCTION idempotency.abandon(...) AS $$
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require(fence IS NOT NULL, 'fence');
    PERFORM idempotency._lock_fenced(scope, key, fence);
    PERFORM idempotency._delete(scope, key);
    RETURN true;
END $$;
