-- Work never commits without its key, whatever is done about the trigger that sees to it.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE TABLE effects (n integer PRIMARY KEY, total integer);

-- Immediate constraints, before a claim or during it, don't refuse one that is then finished.
BEGIN;
SET CONSTRAINTS ALL IMMEDIATE;
SELECT claimed FROM claim('commit', 'before');
SET CONSTRAINTS ALL IMMEDIATE;
SET CONSTRAINTS ALL DEFERRED;
SELECT complete('commit', 'before', '1');
SET CONSTRAINTS ALL IMMEDIATE;
SELECT once('commit', 'once'), forget('commit', 'nothing'), advance('commit', 'stream', 1), claimed
FROM lease('commit', 'lease', '1 hour');
COMMIT;
SELECT inspect('commit', 'before') - 'expires_at' - 'finished_at';

-- Nor do they let an unfinished one through.
BEGIN;
SET CONSTRAINTS ALL IMMEDIATE;
SELECT claimed FROM claim('commit', 'k');
INSERT INTO effects VALUES (1);
COMMIT; :code
BEGIN;
SELECT claimed FROM claim('commit', 'k');
INSERT INTO effects VALUES (2);
SET CONSTRAINTS ALL IMMEDIATE;
SAVEPOINT s;
SET CONSTRAINTS ALL IMMEDIATE;
SELECT complete('commit', 'k');
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
COMMIT; :code

-- Nor does anything else that a session may do to itself.
BEGIN;
SET LOCAL session_replication_role = replica;
SELECT claimed FROM claim('commit', 'k');
INSERT INTO effects VALUES (3);
COMMIT; :code
BEGIN;
SELECT claimed FROM claim('commit', 'k');
INSERT INTO effects VALUES (4);
RESET ALL;
SET TRANSACTION READ ONLY;
COMMIT; :code
BEGIN;
SELECT claimed FROM claim('commit', 'k');
INSERT INTO effects VALUES (5);
PREPARE TRANSACTION 'unfinished'; :code

-- Nor does plain SQL that reaches the claim's row.
BEGIN;
SELECT claimed FROM claim('commit', 'k');
DELETE FROM keys WHERE (scope, key) = ('commit', 'k');
COMMIT; :code
BEGIN;
SELECT claimed FROM claim('commit', 'k');
UPDATE keys SET expires_at = expires_at + '1 day' WHERE scope = 'commit';
COMMIT; :code

-- A claim that takes over an expired key is checked too.
SELECT once('commit', 'expired', ttl => '1us');
BEGIN;
SELECT claimed FROM claim('commit', 'expired');
INSERT INTO effects VALUES (6);
COMMIT; :code
SELECT count(*) FROM effects;

-- The role that commits needs no access, if a SECURITY DEFINER function made the calls.
CREATE ROLE regress_plain_guest;
CREATE FUNCTION pay(key text, finishes boolean) RETURNS boolean SECURITY DEFINER LANGUAGE sql
    AS $$ SELECT claimed AND (NOT finishes OR complete('commit', key, 'true')::boolean) FROM claim('commit', key) $$
    SET search_path = idempotency;
SET ROLE regress_plain_guest;
SELECT pay('guest', true);
SELECT pay('unfinished guest', false); :code
RESET ROLE;
DROP ROLE regress_plain_guest;

-- The owner can disable the trigger.  A key that is left unfinished then never runs again.
ALTER TABLE keys DISABLE TRIGGER claim_is_finished;
SELECT claimed FROM claim('commit', 'leaked', ttl => '1us');
ALTER TABLE keys ENABLE ALWAYS TRIGGER claim_is_finished;
CALL purge() \gset
SELECT state FROM lookup('commit', 'leaked');
SELECT claimed FROM claim('commit', 'leaked'); :code
SELECT complete('commit', 'leaked'); :code
SELECT forget('commit', 'leaked');

-- A trigger that skips a write to the key table is an error, and never a grant.
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER skip BEFORE INSERT ON keys FOR EACH ROW EXECUTE FUNCTION skip();
SELECT once('commit', 'skipped'); :code
DROP TRIGGER skip ON keys;
CREATE TRIGGER skip BEFORE UPDATE ON keys FOR EACH ROW EXECUTE FUNCTION skip();
SELECT once('commit', 'skipped'); :code
SELECT claimed FROM claim('commit', 'skipped'); :code
SELECT advance('commit', 'stream', 2); :code
DROP TRIGGER skip ON keys;

-- Row security can't hide a key or a policy.
GRANT ALL ON effects TO plain_owner;
BEGIN;
ALTER TABLE _policies ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET LOCAL ROLE plain_owner;
SELECT claimed FROM claim('commit', 'hidden'); :code
ROLLBACK;

-- add needs a key that is still held or was finished, in this very transaction.
BEGIN;
SELECT claimed FROM claim('commit', 'released');
SELECT release('commit', 'released');
SELECT add('effects', '{"n": 1}', '{"total": 1}'); :code
ROLLBACK;
SELECT once('commit', 'earlier');
SELECT add('effects', '{"n": 1}', '{"total": 1}'); :code

-- A short wait leaves lock_timeout as it was.
BEGIN;
SET LOCAL lock_timeout = '7s';
SELECT once('commit', 'waited', wait => '1s'), current_setting('lock_timeout');
COMMIT;

-- Keys are compared as bytes, whatever the collation of the column that they come from.
CREATE TABLE names (name text COLLATE "POSIX");
INSERT INTO names VALUES ('a');
SELECT once(name, name), once(name, name), (lookup(name, name)).state, make_key(name), forget(name, name),
       (SELECT count(*) FROM take_key(name, name, '1 hour')), (SELECT count(*) FROM once_batch(name, ARRAY[name]))
FROM names;

SELECT forget_scope('commit'), forget_scope('a');
DROP TABLE effects, names;
DROP FUNCTION pay, skip;
