-- redact, set_ttl and forget_scope.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
SELECT configure('erase', ttl => '10 hours', keep_request => true);
CREATE TEMP TABLE totals (id text PRIMARY KEY, n integer);

-- Each table that has a live row with the word, whatever tables there are.
CREATE FUNCTION pg_temp.tables_with(word text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(relname, ' ' ORDER BY relname)
    FROM pg_class, query_to_xml(format('SELECT t::text FROM %s AS t', oid::regclass), false, false, '') AS x
    WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'r'
      AND x::text ~ (word || '|' || encode(convert_to(word, 'UTF8'), 'hex'));
$$;
SELECT jsonb_build_object('name', 'PERSONAL', 'bulk', string_agg(md5(n::text), '')) AS large FROM generate_series(1, 500) AS n \gset

SELECT complete('erase', 'claim', :'large', body => 'PERSONAL') IS NULL FROM claim('erase', 'claim', :'large');
SELECT FROM increment('erase', 'increment', 'totals', '{"id": "PERSONAL"}', '{"n": 1}');
SELECT fence FROM lease('erase', 'lease', '1 hour', '"PERSONAL"', holder => 'PERSONAL') \gset
SELECT checkpoint('erase', 'lease', :fence, 'PERSONAL'), fail('erase', 'lease', '"PERSONAL"', :fence);
SELECT FROM submit('erase', 'stopped', :'large', max_attempts => 1, stop_when => '{"PERSONAL": 1}', require => '{PERSONAL}',
                   lane => 'PERSONAL');
SELECT checkpoint(scope, key, fence, 'step', request) IS NULL FROM take('erase', '1 hour');
SELECT FROM submit('erase', 'cancelled', '"PERSONAL"'), cancel('erase', 'cancelled');
SELECT once('erase', 'expired', '"PERSONAL"', ttl => '1 hour');
CALL pg_temp.pass('erase', '2 hours');
SELECT pg_temp.tables_with('PERSONAL');

-- The values go, and the key's life ends when it would have.
SELECT key, redact('erase', key), redact('erase', key), pg_temp.hours((lookup('erase', key)).expires_at)
FROM unnest('{claim,increment,lease,stopped,cancelled,expired,missing}'::text[]) AS key;
SELECT pg_temp.tables_with('PERSONAL');
SELECT key, inspect('erase', key) ->> 'state', ARRAY(SELECT jsonb_object_keys(inspect('erase', key)))
FROM unnest('{claim,lease,stopped}'::text[]) AS key;

-- The customer's retry does not pay again.
SELECT pg_temp.try(call) FROM (VALUES
    (format($$SELECT claim('erase', 'claim', %L)$$, :'large')),
    ($$SELECT claim('erase', 'claim', '"another"')$$),
    ($$SELECT increment('erase', 'increment', 'totals', '{"id": "PERSONAL"}', '{"n": 1}')$$),
    ($$SELECT await('erase', 'lease', '1 hour', gen_random_uuid())$$),
    ($$SELECT retry('erase', 'cancelled')$$)) AS c(call);
CALL pg_temp.pass('erase', '9 hours');
SELECT once('erase', 'claim');

-- An unfinished key still needs its values.
SELECT lease('erase', 'running', '1 hour'), lease('erase', 'lapsed', '1 us'),
       lease('erase', 'unknown', '1 us', on_lapse => 'stop'), submit('erase', 'queued') \gset
SELECT pg_temp.try(format($$SELECT redact('erase', %L)$$, key)), set_ttl('erase', key, '1 day')
FROM unnest('{running,lapsed,unknown,queued}'::text[]) AS key;
SELECT pg_temp.try($$SELECT redact('erase', 'held') FROM claim('erase', 'held')$$);
SELECT pg_temp.try($$SELECT redact('erase', issue_token('erase'))$$);

-- set_ttl moves the end of the ttl, and the spent time follows it.
SELECT once('erase/ttl', 'plain'), configure('erase/ttl', spent_ttl => '100 hours'), once('erase/ttl', 'spendable');
SELECT submit('erase/ttl', 'stopped', deadline => '1 ms', lane => 'l'), submit('erase/ttl', 'next', lane => 'l'), pg_sleep(0.01) \gset
SELECT configure('erase/ttl');
SELECT key, set_ttl('erase/ttl', key, '1000 hours'), set_ttl('erase/ttl', key, '5 hours'),
       pg_temp.hours((lookup('erase/ttl', key)).expires_at)
FROM unnest('{plain,spendable,stopped,missing}'::text[]) AS key;
SELECT pg_temp.taken('erase/ttl');
CALL pg_temp.pass('erase/ttl', '6 hours');
SELECT key, state, pg_temp.hours(expires_at) FROM unnest('{plain,spendable,stopped}'::text[]) AS key, lookup('erase/ttl', key);
SELECT once('erase/ttl', 'forever'), set_ttl('erase/ttl', 'forever', '1000 years'), (lookup('erase/ttl', 'forever')).expires_at;
SELECT set_ttl('erase/ttl', 'forever', NULL); :code
SELECT set_ttl('erase/ttl', 'forever', '-1 hour'); :code

-- forget_scope takes what lies within a scope, in any state, and counts what had not expired.
SELECT count(*) FROM unnest('{gone,gone/,gone/a,gone/a/b,gone2,gone.,gone0,gon,GONE,x/gone}'::text[]) AS s, once(s, 'k');
SELECT lease('gone/a', 'lease', '1 hour'), once('gone', 'expired', ttl => '1 us'),
       submit('gone/a', 'first', queue => 'gone2', lane => 'l'), submit('gone2', 'second', lane => 'l') \gset
SELECT forget_scope('gone'), forget_scope('gone');
SELECT string_agg(scope, ' ' ORDER BY scope) FROM keys WHERE scope ILIKE '%gon%';
SELECT pg_temp.taken('gone2');
SELECT forget_scope(''); :code
SELECT forget_scope(NULL); :code
SELECT forget_scope('gone2/');
BEGIN READ ONLY;
SELECT forget_scope('nothing'); :code
ROLLBACK;

SELECT configure('erase'), forget_scope('erase') > 0, forget_scope('gone2');
