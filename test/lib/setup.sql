\set ECHO none
-- The start of every test in sql/.  See "Expected errors" in docs/testing.md.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
SET search_path = public, idempotency;

-- Follows a statement that fails.  psql shows a message and its SQLSTATE together only in its
-- verbose form, which adds a line number of the C source.
\set code '\\echo :SQLSTATE'

-- A query's first value, or the parts of its error.  Whatever it did is rolled back.
CREATE FUNCTION pg_temp.caught(query text,
    OUT answer text, OUT state text, OUT message text, OUT detail text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query INTO answer;
    RAISE SQLSTATE 'UNDO1';
EXCEPTION
    WHEN SQLSTATE 'UNDO1' THEN NULL;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, message = MESSAGE_TEXT,
            detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
END $$;

-- An error on one line, without the times and random keys that differ from run to run.
CREATE FUNCTION pg_temp.described(state text, message text, detail text) RETURNS text
LANGUAGE sql AS $$
    SELECT regexp_replace(
        regexp_replace(state || ' ' || message || coalesce(': ' || nullif(detail, ''), ''),
                       '\d{4}-\d\d-\d\d \d\d:[\d:.]+[-+][\d:]+', 'TIME', 'g'),
        'key "([0-9a-f]{40}|[0-9a-f-]{36})"', 'key "RANDOM"', 'g');
$$;

-- A query's first value, or its error.  Whatever it did is rolled back.
CREATE FUNCTION pg_temp.try(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(pg_temp.described(state, message, detail),
                    CASE answer WHEN '' THEN 'ok' ELSE answer END, 'null')
    FROM pg_temp.caught(query);
$$;
\set ECHO all
