-- A read-only transaction replays, and refuses whatever would write.
\set VERBOSITY sqlstate
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
SET search_path = public, idempotency;

SELECT once('read only', 'done', '1');
SELECT once('read only', 'expired', ttl => '1 millisecond'), pg_sleep(0.01);
SELECT executed FROM execute('read only', 'executed', 'SELECT 1 AS n');
SELECT issue_token('read only') AS token \gset

SET default_transaction_read_only = on;
SELECT * FROM claim('read only', 'done', '1');
SELECT * FROM claim('read only', 'done', '2');
SELECT once('read only', 'done');
SELECT count(*) FROM once_batch('read only', '{done}');
SELECT * FROM execute('read only', 'executed', 'SELECT 1 AS n');
SELECT state FROM lookup('read only', 'new');

SELECT claimed FROM claim('read only', 'new');
SELECT claimed FROM claim('read only', 'expired');
SELECT once('read only', 'new');
SELECT * FROM once_batch('read only', '{done,new}');
SELECT executed FROM execute('read only', 'new', 'SELECT 1');
SELECT issue_token('read only');
SELECT claimed FROM redeem('read only', :'token');
SELECT forget('read only', 'done');
RESET default_transaction_read_only;

-- A transaction can turn read-only between a claim and its end.
BEGIN;
SELECT claimed FROM claim('read only', 'new');
SET TRANSACTION READ ONLY;
SELECT complete('read only', 'new');
ROLLBACK;
SELECT state FROM lookup('read only', 'new');
