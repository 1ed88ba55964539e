-- Reading keys without waiting or writing.

CREATE FUNCTION idempotency.lookup(...) AS $$
DECLARE
    entry record;
    k idempotency.keys;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key);
    entry := idempotency._read(scope, key);
    k := entry.k;
    w := entry.w;
    state := entry.state;

    -- An open claim leaves the key as it was.
    IF state = 'claimed' AND k.detail ? 'token' THEN
        state := 'issued';
        expires_at := k.detail #>> '{token,1}';
        RETURN;
    ELSIF state IN ('claimed', 'missing') THEN
        state := 'missing';
        RETURN;
    ELSIF request IS NOT NULL THEN
        PERFORM idempotency._check_request(k, w, state, idempotency._digest(idempotency._json_bytes(request)), request);
    END IF;

    run_id := k.run_id;
    IF state IN ('completed', 'failed') THEN
        result := k.result;
        body := k.body;
    ELSIF state <> 'spent' THEN
        lease_until := w.lease_until;
    END IF;
    expires_at := CASE WHEN state = 'spent' THEN coalesce(k.expires_at, w.expires_at)
                       WHEN state NOT IN ('running', 'unknown') THEN least(k.expires_at, k.spent_at, w.expires_at, w.spent_at) END;
END $$;

CREATE FUNCTION idempotency.lookup_batch(...) AS $$
BEGIN
    PERFORM idempotency._check_name(scope, 'scope', 255), idempotency._check_elements(keys, 'keys');
    RETURN QUERY SELECT g.key, l.state, l.result, l.run_id
                 FROM unnest(keys) WITH ORDINALITY AS g (key, n), idempotency.lookup(scope, g.key) AS l ORDER BY g.n;
END $$;

CREATE FUNCTION idempotency.inspect(...) AS $$
DECLARE
    entry record;
    k idempotency.keys;
    w idempotency._work;
BEGIN
    PERFORM idempotency._check_id(scope, key);
    entry := idempotency._read(scope, key);
    k := entry.k;
    w := entry.w;
    IF entry.state = 'claimed' THEN
        RETURN jsonb_strip_nulls(jsonb_build_object(
            'state', CASE WHEN k.detail ? 'token' THEN 'issued' ELSE 'missing' END, 'held_by', pg_backend_pid(),
            'started_at', k.detail #> '{token,0}', 'expires_at', k.detail #> '{token,1}'));
    ELSIF entry.state = 'missing' THEN
        RETURN '{"state": "missing"}';
    ELSIF entry.state = 'spent' THEN
        -- The answer must not depend on whether purge has freed the outcome yet.
        k := idempotency._spent(k, w);
        w := NULL;
    END IF;

    -- jsonb_strip_nulls would also reach into the stored values.
    RETURN (SELECT jsonb_object_agg(m.name, m.value) FROM (VALUES
        ('state', to_jsonb(entry.state)),
        ('digest', to_jsonb(k.digest)),
        ('run_id', to_jsonb(k.run_id)),
        ('request', coalesce(w.request, k.kept_request)),
        ('started_at', to_jsonb(CASE WHEN k.state IN ('u', 'i', 'p') THEN k.written_at ELSE k.work_started_at END)),
        ('expires_at', to_jsonb(CASE WHEN entry.state NOT IN ('running', 'unknown')
                                     THEN least(k.expires_at, k.spent_at, w.expires_at, w.spent_at) END)),
        ('finished_at', to_jsonb(CASE WHEN k.state IN ('c', 'f', 's') THEN k.written_at END)),
        (CASE k.state WHEN 'o' THEN 'position' ELSE 'result' END, k.result),
        ('attempt', to_jsonb(coalesce(w.attempt, k.work_attempt))),
        ('holder', to_jsonb(w.holder)),
        ('steps', coalesce(w.steps, k.kept_steps)),
        ('last_error', w.last_error)) AS m (name, value) WHERE m.value IS NOT NULL);
END $$;
