-- Calls run with the caller's rights, and nothing is usable before grant_access.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`

CREATE ROLE regress_keys_nobody;
CREATE ROLE regress_keys_reader;
CREATE ROLE regress_keys_writer;
SELECT grant_access('regress_keys_reader', read_only => true), grant_access('regress_keys_writer');
SELECT once('privileges', 'done');

SET ROLE regress_keys_nobody;
SELECT idempotency.once('privileges', 'done'); :code
RESET ROLE;

-- The right to use the schema is not enough.
GRANT USAGE ON SCHEMA idempotency TO regress_keys_nobody;
SET ROLE regress_keys_nobody;
SELECT * FROM claim('privileges', 'done'); :code
SELECT * FROM lookup('privileges', 'done'); :code
SELECT * FROM lookup_batch('privileges', '{done}'); :code
SELECT once('privileges', 'new'); :code
SELECT issue_token('privileges'); :code
SELECT forget('privileges', 'done'); :code

SET ROLE regress_keys_reader;
SELECT state FROM lookup('privileges', 'done');
SELECT claimed FROM claim('privileges', 'new'); :code
SELECT once('privileges', 'new'); :code
SELECT * FROM once_batch('privileges', '{new}'); :code
SELECT executed FROM execute('privileges', 'new', 'SELECT'); :code
SELECT issue_token('privileges'); :code
SELECT forget('privileges', 'done'); :code

SET ROLE regress_keys_writer;
SELECT once('privileges', 'new'), forget('privileges', 'new');

-- execute can do nothing that its caller cannot, even with a plan that another role made.
RESET ROLE;
CREATE SCHEMA regress_keys_private;
CREATE TABLE regress_keys_private.notes AS
    SELECT * FROM (VALUES ('regress_keys_writer', 'mine'), ('someone', 'theirs')) v (owner, note);
GRANT SELECT ON regress_keys_private.notes TO regress_keys_writer;
\set read 'SELECT note FROM regress_keys_private.notes'
SELECT result FROM execute('privileges', 'as owner', :'read');
SET ROLE regress_keys_writer;
SELECT result FROM execute('privileges', 'no schema', :'read'); :code
RESET ROLE;
GRANT USAGE ON SCHEMA regress_keys_private TO regress_keys_writer;
ALTER TABLE regress_keys_private.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON regress_keys_private.notes USING (owner = current_user);
SET ROLE regress_keys_writer;
SELECT result FROM execute('privileges', 'policy', :'read');
SELECT result FROM execute('privileges', 'no delete', 'DELETE FROM regress_keys_private.notes'); :code
RESET ROLE;
REVOKE SELECT ON regress_keys_private.notes FROM regress_keys_writer;
SET ROLE regress_keys_writer;
SELECT result FROM execute('privileges', 'revoked', :'read'); :code

-- A revoke takes effect at once, also between a claim and its end.
BEGIN;
SELECT claimed FROM claim('privileges', 'new');
RESET ROLE;
REVOKE ALL ON keys FROM regress_keys_writer;
SET ROLE regress_keys_writer;
SELECT complete('privileges', 'new'); :code
ROLLBACK;
RESET ROLE;

-- Row security and triggers on the key table are refused, not skipped.
BEGIN;
ALTER TABLE keys ENABLE ROW LEVEL SECURITY;
SET ROLE regress_keys_writer;
SAVEPOINT s;
SELECT once('privileges', 'new'); :code
ROLLBACK TO s;
SELECT state FROM lookup('privileges', 'done'); :code
ROLLBACK;
BEGIN;
CREATE TRIGGER audit BEFORE UPDATE ON keys FOR EACH ROW
    EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT once('privileges', 'new'); :code
ROLLBACK;
SELECT once('privileges', 'new');

SET client_min_messages = warning;
DROP SCHEMA regress_keys_private CASCADE;
DROP OWNED BY regress_keys_nobody, regress_keys_reader, regress_keys_writer;
DROP ROLE regress_keys_nobody, regress_keys_reader, regress_keys_writer;
