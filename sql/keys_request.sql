-- Requests compare by value.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

CREATE FUNCTION pg_temp.matches(first jsonb, second jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    key text := gen_random_uuid();
BEGIN
    PERFORM once('request', key, first);
    RETURN NOT once('request', key, second);
EXCEPTION WHEN SQLSTATE 'ID001' THEN
    RETURN false;
END $$;

-- These match.
SELECT a, b, pg_temp.matches(a::jsonb, b::jsonb) FROM (VALUES
    ('{"a": 1, "bb": 2}', '{"bb": 2, "a": 1}'),
    ('{"a": 1, "a": 2}', '{"a": 2}'),
    ('1', '1.0'), ('100', '1e2'), ('0', '-0.000'), ('0.5', '0.50'),
    ('[{"a": [10.10]}]', '[{"a": [10.1]}]'),
    ('"\u0041"', '"A"'),
    (NULL, '1'), ('1', NULL), (NULL, NULL)) pairs (a, b);

-- These do not.
SELECT a, b, pg_temp.matches(a::jsonb, b::jsonb) FROM (VALUES
    ('9007199254740992', '9007199254740993'), ('0.1', '0.10000000000000000000001'),
    ('1', '10'), ('1', '10000'), ('1', '0.0001'), ('1', '-1'), ('1', '"1"'), ('1', '[1]'),
    ('[1, 2]', '[2, 1]'), ('[1, 2]', '[12]'), ('[[1], 2]', '[[1, 2]]'), ('[[], []]', '[[[]]]'),
    ('["a", "b"]', '["ab"]'), ('["a", "b"]', '{"a": "b"}'), ('{"a": "bc"}', '{"ab": "c"}'),
    ('{}', '[]'), ('{}', '{"a": null}'), ('null', '"null"'), ('null', 'false'), ('true', 'false'),
    ('""', 'null'), ('"a"', '"A"'), ('"\u00e9"', '"e\u0301"')) pairs (a, b);

-- The last byte of a long request counts.
SELECT pg_temp.matches(to_jsonb(repeat('x', 1000000) || 'a'), to_jsonb(repeat('x', 1000000) || last))
FROM unnest('{a,b}'::text[]) last;

-- Every call that takes a request checks it, and a mismatch changes nothing.
SELECT once('request', 'all', '1');
SELECT pg_temp.try($$SELECT * FROM claim('request', 'all', '2')$$);
SELECT pg_temp.try($$SELECT once('request', 'all', '2')$$);
SELECT pg_temp.try($$SELECT state FROM lookup('request', 'all', '2')$$);
SELECT state FROM lookup('request', 'all', '1');

-- A replay's request is not remembered.
SELECT once('request', 'none'), once('request', 'none', '1'), once('request', 'none', '2');

-- This transaction's own claim is busy, whatever the request.
BEGIN;
SELECT claimed FROM claim('request', 'held', '1');
SELECT claimed FROM claim('request', 'held', '2'); :code
ROLLBACK;
