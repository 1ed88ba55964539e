-- Reading, locking and writing a key's rows.
--
-- A key's row is its lock.  A caller inserts a placeholder, or locks the row that exists.  A second
-- caller waits at the primary key or at that lock until the first one's transaction ends.
--
-- enable_seqscan is off so that a plan made while a table was small still uses the primary key.

-- A number for one transaction.  Its id alone could come again after a restore.
CREATE FUNCTION idempotency._mark(transaction_id bigint) RETURNS bigint STABLE
RETURN transaction_id # (date_part('epoch', now()) * 1e6)::bigint;

-- The row that holds a key until its outcome is written.  Whoever stores one sets its fence to _mark.
CREATE FUNCTION idempotency._placeholder(scope text, key text, OUT fresh idempotency.keys) AS $$
BEGIN
    fresh.scope := scope;
    fresh.key := key;
    fresh.state := 'p';
END $$;

-- Work must not commit while its key has only a placeholder.
--
-- SET CONSTRAINTS ... IMMEDIATE fires this too, when an open claim is still in order.  So it first
-- defers itself, and touches the row to be fired again.  A commit does that within the same statement.
-- It runs as the owner, because the role that commits may have no access to the keys, as after
-- a SECURITY DEFINER function has claimed one.
CREATE FUNCTION idempotency._refuse_open_claim() RETURNS trigger SECURITY DEFINER SET enable_seqscan = off AS $$
BEGIN
    -- A restore without privileges loses the REVOKE below.  Any role could then attach this function
    -- to a table of its own, whose column types and their casts would run code as the owner.
    IF TG_RELID <> 'idempotency.keys'::regclass::oid THEN
        RAISE trigger_protocol_violated USING MESSAGE = '_refuse_open_claim can only be a trigger on idempotency.keys';
    END IF;
    PERFORM FROM idempotency.keys AS k WHERE k.key = NEW.key AND k.scope = NEW.scope AND k.state = 'p';
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF NEW.work_started_at IS DISTINCT FROM statement_timestamp() AND NOT idempotency._is_read_only() THEN
        SET CONSTRAINTS idempotency.claim_is_finished DEFERRED;
        UPDATE idempotency.keys AS k SET work_started_at = statement_timestamp(), origin = k.origin
        WHERE k.key = NEW.key AND k.scope = NEW.scope;
        IF FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    RAISE SQLSTATE 'ID009' USING MESSAGE = idempotency._name(NEW.scope, NEW.key) || ' was claimed but not finished',
        DETAIL = 'A claim must be completed, failed or released before its transaction commits. '
                 'This transaction was rolled back.',
        HINT = 'Put claim, the work and complete between BEGIN and COMMIT, or use idempotency.execute.';
END $$;
REVOKE ALL ON FUNCTION idempotency._refuse_open_claim FROM PUBLIC;

-- A plain DELETE passes over a placeholder, as the work would otherwise commit with no key at all.
CREATE FUNCTION idempotency._keep_open_claim() RETURNS trigger AS $$
BEGIN
    RETURN NULL;
END $$;

-- Finishing a claim leaves "origin" alone, and so fires nothing.  A WHEN clause would be parsed for each statement.
-- ALWAYS, because session_replication_role = replica turns other triggers off.
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'idempotency.keys'::regclass AND tgname = 'claim_is_finished') THEN
    CREATE CONSTRAINT TRIGGER claim_is_finished AFTER INSERT OR UPDATE OF origin ON idempotency.keys
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION idempotency._refuse_open_claim();
    CREATE TRIGGER claim_is_kept BEFORE DELETE ON idempotency.keys
    FOR EACH ROW WHEN (OLD.state = 'p') EXECUTE FUNCTION idempotency._keep_open_claim();
    ALTER TABLE idempotency.keys ENABLE ALWAYS TRIGGER claim_is_finished, ENABLE ALWAYS TRIGGER claim_is_kept;
END IF;

-- A commit can be visible before it is on disk or on the standby, so a replay's own commit must wait
-- for both.  It does so only if it has written WAL.  setval always does, and makes nobody else wait.
CREATE SEQUENCE IF NOT EXISTS idempotency._replays;
GRANT SELECT, UPDATE ON SEQUENCE idempotency._replays TO PUBLIC;

-- How many keys this transaction holds or has finished, for add.  A rollback undoes a local setting too.
CREATE FUNCTION idempotency._keys_used() RETURNS bigint STABLE
RETURN coalesce(idempotency._setting('idempotency_sql.keys_used')::bigint, 0);

CREATE FUNCTION idempotency._count_key(change integer) RETURNS text
RETURN set_config('idempotency_sql.keys_used', (idempotency._keys_used() + change)::text, true);

-- The shared views call these four.  Here no role is confined to a scope, and there is no task to stop.
CREATE FUNCTION idempotency._may_see(...) RETURN true;
CREATE FUNCTION idempotency._is_changing(...) RETURN false;
CREATE FUNCTION idempotency._stop_result(...) RETURN NULL::jsonb;
CREATE FUNCTION idempotency._work_state(...)
RETURN CASE WHEN now >= expires_at THEN 'expired' WHEN now < lease_until THEN 'running'
            WHEN doubtful THEN 'unknown' ELSE 'lapsed' END;

-- A key's two rows, from one snapshot, and its state: one of lookup's, or "claimed" by this transaction.
-- A placeholder that someone committed with the trigger disabled is unknown, as its work may be done.
CREATE FUNCTION idempotency._read(scope text, key text,
    OUT k idempotency.keys, OUT w idempotency._work, OUT now timestamptz, OUT state text)
SET enable_seqscan = off SET row_security = off AS $$
DECLARE
    stored record;
BEGIN
    SELECT a AS key_row, (SELECT b FROM idempotency._work AS b
                          WHERE a.state = 'u' AND b.key = key AND b.scope = scope) AS work_row
    INTO stored FROM idempotency.keys AS a WHERE a.key = key AND a.scope = scope;
    k := stored.key_row;
    w := stored.work_row;
    now := clock_timestamp();
    state := CASE
        WHEN k.state = 'p' THEN CASE WHEN k.fence = idempotency._mark(txid_current_if_assigned()) THEN 'claimed' ELSE 'unknown' END
        WHEN k.state IS NULL OR now >= k.expires_at OR now >= w.expires_at THEN 'missing'
        WHEN k.state IN ('s', 'r') OR now >= k.spent_at OR now >= w.spent_at THEN 'spent'
        WHEN k.state = 'c' THEN 'completed'
        WHEN k.state = 'f' THEN 'failed'
        WHEN k.state = 'i' THEN 'issued'
        WHEN k.state = 'o' THEN 'stream'
        WHEN w.key IS NULL THEN 'unknown'
        ELSE idempotency._work_state(now, NULL, NULL, w.lease_until, NULL, NULL, w.doubtful OR now >= w.unknown_at, false) END;
END $$;

CREATE FUNCTION idempotency._require_written(written boolean) RETURNS void AS $$
BEGIN
    IF NOT written THEN
        RAISE feature_not_supported USING MESSAGE = 'a write to one of the tables of idempotency was skipped',
            HINT = 'Remove the trigger, rule or policy that was added to it.';
    END IF;
END $$;

-- Replaces a locked key's row.  Only an unfinished lease keeps its work row.
CREATE FUNCTION idempotency._write(k idempotency.keys) RETURNS void SET enable_seqscan = off AS $$
BEGIN
    PERFORM idempotency._require_writable(k.scope, k.key);
    DELETE FROM idempotency._work AS b WHERE b.key = k.key AND b.scope = k.scope;
    UPDATE idempotency.keys AS a
    SET (expires_at, written_at, state, origin, digest, scope, key, result, body, run_id, fence, detail,
         spent_at, work_started_at, work_attempt, kept_request, kept_steps) = ROW(k.*)
    WHERE a.key = k.key AND a.scope = k.scope;
    PERFORM idempotency._require_written(FOUND);
END $$;

CREATE FUNCTION idempotency._delete(scope text, key text) RETURNS void SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM idempotency._work AS b WHERE b.key = key AND b.scope = scope;
    DELETE FROM idempotency.keys AS a WHERE a.key = key AND a.scope = scope;
    IF NOT FOUND THEN
        -- claim_is_kept lets a row go once it is no placeholder.
        UPDATE idempotency.keys AS a SET state = 'r' WHERE a.key = key AND a.scope = scope;
        DELETE FROM idempotency.keys AS a WHERE a.key = key AND a.scope = scope;
        PERFORM idempotency._require_written(FOUND);
    END IF;
END $$;

-- Waits for whoever has a key, locks it, and returns what _read does.
--
-- With "creates", a missing key is given a placeholder, which the caller must replace or delete.
-- With "replays", a key whose work is over is not locked.  Nor is any key in a read-only transaction.
-- Above READ COMMITTED, the server itself raises 40001 for a row that changed after the snapshot.
CREATE FUNCTION idempotency._lock_now(scope text, key text, creates boolean, replays boolean) RETURNS record
SET enable_seqscan = off AS $$
DECLARE
    entry record;
    fresh idempotency.keys;
BEGIN
    -- It starts again when another transaction creates or deletes the row between two statements.
    FOR round IN 1 .. 100 LOOP
        entry := idempotency._read(scope, key);
        IF idempotency._is_read_only() OR entry.state = 'claimed' THEN
            RETURN entry;
        ELSIF replays AND entry.state IN ('completed', 'failed', 'spent') THEN
            PERFORM setval('idempotency._replays', 1);
            RETURN entry;
        END IF;

        fresh := idempotency._placeholder(scope, key);
        fresh.fence := idempotency._mark(txid_current());
        PERFORM FROM idempotency.keys AS a WHERE a.key = key AND a.scope = scope FOR UPDATE;
        IF FOUND THEN
            PERFORM FROM idempotency._work AS b WHERE b.key = key AND b.scope = scope FOR UPDATE;
            entry := idempotency._read(scope, key);
            IF creates AND entry.state = 'missing' THEN
                PERFORM idempotency._write(fresh);
            END IF;
            RETURN entry;
        ELSIF creates THEN
            INSERT INTO idempotency.keys VALUES (fresh.*) ON CONFLICT ON CONSTRAINT keys_pkey DO NOTHING;
            CONTINUE WHEN NOT FOUND;
        END IF;
        entry.k := NULL;
        entry.w := NULL;
        entry.now := clock_timestamp();
        entry.state := 'missing';
        RETURN entry;
    END LOOP;
    PERFORM idempotency._require_written(false);
END $$;

-- The same, but it gives up with ID002 at "until".  A shorter lock_timeout still raises 55P03.
CREATE FUNCTION idempotency._lock(scope text, key text, creates boolean, replays boolean = false,
    until timestamptz = NULL) RETURNS record AS $$
DECLARE
    usual constant text := current_setting('lock_timeout');
    patience interval := greatest(until - clock_timestamp(), '1 ms');
    entry record;
    context text;
BEGIN
    WHILE until IS NOT NULL AND patience <= coalesce(nullif(usual, '0')::interval, '24 days') LOOP
        BEGIN
            PERFORM set_config('lock_timeout', ceil(extract(epoch FROM patience) * 1000)::text, true);
            entry := idempotency._lock_now(scope, key, creates, replays);
            PERFORM set_config('lock_timeout', usual, true);
            RETURN entry;
        EXCEPTION WHEN lock_not_available THEN
            -- A wait for the key names a row's address, or is in one of our FOR UPDATEs.  Any other,
            -- as for the lock that extends the table, says nothing of the key, and is taken up again.
            GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
            IF split_part(context, E'\n', 1) ~ '[(][0-9]+, ?[0-9]+[)]|FOR UPDATE' THEN
                RAISE SQLSTATE 'ID002' USING MESSAGE = idempotency._name(scope, key) || ' is in progress',
                    DETAIL = 'Another open transaction holds it.', HINT = 'Try again later, or pass a longer wait.';
            END IF;
            patience := patience * 2;
        END;
    END LOOP;
    RETURN idempotency._lock_now(scope, key, creates, replays);
END $$;

CREATE FUNCTION idempotency._is_within(scope text, outer_scope text) RETURNS boolean IMMUTABLE
RETURN outer_scope = '' OR starts_with(scope || '/', outer_scope || '/');

CREATE FUNCTION idempotency._ttl(given interval, by_policy interval) RETURNS interval STABLE
RETURN coalesce(given, by_policy, idempotency._setting('idempotency.ttl')::interval, '7 days');

-- The policy that decides for a scope, with the two ttls that a call gets.
CREATE FUNCTION idempotency._policy(scope text, ttl interval = NULL, OUT policy idempotency._policies)
STABLE SET enable_seqscan = off SET row_security = off AS $$
DECLARE
    bound text := scope;
BEGIN
    -- The containing scopes sort before the scope, and the longest of them last.
    LOOP
        SELECT * INTO policy FROM idempotency._policies AS p WHERE p.scope <= bound ORDER BY p.scope DESC LIMIT 1;
        EXIT WHEN NOT FOUND OR idempotency._is_within(bound, policy.scope);
        bound := regexp_replace(bound, '/?[^/]*$', '');
    END LOOP;
    policy.ttl := idempotency._ttl(ttl, policy.ttl);
    policy.failure_ttl := coalesce(ttl, policy.failure_ttl, policy.ttl);
    IF policy.ttl <= '0' THEN
        PERFORM idempotency._check_duration(policy.ttl, 'ttl');
    END IF;
END $$;

-- Sets when a row becomes spent and when it is forgotten, for a ttl that ends at "ttl_end".
CREATE FUNCTION idempotency._expiring(k idempotency.keys, ttl_end timestamptz, spent_ttl interval)
RETURNS idempotency.keys AS $$
BEGIN
    k.spent_at := CASE WHEN spent_ttl IS NOT NULL THEN ttl_end END;
    k.expires_at := CASE WHEN spent_ttl IS NULL THEN ttl_end ELSE idempotency._after(ttl_end, spent_ttl) END;
    RETURN k;
END $$;

-- What is left of a finished or lapsed key once it has no outcome.
CREATE FUNCTION idempotency._spent(k idempotency.keys, w idempotency._work) RETURNS idempotency.keys AS $$
BEGIN
    IF k.state = 'u' THEN
        k.work_started_at := k.written_at;
        k.written_at := w.spent_at;
        k.expires_at := w.expires_at;
    END IF;
    SELECT 's', NULL, NULL, NULL, NULL, NULL, NULL, NULL
    INTO k.state, k.result, k.body, k.detail, k.spent_at, k.work_attempt, k.kept_request, k.kept_steps;
    RETURN k;
END $$;
