-- issue_token and redeem.
\set VERBOSITY sqlstate
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
SET search_path = public, idempotency;

SELECT issue_token('tokens') AS token \gset
SELECT state, round(extract(epoch FROM expires_at - now()) / 60) FROM lookup('tokens', :'token');

-- Tokens differ, are safe in a URL, and have room for 128 bits.
SELECT count(DISTINCT token), bool_and(token ~ '^[A-Za-z0-9_-]{22,}$')
FROM (SELECT issue_token('tokens/many') FROM generate_series(1, 500)) tokens (token);

-- Only redeem takes it, and only in its scope.
SELECT claimed FROM claim('tokens', :'token');
SELECT once('tokens', :'token');
SELECT * FROM once_batch('tokens', ARRAY[:'token']);
SELECT executed FROM execute('tokens', :'token', 'SELECT');
SELECT complete('tokens', :'token');
SELECT claimed FROM redeem('tokens/other', :'token');
SELECT claimed FROM redeem('tokens', 'made up');

-- A key that was never a token is not one.
SELECT once('tokens', 'plain');
SELECT claimed FROM redeem('tokens', 'plain');

-- It stays usable after an unfinished commit, a rollback and a release.
SELECT claimed FROM redeem('tokens', :'token', '"a"');
BEGIN;
SELECT claimed FROM redeem('tokens', :'token', '"b"');
SELECT complete('tokens', :'token');
ROLLBACK;
BEGIN;
SELECT claimed FROM redeem('tokens', :'token', '"c"');
SAVEPOINT s;
SELECT claimed FROM redeem('tokens', :'token', '"c"');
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
SELECT * FROM redeem('tokens', :'token', '"e"');
SELECT * FROM claim('tokens', :'token');
SELECT state, round(extract(epoch FROM expires_at - now()) / 60) FROM lookup('tokens', :'token');

-- A token expires, used or not.
SELECT issue_token('tokens', '1 millisecond') AS unused, issue_token('tokens') AS used \gset
BEGIN;
SELECT claimed FROM redeem('tokens', :'used', ttl => '1 millisecond');
SELECT complete('tokens', :'used');
COMMIT;
SELECT pg_sleep(0.01);
SELECT claimed FROM redeem('tokens', :'unused');
SELECT claimed FROM redeem('tokens', :'used');

-- A token that was rolled back was never issued.
BEGIN;
SELECT issue_token('tokens') AS undone \gset
ROLLBACK;
SELECT claimed FROM redeem('tokens', :'undone');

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
