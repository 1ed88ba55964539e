-- issue_token and redeem.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT issue_token('tokens') AS token \gset
SELECT state, round(extract(epoch FROM expires_at - now()) / 60) FROM lookup('tokens', :'token');

-- Tokens differ, are safe in a URL, and have room for 128 bits.
SELECT count(DISTINCT token), bool_and(token ~ '^[A-Za-z0-9_-]{22,}$')
FROM (SELECT issue_token('tokens/many') FROM generate_series(1, 500)) tokens (token);

-- Only redeem takes it, and only in its scope.
SELECT pg_temp.try(format($$SELECT claimed FROM claim('tokens', %L)$$, :'token'));
SELECT pg_temp.try(format($$SELECT once('tokens', %L)$$, :'token'));
SELECT pg_temp.try(format($$SELECT * FROM once_batch('tokens', ARRAY[%L])$$, :'token'));
SELECT pg_temp.try(format($$SELECT executed FROM execute('tokens', %L, 'SELECT')$$, :'token'));
SELECT pg_temp.try(format($$SELECT complete('tokens', %L)$$, :'token'));
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('tokens/other', %L)$$, :'token'));
SELECT claimed FROM redeem('tokens', 'made up'); :code

-- A key that was never a token is not one.
SELECT once('tokens', 'plain');
SELECT claimed FROM redeem('tokens', 'plain'); :code

-- It stays usable after an unfinished commit, a rollback and a release.
\set VERBOSITY sqlstate
SELECT claimed FROM redeem('tokens', :'token', '"a"');
\set VERBOSITY default
SELECT pg_temp.described(:'LAST_ERROR_SQLSTATE', :'LAST_ERROR_MESSAGE', '');
BEGIN;
SELECT claimed FROM redeem('tokens', :'token', '"b"');
SELECT complete('tokens', :'token');
ROLLBACK;
BEGIN;
SELECT claimed FROM redeem('tokens', :'token', '"c"');
SAVEPOINT s;
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('tokens', %L, '"c"')$$, :'token'));
ROLLBACK TO s;
SELECT release('tokens', :'token');
COMMIT;
SELECT state, round(extract(epoch FROM expires_at - now()) / 60) FROM lookup('tokens', :'token');

-- A second submit replays, for the ttl and not for the token's hour.
BEGIN;
SELECT * FROM redeem('tokens', :'token', '"d"', ttl => '5 hours');
SELECT complete('tokens', :'token', '{"order": 1}');
COMMIT;
SELECT * FROM redeem('tokens', :'token', '"d"');
SELECT pg_temp.try(format($$SELECT * FROM redeem('tokens', %L, '"e"')$$, :'token'));
SELECT * FROM claim('tokens', :'token');
SELECT state, round(extract(epoch FROM expires_at - now()) / 60) FROM lookup('tokens', :'token');

-- A token expires, used or not.
SELECT issue_token('tokens', '1 millisecond') AS unused, issue_token('tokens') AS used \gset
BEGIN;
SELECT claimed FROM redeem('tokens', :'used', ttl => '1 millisecond');
SELECT complete('tokens', :'used');
COMMIT;
SELECT pg_sleep(0.01);
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('tokens', %L)$$, :'unused'));
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('tokens', %L)$$, :'used'));

-- A token that was rolled back was never issued.
BEGIN;
SELECT issue_token('tokens') AS undone \gset
ROLLBACK;
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('tokens', %L)$$, :'undone'));

-- Many at once, which takes placeholders in place of locks: a release still leaves them usable.
BEGIN;
CREATE TEMP TABLE issued AS SELECT key, expires_at FROM keys WHERE scope = 'tokens/many';
SELECT count(*) FROM issued, redeem('tokens/many', key, '1') WHERE claimed;
SELECT count(release('tokens/many', key)) FROM issued;
COMMIT;
SELECT state, l.expires_at = i.expires_at, count(*) FROM issued i, lookup('tokens/many', key) l GROUP BY 1, 2;
BEGIN;
SELECT count(*) FROM issued, redeem('tokens/many', key, '2') WHERE claimed;
SELECT count(fail('tokens/many', key, '0')) FROM issued;
COMMIT;
SELECT claimed, failed, count(*) FROM issued, redeem('tokens/many', key, '2') GROUP BY 1, 2;
