-- Errors name the scope and key, and say what to do.
\set VERBOSITY sqlstate
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
SET search_path = public, idempotency;

CREATE FUNCTION pg_temp.error(call text, OUT state text, OUT message text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, message = MESSAGE_TEXT, hint = PG_EXCEPTION_HINT;
END $$;
SELECT once('errors', 'done', '1');
SET idempotency.max_result_size = 10;
\pset fieldsep '\n    '
SELECT error.* FROM (VALUES
    ($$once('errors', 'done', '2')$$),
    ($$execute('errors', 'done', 'SELECT')$$),
    ($$claim('errors', '%s'), claim('errors', '%s')$$),
    ($$complete('errors', 'k')$$),
    ($$redeem('errors', 'k')$$),
    ($$redeem('errors', NULL)$$),
    ($$execute('errors', 'k', 'SELECT 1')$$),
    ($$set_config('transaction_read_only', 'on', true), once('errors', 'k')$$)) calls (call),
    pg_temp.error(call) error;
\set VERBOSITY default
SELECT claimed FROM claim('errors', 'k');

-- A refused claim keeps no memory.
BEGIN READ ONLY;
SELECT count(*) FROM generate_series(1, 2000) i, pg_temp.error(format('claim(%L, %L)', i, repeat('k', 1000)))
WHERE state = '25006';
COMMIT;
SELECT total_bytes < 100000 FROM pg_backend_memory_contexts WHERE name = 'idempotency claims';
