-- A read-only transaction replays, and refuses whatever would write.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT once('read only', 'done', '1');
SELECT once('read only', 'expired', ttl => '1 millisecond'), pg_sleep(0.01);
SELECT executed FROM execute('read only', 'executed', 'SELECT 1 AS n');
SELECT issue_token('read only') AS token \gset

SET default_transaction_read_only = on;
SELECT * FROM claim('read only', 'done', '1');
SELECT pg_temp.try($$SELECT * FROM claim('read only', 'done', '2')$$);
SELECT once('read only', 'done');
SELECT count(*) FROM once_batch('read only', '{done}');
SELECT * FROM execute('read only', 'executed', 'SELECT 1 AS n');
SELECT state FROM lookup('read only', 'new');

SELECT claimed FROM claim('read only', 'new'); :code
SELECT claimed FROM claim('read only', 'expired'); :code
SELECT once('read only', 'new'); :code
SELECT * FROM once_batch('read only', '{done,new}'); :code
SELECT executed FROM execute('read only', 'new', 'SELECT 1'); :code
SELECT pg_temp.try($$SELECT issue_token('read only')$$);
SELECT pg_temp.try(format($$SELECT claimed FROM redeem('read only', %L)$$, :'token'));
SELECT forget('read only', 'done'); :code
RESET default_transaction_read_only;

-- A transaction can turn read-only between a claim and its end.
BEGIN;
SELECT claimed FROM claim('read only', 'new');
SET TRANSACTION READ ONLY;
SELECT complete('read only', 'new'); :code
ROLLBACK;
SELECT state FROM lookup('read only', 'new');
