\echo Use "CREATE EXTENSION idempotency" to load this file. \quit

-- rows.c lists these columns in the same order.

-- Fixed-width columns come first, to need no padding.  Those after "result" are
-- left out of a row that has none of them, which keeps its header at 24 bytes.
CREATE TABLE idempotency.keys (
    expires_at timestamptz,     -- NULL: forever, or unfinished work
    written_at timestamptz,     -- NULL: 168 hours before expires_at, the commonest case
    state      "char" NOT NULL, -- completed, failed, issued, unfinished or placeholder
    origin     "char",          -- the call that made it (rows.h); NULL for claim and once
    digest     uuid,            -- the first 128 bits of the request's SHA-256
    scope      text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    result     jsonb,
    body       bytea,
    run_id     uuid,
    fence      bigint,          -- the fence that finished it
    detail     jsonb,           -- what an increment did
    -- The key decides most comparisons alone, so it goes first.
    PRIMARY KEY (key, scope)
) USING heap;
COMMENT ON TABLE idempotency.keys IS 'one row for each remembered key';

-- A row says what becomes of it if nobody touches it again, so that no answer
-- depends on a background process.
CREATE TABLE idempotency._work (
    fence        bigint,
    granted_by   bigint,           -- marks the transaction that called lease
    lease_until  timestamptz,      -- NULL: not granted yet, or released
    run_at       timestamptz,      -- no grant before this; NULL: never
    stops_at     timestamptz,      -- when the task fails on a stop condition
    expires_at   timestamptz,
    submitted_at timestamptz,      -- the order within a lane
    first_due    timestamptz,      -- the task's age
    due_at       timestamptz,      -- when take must look at it again
    deadline_at  timestamptz,
    ttl          interval NOT NULL,
    deadline     interval,
    attempt      integer NOT NULL,
    max_attempts integer NOT NULL,
    priority     integer NOT NULL,
    at_most_once boolean NOT NULL, -- on_lapse => 'stop'
    doubtful     boolean NOT NULL, -- unknown, whenever it has no live lease
    preempted    boolean NOT NULL,
    holds_lane   boolean NOT NULL,
    stage        "char",           -- where take finds it (rows.h); NULL for a lease
    run_id       uuid NOT NULL,
    scope        text COLLATE "C" NOT NULL,
    key          text COLLATE "C" NOT NULL,
    queue        text COLLATE "C",
    lane         text COLLATE "C",
    holder       text COLLATE "C",
    required     text[],
    stop_when    jsonb,
    request      jsonb,
    steps        jsonb,
    last_error   jsonb,
    PRIMARY KEY (key, scope)
) USING heap
  -- Dead entries at the head of a queue slow every take, however long the queue is.
  WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE idempotency._work IS 'private: unfinished leases and tasks, and failed tasks';

-- queue.c reads these.  Delayed tasks lie by due time, so that those not yet due cost nothing.
CREATE INDEX _work_by_priority ON idempotency._work
    (queue, stage, priority DESC, (CASE stage WHEN 'l' THEN due_at ELSE first_due END),
     submitted_at, due_at) WHERE stage IN ('r', 'l', 't');
CREATE INDEX _work_by_time ON idempotency._work (queue, stage, due_at) WHERE stage IN ('l', 't');
-- Without run_id, writing one of two tasks of the same microsecond would swap them.
CREATE INDEX _work_by_lane ON idempotency._work
    (queue, lane, holds_lane DESC, submitted_at, run_id) WHERE lane IS NOT NULL AND stage <> 'f';
CREATE INDEX _work_by_stop ON idempotency._work (queue, stops_at)
    WHERE lane IS NOT NULL AND stops_at IS NOT NULL AND stage IN ('r', 'l', 't');

CREATE TABLE idempotency._lane_checks (
    queue text COLLATE "C" NOT NULL,
    lane  text COLLATE "C" NOT NULL,
    id    uuid NOT NULL,
    woken boolean NOT NULL, -- its writer has woken the first task that it could see
    PRIMARY KEY (queue, lane, id)
) USING heap;
COMMENT ON TABLE idempotency._lane_checks IS 'private: lanes whose first task may still be parked';

SELECT pg_catalog.pg_extension_config_dump('idempotency.keys', '');
SELECT pg_catalog.pg_extension_config_dump('idempotency._work', '');
SELECT pg_catalog.pg_extension_config_dump('idempotency._lane_checks', '');

-- The SPI form calls these on the node that holds the row.
CREATE FUNCTION idempotency._is_changing(relation oid, address tid) RETURNS boolean
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_is_changing';
COMMENT ON FUNCTION idempotency._is_changing IS
    'private: whether another transaction has locked or replaced a row';

CREATE FUNCTION idempotency._rely_on(relation oid, address tid) RETURNS boolean
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_rely_on';
COMMENT ON FUNCTION idempotency._rely_on IS
    'private: makes this transaction''s commit wait until a row is durable';

CREATE FUNCTION idempotency.claim(
    scope text, key text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_claim';
COMMENT ON FUNCTION idempotency.claim IS
    'claims a key for this transaction, or returns its stored outcome';

CREATE FUNCTION idempotency.redeem(
    scope text, token text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_redeem';
COMMENT ON FUNCTION idempotency.redeem IS 'claim, for a key that came from issue_token';

CREATE FUNCTION idempotency.execute(
    scope text, key text, statement text, params jsonb = '[]', request jsonb = NULL,
    wait interval = NULL, ttl interval = NULL, expect_rows bigint = NULL,
    OUT executed boolean, OUT result jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE COST 1000 AS 'MODULE_PATHNAME', 'idempotency_execute';
COMMENT ON FUNCTION idempotency.execute IS
    'runs a statement the first time that a key is used, and replays its result after that';

CREATE FUNCTION idempotency.lookup(
    scope text, key text, request jsonb = NULL,
    OUT state text, OUT result jsonb, OUT body bytea, OUT run_id uuid,
    OUT lease_until timestamptz, OUT expires_at timestamptz)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lookup';
COMMENT ON FUNCTION idempotency.lookup IS 'where a key stands, without waiting or writing';

CREATE FUNCTION idempotency.lookup_batch(scope text, keys text[])
RETURNS TABLE (key text, state text, result jsonb, run_id uuid)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lookup_batch';
COMMENT ON FUNCTION idempotency.lookup_batch IS 'where each key stands, in input order';

-- Not IMMUTABLE: an enum's label, or the name behind a regclass, can change.
CREATE FUNCTION idempotency.make_key(VARIADIC parts "any") RETURNS text
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_make_key';
COMMENT ON FUNCTION idempotency.make_key("any") IS 'builds a readable key from values of any type';

CREATE FUNCTION idempotency.make_key(VARIADIC parts text[]) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_make_key_from_text';
COMMENT ON FUNCTION idempotency.make_key(text[]) IS
    'builds a readable key from text or untyped parameters';

-- The high cost makes the planner try a query's other filters first.
CREATE FUNCTION idempotency.once(
    scope text, key text, request jsonb = NULL, wait interval = NULL, ttl interval = NULL)
RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE COST 10000 AS 'MODULE_PATHNAME', 'idempotency_once';
COMMENT ON FUNCTION idempotency.once IS 'records a key, and is true the first time';

CREATE FUNCTION idempotency.once_batch(
    scope text, keys text[], wait interval = NULL, ttl interval = NULL)
RETURNS SETOF text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_once_batch';
COMMENT ON FUNCTION idempotency.once_batch IS 'records keys, and returns those that are new';

CREATE FUNCTION idempotency.issue_token(scope text, valid_for interval = '1 hour') RETURNS text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_issue_token';
COMMENT ON FUNCTION idempotency.issue_token IS 'hands out an unguessable key for redeem';

CREATE FUNCTION idempotency.increment(
    scope text, key text, target regclass, match jsonb, deltas jsonb, wait interval = NULL,
    ttl interval = NULL, create_missing boolean = true, OUT applied boolean, OUT state jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_increment';
COMMENT ON FUNCTION idempotency.increment IS 'adds to the counters of a row, once for each key';

CREATE FUNCTION idempotency.increment_batch(
    scope text, target regclass, events jsonb, wait interval = NULL, ttl interval = NULL,
    create_missing boolean = true, on_mismatch text = 'error')
RETURNS TABLE (key text, applied boolean, state jsonb, mismatch boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_increment_batch';
COMMENT ON FUNCTION idempotency.increment_batch IS
    'applies many increments, once for each key, writing each row once';

CREATE FUNCTION idempotency.add(
    target regclass, match jsonb, deltas jsonb, create_missing boolean = true) RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_add';
COMMENT ON FUNCTION idempotency.add IS
    'adds to the counters of a row, under a key that this transaction has claimed';

CREATE FUNCTION idempotency._add_exactly(value real, delta numeric) RETURNS real
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_add_exactly_float4';
COMMENT ON FUNCTION idempotency._add_exactly(real, numeric) IS
    'private: a sum in decimal, which raises rather than round';

CREATE FUNCTION idempotency._add_exactly(value double precision, delta numeric)
RETURNS double precision
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_add_exactly_float8';
COMMENT ON FUNCTION idempotency._add_exactly(double precision, numeric) IS
    'private: a sum in decimal, which raises rather than round';

-- The target is the name that the table had, so a row here outlives its table.
CREATE VIEW idempotency.increments AS
SELECT scope, key,
       pg_catalog.quote_ident(detail OPERATOR(pg_catalog.->>) 0) OPERATOR(pg_catalog.||) '.'
           OPERATOR(pg_catalog.||) pg_catalog.quote_ident(detail OPERATOR(pg_catalog.->>) 1) AS target,
       detail OPERATOR(pg_catalog.->) 2 AS match,
       detail OPERATOR(pg_catalog.->) 3 AS deltas,
       result AS state,
       written_at AS applied_at
FROM idempotency.keys
WHERE origin OPERATOR(pg_catalog.=) 'n' AND state OPERATOR(pg_catalog.=) 'c'
  AND (expires_at IS NULL OR expires_at OPERATOR(pg_catalog.>) pg_catalog.clock_timestamp());
COMMENT ON VIEW idempotency.increments IS 'what each remembered increment did';

CREATE FUNCTION idempotency.top_growth(
    target regclass, column_name text, since interval = '1 day', top integer = 100)
RETURNS TABLE (match jsonb, growth numeric, events bigint)
LANGUAGE c VOLATILE ROWS 100 SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_top_growth';
COMMENT ON FUNCTION idempotency.top_growth IS 'the rows that grew most through increment';

CREATE FUNCTION idempotency.rehearse(statement text, params jsonb = '[]')
RETURNS TABLE (idempotent boolean, relation regclass, added bigint, removed bigint, changed bigint,
               detail text)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 2 AS 'MODULE_PATHNAME', 'idempotency_rehearse';
COMMENT ON FUNCTION idempotency.rehearse IS
    'runs a statement twice, rolls it back, and says what the second run changed';

CREATE FUNCTION idempotency.put(
    target regclass, rows jsonb, key_columns text[] = NULL, version text[] = NULL,
    on_tie text = 'error',
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT stale bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_put';
COMMENT ON FUNCTION idempotency.put IS 'writes rows as absolute state, unless they are out of date';

CREATE FUNCTION idempotency.converge(
    target regclass, within jsonb, rows jsonb, key_columns text[] = NULL,
    OUT inserted bigint, OUT updated bigint, OUT unchanged bigint, OUT deleted bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_converge';
COMMENT ON FUNCTION idempotency.converge IS 'makes the matching rows exactly the given ones';

CREATE FUNCTION idempotency.get_or_create(
    target regclass, match jsonb, defaults jsonb = '{}', OUT created boolean, OUT state jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_get_or_create';
COMMENT ON FUNCTION idempotency.get_or_create IS 'returns the matching row, creating it only once';

CREATE FUNCTION idempotency.verify(
    target regclass, rows jsonb, key_columns text[] = NULL, within jsonb = NULL) RETURNS void
LANGUAGE c VOLATILE AS 'MODULE_PATHNAME', 'idempotency_verify';
COMMENT ON FUNCTION idempotency.verify IS 'raises unless a table holds the given rows';

CREATE FUNCTION idempotency.await(
    scope text, key text, timeout interval, run_id uuid = NULL,
    OUT result jsonb, OUT body bytea, OUT failed boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_await';
COMMENT ON FUNCTION idempotency.await IS
    'waits until a key is finished, and returns its outcome';

CREATE FUNCTION idempotency.complete(
    scope text, key text, result jsonb = NULL, fence bigint = NULL, body bytea = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_complete';
COMMENT ON FUNCTION idempotency.complete IS
    'stores the outcome of a claim, or of a lease by its fence';

CREATE FUNCTION idempotency.fail(
    scope text, key text, result jsonb = NULL, fence bigint = NULL, body bytea = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_fail';
COMMENT ON FUNCTION idempotency.fail IS
    'stores a final refusal, which replays with failed true';

CREATE FUNCTION idempotency.release(
    scope text, key text, fence bigint = NULL, retry_in interval = NULL, error jsonb = NULL,
    outcome_unknown boolean = NULL)
RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_release';
COMMENT ON FUNCTION idempotency.release IS
    'gives up a claim or a lease, so that it can be tried again';

CREATE FUNCTION idempotency.lease(
    scope text, key text, duration interval, request jsonb = NULL, wait interval = NULL,
    ttl interval = NULL, on_lapse text = 'retry', holder text = NULL, require text[] = NULL,
    OUT claimed boolean, OUT result jsonb, OUT body bytea, OUT failed boolean,
    OUT fence bigint, OUT run_id uuid, OUT attempt integer, OUT steps jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_lease';
COMMENT ON FUNCTION idempotency.lease IS
    'leases a key for work outside the database, or returns its stored outcome';

CREATE FUNCTION idempotency.renew(
    scope text, key text, fence bigint, duration interval,
    OUT lease_until timestamptz, OUT preempted boolean)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_renew';
COMMENT ON FUNCTION idempotency.renew IS
    'extends a lease, and says whether an urgent task waits';

CREATE FUNCTION idempotency.checkpoint(
    scope text, key text, fence bigint, step text, result jsonb = NULL)
RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_checkpoint';
COMMENT ON FUNCTION idempotency.checkpoint IS
    'records a step''s result for later attempts, and returns the first one recorded';

CREATE FUNCTION idempotency.submit(
    scope text, key text, request jsonb = NULL, priority integer = 50, run_at timestamptz = NULL,
    max_attempts integer = 10, deadline interval = NULL, stop_when jsonb = NULL, queue text = NULL,
    lane text = NULL, on_lapse text = 'retry', require text[] = NULL, ttl interval = NULL,
    OUT submitted boolean, OUT run_id uuid, OUT state text, OUT result jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_submit';
COMMENT ON FUNCTION idempotency.submit IS
    'queues one task for a key, or says where that key stands';

CREATE FUNCTION idempotency.take(
    queue text, duration interval, max_tasks integer = 1, timeout interval = '0',
    min_priority integer = 0, max_priority integer = 100, max_running integer = NULL)
RETURNS TABLE (scope text, key text, request jsonb, priority integer, fence bigint, run_id uuid,
               attempt integer, steps jsonb)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 10 AS 'MODULE_PATHNAME', 'idempotency_take';
COMMENT ON FUNCTION idempotency.take IS
    'leases due tasks, highest priority first, then oldest';

CREATE FUNCTION idempotency.report(
    scope text, key text, fence bigint, result jsonb, retry_in interval = NULL)
RETURNS text
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_report';
COMMENT ON FUNCTION idempotency.report IS
    'completes a polling task if the result contains its stop_when, else requeues it';

CREATE FUNCTION idempotency.cancel(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_cancel';
COMMENT ON FUNCTION idempotency.cancel IS
    'stops a queued or running task';

CREATE FUNCTION idempotency.retry(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_retry';
COMMENT ON FUNCTION idempotency.retry IS
    'queues a failed task again, with fresh attempts and deadline';

-- key_state in keys/state.c has this in C.
CREATE VIEW idempotency._work_states AS
SELECT w.*,
       CASE WHEN w.stops_at <= c.now AND idempotency._is_changing(w.tableoid, w.ctid)
                THEN CASE WHEN w.lease_until IS NULL THEN 'queued' ELSE 'running' END
            WHEN w.expires_at <= c.now THEN 'expired'
            WHEN w.stage = 'f' OR w.stops_at <= c.now THEN 'failed'
            WHEN w.lease_until > c.now THEN 'running'
            WHEN w.doubtful THEN 'unknown'
            WHEN w.queue IS NOT NULL THEN 'queued'
            ELSE 'lapsed'
       END AS state
FROM idempotency._work AS w, clock_timestamp() AS c(now);
COMMENT ON VIEW idempotency._work_states IS 'private: each work row, with its state right now';

CREATE VIEW idempotency.pending AS
SELECT scope, key, state, fence, run_id, attempt, lease_until, coalesce(steps, '{}') AS steps,
       last_error, queue, lane, CASE WHEN queue IS NOT NULL THEN priority END AS priority,
       run_at, request
FROM idempotency._work_states
WHERE state NOT IN ('expired', 'failed');
COMMENT ON VIEW idempotency.pending IS 'unfinished leases and tasks';

CREATE VIEW idempotency.failures AS
SELECT k.scope, k.key, k.result, w.request, k.written_at AS failed_at
FROM idempotency.keys AS k LEFT JOIN idempotency._work AS w USING (scope, key)
WHERE k.state = 'f' AND coalesce(k.expires_at > clock_timestamp(), true)
UNION ALL
-- Tasks that have met a stop condition, which no take has written down yet.
SELECT scope, key,
       jsonb_build_object(
           'stopped', CASE WHEN stops_at >= deadline_at THEN 'deadline' ELSE 'max_attempts' END,
           'last', last_error),
       request, stops_at
FROM idempotency._work_states
WHERE state = 'failed' AND stage <> 'f';
COMMENT ON VIEW idempotency.failures IS 'failed keys and stopped tasks that have not expired';

CREATE FUNCTION idempotency.distribute() RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_distribute';
COMMENT ON FUNCTION idempotency.distribute IS
    'spreads the keys over a Citus cluster, and copies the grants to every node';

CREATE FUNCTION idempotency.forget(scope text, key text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'idempotency_forget';
COMMENT ON FUNCTION idempotency.forget IS
    'removes a key in any state, so that its work can be done again';

CREATE FUNCTION idempotency.grant_access(grantee regrole, read_only boolean = false) RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp
AS 'MODULE_PATHNAME', 'idempotency_grant_access';
COMMENT ON FUNCTION idempotency.grant_access IS
    'lets a role use the extension, or only read it, in every scope';

-- A procedure with a SET clause could not commit.
CREATE PROCEDURE idempotency.purge(
    batch_size integer = 10000, time_limit interval = NULL, INOUT removed bigint = NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'idempotency_purge';
COMMENT ON PROCEDURE idempotency.purge IS
    'deletes expired keys, committing each batch when called outside a transaction block';

CREATE VIEW idempotency.stats AS
SELECT scope, state, count(*) AS keys, min(since) AS oldest
FROM (SELECT k.scope,
             CASE WHEN k.expires_at <= clock_timestamp() THEN 'expired'
                  WHEN k.state = 'c' THEN 'completed'
                  WHEN k.state = 'f' THEN 'failed'
                  WHEN k.state = 'i' THEN 'issued'
                  ELSE coalesce(w.state, 'unknown')
             END AS state,
             -- A stopped task dates from its stop, whether or not that has been written down.
             coalesce(CASE WHEN w.state IN ('failed', 'expired') THEN w.stops_at END,
                      k.written_at, k.expires_at - interval '168 hours') AS since
      FROM idempotency.keys AS k LEFT JOIN idempotency._work_states AS w USING (scope, key)
      WHERE k.state <> 'p') AS each_key
GROUP BY scope, state;
COMMENT ON VIEW idempotency.stats IS 'how many keys each scope has in each state, and since when';

CREATE FUNCTION idempotency._counters(
    OUT datid oid, OUT claims bigint, OUT replays bigint, OUT mismatches bigint, OUT waits bigint,
    OUT takeovers bigint, OUT purged bigint)
RETURNS SETOF record
LANGUAGE c VOLATILE ROWS 10 AS 'MODULE_PATHNAME', 'idempotency_counters';
COMMENT ON FUNCTION idempotency._counters IS 'private: the rows of the view "counters"';

CREATE VIEW idempotency.counters AS
SELECT d.datname, c.claims, c.replays, c.mismatches, c.waits, c.takeovers, c.purged
FROM idempotency._counters() AS c JOIN pg_catalog.pg_database AS d ON d.oid = c.datid;
COMMENT ON VIEW idempotency.counters IS
    'activity in each database since the server started; needs shared_preload_libraries';

