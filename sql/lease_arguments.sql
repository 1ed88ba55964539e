-- Bad and extreme arguments.  A refused call changes nothing.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`

SELECT fence FROM lease('lease-args', 'a', '1 hour') \gset
CREATE TEMP TABLE before AS SELECT w::text FROM _work AS w WHERE scope = 'lease-args';
SET idempotency.max_result_size = '1kB';

SELECT call, pg_temp.try('SELECT count(*) FROM ' ||
    replace(replace(replace(call, 'S', '''lease-args'''), 'F', :'fence'), 'BIG', 'repeat(''x'', 2000)'))
FROM unnest(ARRAY[
    $$lease(null, 'b', '1h')$$, $$lease(S, null, '1h')$$, $$lease(S, 'b', null)$$,
    $$lease(S, '', '1h')$$, $$lease(S, BIG, '1h')$$, $$lease(S, 'b', '0')$$, $$lease(S, 'b', '-1h')$$,
    $$lease(S, 'b', '1h', wait => '-1s')$$, $$lease(S, 'b', '1h', ttl => '0')$$,
    $$lease(S, 'b', '1h', on_lapse => 'maybe')$$, $$lease(S, 'b', '1h', holder => '')$$,
    $$lease(S, 'b', '1h', holder => BIG)$$, $$lease(S, 'b', '1h', require => '{a,null}')$$,
    $$lease(S, 'b', '1h', null, null, null, null, null, null)$$,
    $$renew(S, 'a', null, '1h')$$, $$renew(S, 'a', F, null)$$, $$renew(S, 'a', F, '0')$$,
    $$checkpoint(S, 'a', F, null)$$, $$checkpoint(S, 'a', F, '')$$, $$checkpoint(S, 'a', F, BIG)$$,
    $$checkpoint(S, 'a', F, 'x', to_jsonb(BIG))$$,
    $$complete(S, 'a', to_jsonb(BIG), F)$$, $$fail(S, 'a', null, F, BIG::bytea)$$,
    $$release(S, 'a', F, '-1s')$$, $$release(S, 'a', F, error => to_jsonb(BIG))$$,
    $$report(S, 'a', F, '1')$$,
    $$await(S, null, '0')$$, $$await(S, 'a', null)$$, $$await(S, 'a', '-1s')$$]) AS call;

BEGIN READ ONLY;
SELECT * FROM pg_temp.with_fence('lease-args', 'a', :fence) \gx
ROLLBACK;
SELECT w::text = (TABLE before) AS unchanged FROM _work AS w WHERE scope = 'lease-args';

-- No span overflows.  A lease always has an end.
SELECT span, (SELECT state || CASE WHEN lease_until > now() + '900 years' THEN ' for ages' ELSE '' END
              FROM lookup('lease-args', l.span) WHERE claimed) AS state
FROM unnest(ARRAY['178000000 years', '999 years', '2147483647 days', '2000000000 hours',
    '1 month -29 days', '-1 month 31 days']) AS l(span),
    lease('lease-args', span, span::interval, ttl => span::interval, wait => span::interval);
SELECT lease_until > now() + '900 years' AS for_ages FROM renew('lease-args', 'a', :fence, '178000000 years');
SELECT release('lease-args', 'a', :fence, '178000000 years');
SELECT claimed FROM lease('lease-args', 'a', '1 hour'); :code
