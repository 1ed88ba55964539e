-- Policies, grants, and ending keys' lives.

-- "acme/" is a valid name, so it can't be refused, but it is seldom what was meant.
CREATE FUNCTION idempotency._check_whole_scope(scope text) RETURNS void AS $$
BEGIN
    PERFORM idempotency._check_name(scope, 'scope', 255);
    IF right(scope, 1) IN ('/', '*', '%') THEN
        RAISE WARNING USING MESSAGE = format('scope "%s" is taken as a name, not as a pattern', scope),
            HINT = 'A scope such as "refunds" already contains "refunds/acme".';
    END IF;
END $$;

CREATE FUNCTION idempotency.configure(...) AS $$
DECLARE
    owner constant oid := (SELECT c.relowner FROM pg_class AS c WHERE c.oid = 'idempotency.keys'::regclass);
    policy constant idempotency._policies :=
        ROW(scope, ttl, failure_ttl, spent_ttl, retry_for, keep_request IS TRUE, notify IS TRUE);
BEGIN
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = 'must be owner of extension idempotency to configure it',
            HINT = format('Make this call as role "%s" or as a superuser.', pg_get_userbyid(owner));
    ELSIF idempotency._is_read_only() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot execute configure() in a read-only transaction';
    ELSIF scope IS DISTINCT FROM '' THEN
        PERFORM idempotency._check_whole_scope(scope);
    END IF;
    PERFORM idempotency._check_duration(s.span, s.name)
    FROM unnest(ARRAY[ttl, failure_ttl, spent_ttl, retry_for], '{ttl,failure_ttl,spent_ttl,retry_for}'::text[]) AS s (span, name)
    WHERE s.span IS NOT NULL;

    IF num_nonnulls(ttl, failure_ttl, spent_ttl, retry_for) = 0 AND NOT policy.keep_request AND NOT policy.notify THEN
        DELETE FROM idempotency._policies AS p WHERE p.scope = scope;
    ELSE
        -- A month compares equal to 30 days, but a key's times follow the calendar.
        INSERT INTO idempotency._policies AS p VALUES (policy.*) ON CONFLICT ON CONSTRAINT _policies_pkey DO UPDATE
        SET ttl = ttl, failure_ttl = failure_ttl, spent_ttl = spent_ttl, retry_for = retry_for,
            keep_request = policy.keep_request, notify = policy.notify
        WHERE p IS DISTINCT FROM excluded OR EXISTS (
            SELECT FROM (VALUES (p.ttl, ttl), (p.failure_ttl, failure_ttl), (p.spent_ttl, spent_ttl),
                                (p.retry_for, retry_for)) AS s (stored, given)
            WHERE date_trunc('month', s.stored) <> date_trunc('month', s.given));
    END IF;
    RETURN FOUND;
END $$;

CREATE FUNCTION idempotency.grant_access(...) AS $$
DECLARE
    needed record;
BEGIN
    PERFORM idempotency._require(grantee IS NOT NULL, 'grantee');
    IF NOT EXISTS (SELECT FROM pg_roles AS r WHERE r.oid = grantee) THEN
        RAISE undefined_object USING MESSAGE = format('role with OID %s does not exist', grantee::oid),
            HINT = 'Pass the name of an existing role.';
    END IF;
    FOR needed IN
        SELECT 'USAGE' AS privilege, 'schema idempotency' AS object,
               has_schema_privilege('idempotency', 'USAGE WITH GRANT OPTION') AS allowed
        UNION ALL
        -- The install gave PUBLIC these, but a restore without privileges loses them.
        SELECT p.name, 'sequence idempotency._replays', has_sequence_privilege('idempotency._replays', p.name || ' WITH GRANT OPTION')
        FROM unnest('{SELECT,UPDATE}'::text[]) AS p (name) WHERE NOT has_sequence_privilege('public', 'idempotency._replays', p.name)
        UNION ALL
        (SELECT p.name, 'table ' || r.name, has_table_privilege(r.name, p.name || ' WITH GRANT OPTION')
         FROM (SELECT 'idempotency.' || n FROM unnest('{@RELATIONS@}'::text[]) AS n) AS r (name),
              unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS p (name)
         WHERE p.name = 'SELECT' OR (r.name IN ('idempotency.keys', 'idempotency._work') AND read_only IS NOT TRUE)
         ORDER BY r.name COLLATE "C", 1)
    LOOP
        -- GRANT itself would only warn.
        IF NOT needed.allowed THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied to grant %s on %s', needed.privilege, needed.object),
                HINT = 'Call grant_access as a superuser or as the extension''s owner.';
        END IF;
        EXECUTE format('GRANT %s ON %s TO %s', needed.privilege, needed.object, grantee);
    END LOOP;
END $$;

-- Locks a key in any state, for a caller who goes on to write or delete its row.
CREATE FUNCTION idempotency._lock_to_write(scope text, key text) RETURNS record AS $$
DECLARE
    entry record;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._require_writable(scope, key);
    entry := idempotency._lock_now(scope, key, true, false);
    PERFORM idempotency._refuse_own_claim(scope, key, entry.state);
    RETURN entry;
END $$;

CREATE FUNCTION idempotency.forget(...) AS $$
DECLARE
    entry constant record := idempotency._lock_to_write(scope, key);
BEGIN
    PERFORM idempotency._delete(scope, key);
    RETURN entry.state <> 'missing';
END $$;

CREATE FUNCTION idempotency.forget_scope(...) AS $$
BEGIN
    PERFORM idempotency._check_whole_scope(scope), idempotency._require_writable(scope, NULL);

    -- The range lets an index on scope be used: "0" follows "/".  The order is that of the batch functions.
    RETURN (SELECT count(*) FILTER (WHERE idempotency.forget(s.scope, s.key))
            FROM (SELECT a.scope, a.key FROM idempotency.keys AS a
                  WHERE a.scope >= scope AND a.scope < scope || '0' AND idempotency._is_within(a.scope, scope)
                  ORDER BY a.scope, a.key) AS s);
END $$;

CREATE FUNCTION idempotency.redact(...) AS $$
DECLARE
    entry constant record := idempotency._lock_to_write(scope, key);
    k idempotency.keys := entry.k;
BEGIN
    PERFORM idempotency._check_request(k, entry.w, entry.state, NULL, NULL);
    IF entry.state = 'missing' THEN
        PERFORM idempotency._delete(scope, key);
        RETURN false;
    ELSIF k.state = 'r' THEN
        RETURN false;
    ELSIF entry.state NOT IN ('completed', 'failed', 'spent') THEN
        RAISE SQLSTATE 'ID002' USING MESSAGE = format('cannot redact %s, which is not finished', idempotency._name(scope, key)),
            DETAIL = format('Its state is %s.', entry.state), HINT = 'Finish, cancel or settle it first.';
    END IF;
    k := idempotency._spent(k, entry.w);
    k.state := 'r';
    k.run_id := NULL;
    PERFORM idempotency._write(k);
    RETURN true;
END $$;

CREATE FUNCTION idempotency.set_ttl(...) AS $$
DECLARE
    entry record;
    k idempotency.keys;
BEGIN
    PERFORM idempotency._check_id(scope, key), idempotency._check_duration(ttl, 'ttl');
    entry := idempotency._lock_to_write(scope, key);
    k := entry.k;
    IF entry.state = 'missing' THEN
        PERFORM idempotency._delete(scope, key);
    ELSIF entry.state IN ('completed', 'failed') THEN
        -- The key stays spent for as long as it would have, or else as the policy says now.
        PERFORM idempotency._write(idempotency._expiring(k, idempotency._after(entry.now, ttl),
            CASE WHEN k.spent_at IS NULL THEN (idempotency._policy(scope)).spent_ttl
                 ELSE coalesce(k.expires_at - k.spent_at, '1000 years') END));
    END IF;
    RETURN entry.state IN ('completed', 'failed');
END $$;

-- Where purge's steps begin, 32 pages apart.  There is no index on expiry, so that writes don't pay for one.
-- The first is left to chance, so that runs which are cut short still reach the whole table.
CREATE FUNCTION idempotency._purge_pages() RETURNS bigint[] AS $$
DECLARE
    steps constant bigint := pg_relation_size('idempotency.keys') / current_setting('block_size')::bigint / 32 + 1;
    first constant bigint := abs(hashtext(gen_random_uuid()::text) % steps);
BEGIN
    RETURN ARRAY(SELECT (first + n) % steps * 32 FROM generate_series(0, steps - 1) AS n);
END $$;

-- Purges up to "batch_size" keys from one step's pages.  A key that is in use is left for the next run.
CREATE FUNCTION idempotency._purge_step(page bigint, INOUT removed bigint, batch_size integer, OUT has_more boolean)
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    first_row constant tid := format('(%s,0)', page);
    end_row constant tid := format('(%s,0)', page + 32);
    now constant timestamptz := clock_timestamp();
    candidate record;
    entry record;
    done integer := 0;
BEGIN
    FOR candidate IN
        SELECT a.scope, a.key, a.state FROM idempotency.keys AS a
        WHERE a.ctid >= first_row AND a.ctid < end_row AND a.state <> 'p' AND now >= CASE a.state
            WHEN 'u' THEN (SELECT least(b.spent_at, b.expires_at) FROM idempotency._work AS b
                           WHERE b.key = a.key AND b.scope = a.scope)
            ELSE least(a.spent_at, a.expires_at) END
        FOR UPDATE OF a SKIP LOCKED
    LOOP
        IF candidate.state = 'u' THEN
            PERFORM FROM idempotency._work AS b WHERE b.key = candidate.key AND b.scope = candidate.scope FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
        END IF;

        -- A lease may have been renewed since the scan began, so the key is judged again under its lock.
        entry := idempotency._read(candidate.scope, candidate.key);
        IF entry.state = 'missing' THEN
            PERFORM idempotency._delete(candidate.scope, candidate.key);
            removed := removed + 1;
        ELSIF entry.state = 'spent' THEN
            PERFORM idempotency._write(idempotency._spent(entry.k, entry.w));
        END IF;
        done := done + 1;
        EXIT WHEN done = batch_size;
    END LOOP;
    has_more := done = batch_size;
END $$;

-- Checks purge's arguments, and returns when it must stop.
CREATE FUNCTION idempotency._purge_until(batch_size integer, time_limit interval) RETURNS timestamptz AS $$
BEGIN
    IF batch_size < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('batch_size %s is out of range', batch_size),
            HINT = 'Pass 1 or more.';
    ELSIF time_limit IS NOT NULL THEN
        PERFORM idempotency._check_duration(time_limit, 'time_limit');
    END IF;
    PERFORM idempotency._require_writable(NULL, NULL);
    RETURN idempotency._until(time_limit);
END $$;

-- What COMMIT raises where it is never allowed, in the server's language.
CREATE FUNCTION idempotency._commit_refusal() RETURNS text AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    RETURN SQLERRM;
END $$;

-- A procedure with a SET clause could not commit, so this one names everything in full.
CREATE PROCEDURE idempotency.purge(...) KEEP search_path AS $$
DECLARE
    until constant pg_catalog.timestamptz := idempotency._purge_until(batch_size, time_limit);
    page bigint;
    has_more boolean;
    may_commit boolean;
BEGIN
    -- This COMMIT always fails.  Where the exception block is the only obstacle, it does so in other words.
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        may_commit := SQLERRM OPERATOR(pg_catalog.<>) idempotency._commit_refusal();
    END;
    removed := 0;
    <<steps>>
    FOREACH page IN ARRAY idempotency._purge_pages() LOOP
        LOOP
            IF may_commit THEN
                -- The new transaction is ours, and a stricter isolation level could only make it fail.
                COMMIT;
                SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            END IF;
            SELECT * INTO removed, has_more FROM idempotency._purge_step(page, removed, coalesce(batch_size, 10000));
            EXIT steps WHEN pg_catalog.clock_timestamp() OPERATOR(pg_catalog.>=) until;
            EXIT WHEN NOT has_more;
        END LOOP;
    END LOOP;
    IF may_commit THEN
        COMMIT;
    END IF;
END $$;
