-- The key protocol: claim a key or replay it, then finish it.
--
-- A claim is a placeholder row.  It has the times that the key would get if it were completed at
-- once, and finishing moves them on.  Its "detail" has the times for a failure, where a policy makes
-- those differ, and a token's own times, for release.

CREATE FUNCTION idempotency._refuse_own_claim(scope text, key text, state text) RETURNS void AS $$
BEGIN
    IF state = 'claimed' THEN
        RAISE SQLSTATE 'ID002' USING MESSAGE = idempotency._name(scope, key) || ' is in progress',
            DETAIL = 'This transaction has claimed it, and has not finished it.',
            HINT = 'Call complete, fail or release first. Note that (claim(...)).* calls claim once for each column: '
                   'put it in FROM.';
    END IF;
END $$;

-- Raises ID001 for a stream, and for another request than the key's.  A missing request always matches.
CREATE FUNCTION idempotency._check_request(k idempotency.keys, w idempotency._work, state text,
    digest uuid, request jsonb) RETURNS void AS $$
DECLARE
    stored constant jsonb := coalesce(w.request, k.kept_request);
    paths text[];
BEGIN
    IF state = 'stream' THEN
        RAISE SQLSTATE 'ID001' USING MESSAGE = idempotency._name(k.scope, k.key) || ' is a stream',
            HINT = 'Give streams a scope of their own.';
    ELSIF digest <> k.digest THEN
        IF state <> 'spent' AND stored IS NOT NULL AND (idempotency._policy(k.scope)).keep_request THEN
            paths := idempotency._differences('$', stored, request);
        END IF;
        RAISE SQLSTATE 'ID001' USING MESSAGE = idempotency._name(k.scope, k.key) || ' was used with a different request',
            DETAIL = format('It %s at %s.',
                            CASE WHEN state = 'spent' THEN 'ended' WHEN k.state IN ('u', 'p') THEN 'was first used'
                                 ELSE 'was ' || state END,
                            idempotency._time(CASE state WHEN 'spent' THEN (idempotency._spent(k, w)).written_at
                                                         ELSE k.written_at END))
                     || coalesce(' The requests differ at ' || nullif(array_to_string(paths[:10], ', '), '')
                                 || CASE WHEN cardinality(paths) > 10 THEN ' and elsewhere.' ELSE '.' END, ''),
            HINT = 'Send the original request to get its result, or use a new key for a new request.';
    END IF;
END $$;

-- Raises the error for a key that can be neither granted nor replayed.
CREATE FUNCTION idempotency._refuse(k idempotency.keys, w idempotency._work, state text) RETURNS void AS $$
DECLARE
    name constant text := idempotency._name(k.scope, k.key);
BEGIN
    IF state = 'spent' THEN
        RAISE SQLSTATE 'ID010' USING MESSAGE = name || ' was used, but its outcome is no longer stored',
            DETAIL = CASE k.state WHEN 'r' THEN 'It was redacted.' ELSE 'Its ttl has passed.' END,
            HINT = 'Do not repeat the work under a new key before you have checked what became of it.';
    ELSIF state = 'unknown' THEN
        RAISE SQLSTATE 'ID004' USING MESSAGE = format('the outcome of %s is unknown', name),
            DETAIL = 'Its work may or may not have happened.',
            HINT = 'Find out, then call complete, fail or release(outcome_unknown => false) with the fence '
                   'from take_key(settle => true).';
    END IF;
    RAISE SQLSTATE 'ID002' USING MESSAGE = name || ' is in progress',
        DETAIL = CASE WHEN state = 'issued' THEN 'It is a token that has not been redeemed.'
                      WHEN state = 'running' THEN format('It is leased until %s.', idempotency._time(w.lease_until))
                      WHEN clock_timestamp() < coalesce(w.run_at, 'infinity') THEN format(
                          'It was released, and may be leased again at %s.', idempotency._time(coalesce(w.run_at, 'infinity')))
                      ELSE 'Its lease ran out or was released.' END,
        HINT = CASE state WHEN 'issued' THEN 'Use idempotency.redeem for a token.'
                          WHEN 'lapsed' THEN 'Use idempotency.lease to take it over.'
                          ELSE 'Send the request again later.' END;
END $$;

-- Grants a key, replays it or refuses.  The state of the row that it returns is 'p' for a grant, 'c' or 'f'
-- for a replay, and 's' for a spent key.  With "skips_mismatch", it is NULL in place of ID001.
-- "origin" is the caller's letter in src/store/rows.h.
CREATE FUNCTION idempotency._begin(scope text, key text, origin "char", digest uuid, request jsonb,
    until timestamptz, policy idempotency._policies, allows_spent boolean = false, skips_mismatch boolean = false,
    OUT k idempotency.keys) AS $$
DECLARE
    now constant timestamptz := clock_timestamp();
    entry record;
    stored idempotency.keys;
    maker text;
BEGIN
    k := ROW(idempotency._after(now, policy.ttl), now, 'p'::"char", origin, digest, scope, key, NULL::jsonb, NULL::bytea,
             NULL::uuid, NULL::bigint, NULL::jsonb, NULL::timestamptz, NULL::timestamptz, NULL::bigint, NULL::jsonb, NULL::jsonb);
    IF policy.scope IS NOT NULL THEN
        stored := idempotency._expiring(k, idempotency._after(now, policy.failure_ttl), policy.spent_ttl);
        k := idempotency._expiring(k, k.expires_at, policy.spent_ttl);
        k.kept_request := CASE WHEN policy.keep_request THEN request END;
        IF (stored.spent_at, stored.expires_at) IS DISTINCT FROM (k.spent_at, k.expires_at) THEN
            k.detail := jsonb_build_object('failure', ARRAY[stored.spent_at, stored.expires_at]);
        END IF;
    END IF;

    -- The usual first request is this one statement.
    IF until IS NULL AND origin IS DISTINCT FROM 'k' AND k.kept_request IS NULL AND NOT idempotency._is_read_only() THEN
        INSERT INTO idempotency.keys (expires_at, written_at, state, origin, digest, scope, key, fence, detail, spent_at)
        VALUES (k.expires_at, now, 'p', origin, digest, scope, key, idempotency._mark(txid_current()), k.detail, k.spent_at)
        ON CONFLICT ON CONSTRAINT keys_pkey DO NOTHING;
        IF FOUND THEN
            PERFORM idempotency._count_key(1);
            RETURN;
        END IF;
    END IF;

    entry := idempotency._lock(scope, key, origin IS DISTINCT FROM 'k', true, until);
    stored := entry.k;
    PERFORM idempotency._refuse_own_claim(scope, key, entry.state);
    IF origin = 'k' AND (entry.state = 'missing' OR stored.origin IS DISTINCT FROM 'k') THEN
        RAISE SQLSTATE 'ID005' USING MESSAGE = idempotency._name(scope, key) || ' is not a valid token',
            DETAIL = 'It was never issued in this scope, or has expired.',
            HINT = 'Get a new one from idempotency.issue_token.';
    ELSIF entry.state = 'missing' OR (origin = 'k' AND entry.state = 'issued') THEN
        PERFORM idempotency._check_size(scope, key, 'request', idempotency._size(k.kept_request)),
                idempotency._require_writable(scope, key);
        IF origin = 'k' THEN
            k.detail := coalesce(k.detail, '{}') || jsonb_build_object('token', ARRAY[stored.written_at, stored.expires_at]);
        END IF;
        k.fence := idempotency._mark(txid_current());
        PERFORM idempotency._write(k), idempotency._count_key(1);
        RETURN;
    END IF;

    -- execute and increment expect a result of their own shape, so they replay only their own keys.
    IF entry.state IN ('completed', 'failed', 'spent') AND stored.origin IS DISTINCT FROM origin THEN
        maker := CASE origin WHEN 'x' THEN 'execute' WHEN 'n' THEN 'increment' END;
    END IF;
    IF skips_mismatch AND (maker IS NOT NULL OR digest <> stored.digest OR entry.state = 'stream') THEN
        k := NULL;
        RETURN;
    ELSIF maker IS NOT NULL THEN
        RAISE SQLSTATE 'ID001' USING MESSAGE = idempotency._name(scope, key) || ' was used with a different request',
            DETAIL = format('It was not finished by idempotency.%s.', maker),
            HINT = 'Use a new key, or another scope, for a different operation.';
    END IF;
    PERFORM idempotency._check_request(stored, entry.w, entry.state, digest, request);
    IF entry.state IN ('completed', 'failed') THEN
        k := stored;
    ELSIF entry.state = 'spent' AND allows_spent THEN
        k := idempotency._spent(stored, entry.w);
    ELSE
        PERFORM idempotency._refuse(stored, entry.w, entry.state);
    END IF;
END $$;

CREATE FUNCTION idempotency._refuse_unheld(scope text, key text) RETURNS void AS $$
BEGIN
    PERFORM idempotency._require_writable(scope, key);
    RAISE SQLSTATE 'ID003' USING MESSAGE = idempotency._name(scope, key) || ' is not held by this transaction',
        HINT = 'Claim it in the same transaction, and finish it once. For a lease or a task, pass its fence.';
END $$;

-- Stores the outcome of this transaction's claim, and returns the result.
CREATE FUNCTION idempotency._finish(scope text, key text, outcome "char", result jsonb = NULL, body bytea = NULL,
    detail jsonb = NULL) RETURNS jsonb SET enable_seqscan = off AS $$
DECLARE
    now constant timestamptz := clock_timestamp();
    mark constant bigint := idempotency._mark(txid_current_if_assigned());
BEGIN
    IF idempotency._is_read_only() THEN
        PERFORM idempotency._refuse_unheld(scope, key);
    ELSIF outcome = 'f' THEN
        UPDATE idempotency.keys AS a
        SET spent_at = (a.detail #>> '{failure,0}')::timestamptz, expires_at = (a.detail #>> '{failure,1}')::timestamptz
        WHERE a.key = key AND a.scope = scope AND a.state = 'p' AND a.fence = mark AND a.detail ? 'failure';
    END IF;
    UPDATE idempotency.keys AS a
    SET state = outcome, result = result, body = body, detail = detail, fence = NULL, work_started_at = NULL, written_at = now,
        expires_at = a.expires_at + (now - a.written_at), spent_at = a.spent_at + (now - a.written_at)
    WHERE a.key = key AND a.scope = scope AND a.state = 'p' AND a.fence = mark;
    IF NOT FOUND THEN
        PERFORM idempotency._refuse_unheld(scope, key);
    END IF;
    RETURN result;
END $$;

-- Gives this transaction's claim up.  A token can then be redeemed again.
CREATE FUNCTION idempotency._release_claim(scope text, key text, outcome_unknown boolean) RETURNS void AS $$
DECLARE
    entry constant record := idempotency._read(scope, key);
    token constant jsonb := (entry.k).detail -> 'token';
    issued idempotency.keys := idempotency._placeholder(scope, key);
BEGIN
    IF entry.state = 'claimed' AND outcome_unknown THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a claim on %s cannot have an unknown outcome', idempotency._name(scope, key)),
            HINT = 'Use idempotency.lease for work outside this database.';
    ELSIF entry.state <> 'claimed' OR idempotency._is_read_only() THEN
        PERFORM idempotency._refuse_unheld(scope, key);
    ELSIF token IS NULL THEN
        PERFORM idempotency._delete(scope, key);
    ELSE
        SELECT 'i', 'k', token ->> 0, token ->> 1 INTO issued.state, issued.origin, issued.written_at, issued.expires_at;
        PERFORM idempotency._write(issued);
    END IF;
    PERFORM idempotency._count_key(-1);
END $$;

-- Fixing search_path would add a sixth to the time of claim and complete, so both name everything in full.
CREATE FUNCTION idempotency.claim(...) KEEP search_path AS $$
DECLARE
    digest constant pg_catalog.uuid := idempotency._digest(idempotency._json_bytes(request));
    nearest pg_catalog.text;
    span interval;
    is_simple boolean;
    now pg_catalog.timestamptz;
    expiry pg_catalog.timestamptz;
    mark bigint;
    k idempotency.keys;
BEGIN
    -- A short cut for the usual first request, with a policy that has at most a ttl.  It does what _begin would.
    IF wait IS NULL AND idempotency._is_id(scope, key) AND NOT idempotency._is_read_only()
       AND NOT pg_catalog.row_security_active('idempotency._policies'::pg_catalog.regclass) THEN
        SELECT p.scope, p.ttl, p.failure_ttl IS NULL AND p.spent_ttl IS NULL AND NOT p.keep_request INTO nearest, span, is_simple
        FROM idempotency._policies AS p WHERE p.scope OPERATOR(pg_catalog.<=) scope ORDER BY p.scope DESC LIMIT 1;
        span := idempotency._ttl(ttl, span);
        IF span OPERATOR(pg_catalog.>) '0' AND (NOT FOUND OR (is_simple AND idempotency._is_within(scope, nearest))) THEN
            now := pg_catalog.clock_timestamp();
            expiry := idempotency._after(now, span);
            mark := idempotency._mark(pg_catalog.txid_current());
            INSERT INTO idempotency.keys (expires_at, written_at, state, digest, scope, key, fence)
            VALUES (expiry, now, 'p', digest, scope, key, mark) ON CONFLICT ON CONSTRAINT keys_pkey DO NOTHING;
            IF FOUND THEN
                claimed := idempotency._count_key(1) IS NOT NULL;
                failed := false;
                RETURN;
            END IF;
        END IF;
    END IF;

    IF NOT idempotency._is_id(scope, key) THEN
        PERFORM idempotency._check_id(scope, key);
    END IF;
    k := idempotency._begin(scope, key, NULL, digest, request, idempotency._until(wait), idempotency._policy(scope, ttl));
    claimed := k.state OPERATOR(pg_catalog.=) 'p';
    failed := k.state OPERATOR(pg_catalog.=) 'f';
    result := k.result;
    body := k.body;
END $$;

CREATE FUNCTION idempotency.redeem(...) AS $$
BEGIN
    PERFORM idempotency._check_id(scope, token, 'token');
    SELECT k.state = 'p', k.result, k.body, k.state = 'f' INTO claimed, result, body, failed
    FROM idempotency._begin(scope, token, 'k', idempotency._digest(idempotency._json_bytes(request)), request,
                            idempotency._until(wait), idempotency._policy(scope, ttl)) AS k;
END $$;

CREATE FUNCTION idempotency.issue_token(...) AS $$
DECLARE
    -- Two random UUIDs have 244 random bits, and hashing spreads them over all the digits.
    token constant text := left(encode(sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'), 40);
    now constant timestamptz := clock_timestamp();
BEGIN
    valid_for := coalesce(valid_for, '1 hour');
    PERFORM idempotency._check_name(scope, 'scope', 255), idempotency._check_duration(valid_for, 'valid_for'),
            idempotency._require_writable(scope, token);
    INSERT INTO idempotency.keys (scope, key, state, origin, written_at, expires_at)
    VALUES (scope, token, 'i', 'k', now, idempotency._after(now, valid_for));
    PERFORM idempotency._require_written(FOUND);
    RETURN token;
END $$;

CREATE FUNCTION idempotency._record(scope text, key text, request jsonb, until timestamptz,
    policy idempotency._policies) RETURNS boolean AS $$
BEGIN
    IF (idempotency._begin(scope, key, NULL, idempotency._digest(idempotency._json_bytes(request)), request,
                           until, policy, allows_spent => true)).state <> 'p' THEN
        RETURN false;
    END IF;
    PERFORM idempotency._finish(scope, key, 'c');
    RETURN true;
END $$;

CREATE FUNCTION idempotency.once(...) AS $$
BEGIN
    IF NOT idempotency._is_id(scope, key) THEN
        PERFORM idempotency._check_id(scope, key);
    END IF;
    RETURN idempotency._record(scope, key, request, idempotency._until(wait), idempotency._policy(scope, ttl));
END $$;

CREATE FUNCTION idempotency.once_batch(...) AS $$
DECLARE
    until timestamptz;
    policy idempotency._policies;
    given record;
    new_places bigint[] := '{}';
BEGIN
    PERFORM idempotency._check_name(scope, 'scope', 255), idempotency._check_elements(keys, 'keys');
    until := idempotency._until(wait);
    policy := idempotency._policy(scope, ttl);
    PERFORM idempotency._check_name(g.key, 'key') FROM unnest(keys) AS g (key) WHERE NOT idempotency._is_id(scope, g.key);

    -- One order for all callers, so that two batches cannot deadlock.
    FOR given IN SELECT g.key, min(g.n) AS n FROM unnest(keys) WITH ORDINALITY AS g (key, n) GROUP BY 1 ORDER BY 1 LOOP
        IF idempotency._record(scope, given.key, NULL, until, policy) THEN
            new_places := new_places || given.n;
        END IF;
    END LOOP;
    RETURN QUERY SELECT g.key FROM unnest(keys) WITH ORDINALITY AS g (key, n)
                 WHERE g.n IN (SELECT unnest(new_places)) ORDER BY g.n;
END $$;
