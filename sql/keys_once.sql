-- once and once_batch.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

SELECT once('once', 'a');
SELECT once('once', 'a');
SELECT * FROM claim('once', 'a');
SELECT once('once', 'b') FROM generate_series(1, 3);

-- As a scalar subquery it runs once for the whole statement.
CREATE TEMP TABLE stock AS SELECT id, 0 AS n FROM generate_series(1, 3) id;
UPDATE stock SET n = n + 1 WHERE (SELECT once('once', 'restock'));
UPDATE stock SET n = n + 1 WHERE (SELECT once('once', 'restock'));
SELECT sum(n) FROM stock;

-- Other filters run first, so the rows that they drop use up no key.
SELECT id FROM stock WHERE once('once', 'row ' || id) AND md5(id::text) = md5('2');
SELECT key FROM keys WHERE scope = 'once' AND key LIKE 'row %';

-- A failed key is not new.
BEGIN;
SELECT claimed FROM claim('once', 'failed');
SELECT fail('once', 'failed');
COMMIT;
SELECT once('once', 'failed');

-- A batch returns its new keys, each once, in input order.
SELECT array_agg(key) FROM once_batch('once', '{z,a,m,z,failed,c,m,Z}') key;
SELECT array_agg(key) FROM once_batch('once', '{z,a,m,c}') key;
SELECT once('once', 'm');
SELECT count(*) FROM once_batch('once', '{}');
SELECT once_batch('once', '{{q,p},{p,o}}');
SELECT once_batch('once', '[5:6]={t,s}');

-- A bad key fails the whole batch.
SELECT * FROM once_batch('once', '{good,""}'); :code
SELECT * FROM once_batch('once', '{good,NULL}'); :code
SELECT once('once', 'good');

-- A batch is recorded in full, however few of its rows are read.
SELECT once_batch('once', '{l1,l2,l3}') LIMIT 1;
SELECT state FROM lookup_batch('once', '{l1,l2,l3}');

-- A batch has no request, so it matches any.
SELECT once('once', 'with request', '1');
SELECT count(*) FROM once_batch('once', '{with request}');

-- More keys than the lock table has room for.
SELECT count(*) FROM once_batch('once/many', ARRAY(SELECT (i % 15000)::text FROM generate_series(1, 20000) i));
SELECT count(*) FROM once_batch('once/many', ARRAY(SELECT i::text FROM generate_series(10000, 19999) i));
DELETE FROM keys WHERE scope = 'once/many';
