-- rows.c lists these columns in the same order.

-- Fixed-width columns come first, to need no padding.  Those after "result" are
-- left out of a row that has none of them, which keeps its header at 24 bytes.
CREATE TABLE idempotency.keys (
    expires_at timestamptz,     -- when it is forgotten; NULL: never, or unfinished work
    written_at timestamptz,     -- NULL: 168 hours before expires_at, the commonest case
    state      "char" NOT NULL, -- a letter of rows.h, such as 'c' for completed
    origin     "char",          -- the call that made it (rows.h); NULL for claim and once
    digest     uuid,            -- the first 128 bits of the request's SHA-256
    scope      text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    result     jsonb,
    body       bytea,
    run_id     uuid,
    fence      bigint,          -- the fence that finished it
    detail     jsonb,           -- what an increment did
    spent_at   timestamptz,     -- when its outcome goes, if the key is to be remembered longer
    -- The prefixes keep these apart from the columns that users' queries already join with.
    work_started_at timestamptz, -- when a finished lease or task was first used
    work_attempt    bigint,      -- how often it had been granted
    kept_request    jsonb,       -- under the policy keep_request
    kept_steps      jsonb,       -- likewise
    -- The key decides most comparisons alone, so it goes first.
    PRIMARY KEY (key, scope)
) USING heap;
COMMENT ON TABLE idempotency.keys IS 'one row for each remembered key';

-- A row says what becomes of it if nobody touches it again, so that no answer
-- depends on a background process.
CREATE TABLE idempotency._work (
    fence        bigint,
    granted_by   bigint,           -- marks the transaction that called lease, or a retried task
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
    spent_at     timestamptz,      -- when all but the key's name goes, if that is before expires_at
    unknown_at   timestamptz,      -- the end of retry_for
    failure_ttl  interval,         -- NULL: ttl
    spent_ttl    interval,
    settling     boolean,          -- its last grant was to find out what happened
    PRIMARY KEY (key, scope)
) USING heap
  -- Dead entries at the head of a queue slow every take, however long the queue is.
  WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);
COMMENT ON TABLE idempotency._work IS 'private: unfinished leases and tasks, and failed tasks';

-- work/queue.c reads these.  Delayed tasks lie by due time, so that those not yet due cost nothing.
CREATE INDEX _work_by_priority ON idempotency._work
    (queue, stage, priority DESC, (CASE stage WHEN 'l' THEN due_at ELSE first_due END),
     submitted_at, due_at) WHERE stage IN ('r', 'l', 't');
CREATE INDEX _work_by_time ON idempotency._work (queue, stage, due_at) WHERE stage IN ('l', 't');
-- run_id orders two tasks of the same microsecond, which could otherwise change places at any write.
CREATE INDEX _work_by_lane ON idempotency._work
    (queue, lane, holds_lane DESC, submitted_at, run_id) WHERE lane IS NOT NULL AND stage <> 'f';
CREATE INDEX _work_by_stop ON idempotency._work (queue, stops_at)
    WHERE lane IS NOT NULL AND stops_at IS NOT NULL AND stage IN ('r', 'l', 't');

CREATE TABLE idempotency._lane_checks (
    queue text COLLATE "C" NOT NULL,
    lane  text COLLATE "C" NOT NULL,
    id    uuid NOT NULL,
    woken boolean NOT NULL, -- the lane looked awake, so the transaction that wrote this can ignore it
    PRIMARY KEY (queue, lane, id)
) USING heap;
COMMENT ON TABLE idempotency._lane_checks IS 'private: lanes whose first task may still be parked';

SELECT pg_catalog.pg_extension_config_dump('idempotency.keys', '');
SELECT pg_catalog.pg_extension_config_dump('idempotency._work', '');
SELECT pg_catalog.pg_extension_config_dump('idempotency._lane_checks', '');

