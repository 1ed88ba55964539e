-- increment and add: once for each key, on rows that may not exist yet.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_increment;
SET search_path = state_increment, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE TABLE daily (item_id int, day date, total int, views bigint DEFAULT 100, PRIMARY KEY (item_id, day));

-- A repeat returns the first call's state, however far the row has moved on.
SELECT * FROM increment('inc', 'e1', 'daily', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 5}');
SELECT * FROM increment('inc', 'e2', 'daily', '{"item_id": "1", "day": "July 1, 2026"}', '{"total": "7", "views": 1}');
SELECT * FROM increment('inc', 'e1', 'daily', '{"day": "2026-07-01", "item_id": 1.0}', '{"total": 5.0}');
TABLE daily;

-- A new row starts from the default, and a stored NULL counts as zero.
SELECT * FROM increment('inc', 'e3', 'daily', '{"item_id": 2, "day": "2026-07-01"}', '{"views": 1}');
SELECT * FROM increment('inc', 'e4', 'daily', '{"item_id": 2, "day": "2026-07-01"}', '{"total": -3}');

-- Target, match and deltas are the request, and other functions' keys are not ours.
CREATE TABLE other (LIKE daily INCLUDING ALL);
SELECT pg_temp.try($$SELECT increment('inc', 'e1', 'other', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 5}')$$);
SELECT pg_temp.try($$SELECT increment('inc', 'e1', 'daily', '{"item_id": 2, "day": "2026-07-01"}', '{"total": 5}')$$);
SELECT pg_temp.try($$SELECT increment('inc', 'e1', 'daily', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 6}')$$);
SELECT once('inc', 'mail');
SELECT increment('inc', 'mail', 'daily', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 5}'); :code

-- The request holds the table's name and not its OID, as a restore needs.
DROP TABLE other;
ALTER TABLE daily RENAME TO old_daily;
CREATE TABLE daily (LIKE old_daily INCLUDING ALL);
SELECT * FROM increment('inc', 'e1', 'daily', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 5}');
SELECT count(*) FROM daily;

-- The digest is stored data, which no setting or version may change.
SET quote_all_identifiers = on;
SELECT * FROM increment('inc', 'e1', 'daily', '{"item_id": 1, "day": "2026-07-01"}', '{"total": 5}');
RESET quote_all_identifiers;
SELECT digest FROM keys WHERE scope = 'inc' AND key = 'e1';

-- A debit works under a check and beside NOT NULL columns, and draws no sequence value.
CREATE TABLE accounts (serial_no int GENERATED ALWAYS AS IDENTITY, id int PRIMARY KEY,
    owner text NOT NULL, balance numeric(12, 2) NOT NULL CHECK (balance >= 0));
INSERT INTO accounts (id, owner, balance) VALUES (1, 'ann', 100), (2, 'bo', 0);
SELECT * FROM increment('inc', 'd1', 'accounts', '{"id": 1}', '{"balance": "-10.50"}');
SELECT last_value FROM accounts_serial_no_seq;

-- A failure uses up no key.
SELECT increment('inc', 'd2', 'accounts', '{"id": 1}', '{"balance": -500}'); :code
SELECT increment('inc', 'd2', 'accounts', '{"id": 9}', '{"balance": 1}', create_missing => false); :code
SELECT * FROM increment('inc', 'd2', 'accounts', '{"id": 1}', '{"balance": 1}', NULL, NULL, NULL);

-- A rollback undoes the key with the sum.
BEGIN;
SELECT * FROM increment('inc', 'd3', 'accounts', '{"id": 1}', '{"balance": 1}');
ROLLBACK;
SELECT * FROM increment('inc', 'd3', 'accounts', '{"id": 1}', '{"balance": 1}');

-- A read-only transaction replays, and does nothing else.
BEGIN READ ONLY;
SELECT * FROM increment('inc', 'd3', 'accounts', '{"id": 1}', '{"balance": 1}');
SELECT increment('inc', 'd4', 'accounts', '{"id": 1}', '{"balance": 1}'); :code
ROLLBACK;

-- add needs a key that this transaction claimed: not none, a replay, or one that was undone.
SELECT add('accounts', '{"id": 1}', '{"balance": 1}'); :code
BEGIN;
SELECT claimed FROM claim('inc', 'transfer');
SELECT add('accounts', '{"id": 1}', '{"balance": -20}'), add('accounts', '{"id": 2}', '{"balance": 20}', NULL);
SELECT complete('inc', 'transfer');
SELECT add('daily', '{"item_id": 1, "day": "2026-07-02"}', '{"total": 1}');
COMMIT;
BEGIN;
SELECT claimed FROM claim('inc', 'transfer');
SELECT add('accounts', '{"id": 1}', '{"balance": -20}'); :code
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT once('inc', 'undone');
ROLLBACK TO s;
SELECT add('accounts', '{"id": 1}', '{"balance": -20}'); :code
ROLLBACK;
SELECT add('accounts', '{"id": 9}', '{"balance": 1}', false) FROM once('inc', 'absent'); :code
SELECT id, balance FROM accounts ORDER BY id;

SET client_min_messages = warning;
DROP SCHEMA state_increment CASCADE;
