-- Polling with report.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

CREATE FUNCTION pg_temp.poll(result jsonb, retry_in interval = '0') RETURNS text LANGUAGE sql AS $$
    SELECT report(scope, key, fence, result, retry_in) FROM take('report', '1 hour');
$$;

-- The state is reached.  The limits are not matched.
SELECT state FROM submit('report', 'found',
    stop_when => '{"stock": {"found": true}, "max_attempts": 4, "deadline_seconds": 7200}');
SELECT pg_temp.poll('{"stock": {"found": false}}'), pg_temp.poll('null'), pg_temp.poll('[]');
SELECT fence FROM take('report', '1 hour') \gset
SELECT report('report', 'found', :fence, '{"stock": {"found": true, "count": 3}}');
SELECT report('report', 'found', :fence, '{}') AS repeated;
SELECT state, result FROM lookup('report', 'found');

-- Attempts run out.  stop_when goes before the argument.
SELECT state FROM submit('report', 'attempts', max_attempts => 9, stop_when => '{"found": true, "max_attempts": 2}');
SELECT pg_temp.poll('{"try": 1}'), pg_temp.poll('{"try": 2}'), pg_temp.poll('{"try": 3}');
SELECT state, result FROM lookup('report', 'attempts');

-- The deadline comes before the next poll.
SELECT state FROM submit('report', 'deadline', stop_when => '{"found": true, "deadline_seconds": 7200}');
SELECT pg_temp.poll('{"try": 1}', '1 day');
CALL pg_temp.pass('report', '3 hours');
SELECT state, result FROM lookup('report', 'deadline');

-- Without a goal no report completes the task.
SELECT state FROM submit('report', 'limits', stop_when => '{"max_attempts": 2}');
SELECT pg_temp.poll('{}'), pg_temp.poll('{"max_attempts": 2}');

-- A report gives up its fence, and says what happened, even under 'stop'.
SELECT state FROM submit('report', 'careful', stop_when => '{"found": true}', on_lapse => 'stop', require => '{id}');
SELECT fence FROM take('report', '1 hour') \gset
SELECT report('report', 'careful', :fence, '{}', '0');
SELECT report('report', 'careful', :fence, '{"found": true, "id": 1}'); :code
SELECT pg_temp.poll('{"found": true}'); :code
SELECT pg_temp.poll('{"found": true, "id": 1}');

-- A JSON string is a jsonpath predicate.  A report that it can't judge does not meet it.
SELECT state FROM submit('report', 'price', stop_when => '"$.price < 500 && $.shop like_regex \"^a$\""');
SELECT pg_temp.poll('{"price": 500, "shop": "a"}'), pg_temp.poll('{"price": "499", "shop": "a"}'),
    pg_temp.poll('{}'), pg_temp.poll('7'), pg_temp.poll('{"price": 499.5, "shop": "a"}');
SELECT state FROM submit('report', 'strict', stop_when => '"strict exists($.items[1] ? (1 / @ > 0))"');
SELECT pg_temp.poll('{}'), pg_temp.poll('{"items": [1, 0]}'), pg_temp.poll('{"items": [0, 1]}');

-- A time without a zone is in UTC, whatever the worker's own.
SET timezone = 'Asia/Tokyo';
SELECT state FROM submit('report', 'time', stop_when => to_jsonb('$.datetime() > "2030-01-02".datetime()'::text));
SELECT pg_temp.poll('"2030-01-01 23:00:00+00"'), pg_temp.poll('"soon"'), pg_temp.poll('"2030-01-02 01:00:00+00"');
SHOW timezone;

-- One that could never be met is refused.
SELECT path, pg_temp.try(format($$SELECT state FROM submit('report', 'bad', stop_when => %L)$$, to_jsonb(path)))
FROM unnest(ARRAY['$.price', '$.price ? (@ < 500)', '($.a < 1).type()', '$.price < $limit', '$."$" == "\"$"']) AS path;
SELECT path, left(pg_temp.try(format($$SELECT submit('report', 'bad', stop_when => %L)$$, to_jsonb(path))), 98)
FROM unnest(ARRAY['', 'price < 500', '$.price <', '$ like_regex "("']) AS path;
