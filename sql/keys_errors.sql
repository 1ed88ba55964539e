-- Errors name the scope and key, and say what to do.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT once('errors', 'done', '1');
SET idempotency.max_result_size = 10;
\pset fieldsep '\n    '
SELECT pg_temp.described(state, message, detail), hint FROM (VALUES
    ($$once('errors', 'done', '2')$$),
    ($$execute('errors', 'done', 'SELECT')$$),
    ($$claim('errors', '%s'), claim('errors', '%s')$$),
    ($$complete('errors', 'k')$$),
    ($$redeem('errors', 'k')$$),
    ($$redeem('errors', NULL)$$),
    ($$execute('errors', 'k', 'SELECT 1')$$),
    ($$set_config('transaction_read_only', 'on', true), once('errors', 'k')$$)) calls (call),
    pg_temp.caught('SELECT ' || call);
SELECT claimed FROM claim('errors', 'k'); :code

-- A refused claim keeps no memory.
BEGIN READ ONLY;
SELECT count(*) FROM generate_series(1, 2000) i,
    pg_temp.caught(format('SELECT claim(%L, %L)', i, repeat('k', 1000)))
WHERE state = '25006';
COMMIT;
SELECT total_bytes < 100000 FROM pg_backend_memory_contexts WHERE name = 'idempotency claims';
