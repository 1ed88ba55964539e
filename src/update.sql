-- The update from the previous release.  Changes to tables go here, and must neither rewrite nor
-- scan "keys".  make appends the new tables, and every function and view as CREATE OR REPLACE, so
-- those need no entry.  "Versions" in docs/design.md has the rules.

-- Citus sends a distributed table's shards the source text of an ALTER TABLE, which without EXECUTE
-- would be this whole script.  It also alters the workers' tables before they run the script too.
DO $$
BEGIN
    EXECUTE 'ALTER TABLE idempotency.keys
        ADD IF NOT EXISTS spent_at timestamptz,
        ADD IF NOT EXISTS work_started_at timestamptz, ADD IF NOT EXISTS work_attempt bigint,
        ADD IF NOT EXISTS kept_request jsonb, ADD IF NOT EXISTS kept_steps jsonb';
    EXECUTE 'ALTER TABLE idempotency._work
        ADD IF NOT EXISTS spent_at timestamptz, ADD IF NOT EXISTS unknown_at timestamptz,
        ADD IF NOT EXISTS failure_ttl interval, ADD IF NOT EXISTS spent_ttl interval,
        ADD IF NOT EXISTS settling boolean';
END $$;

