-- The state functions can do to a table only what their caller can.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_privileges;
SET search_path = state_privileges, idempotency;
SET datestyle = ISO;
SET timezone = UTC;
SET lc_monetary = 'C';

CREATE ROLE regress_state_user;
GRANT USAGE ON SCHEMA state_privileges TO regress_state_user;
SELECT grant_access('regress_state_user');
CREATE TABLE closed (id int PRIMARY KEY, n int);
CREATE TABLE some_columns (id int PRIMARY KEY, code text UNIQUE, n int, secret text DEFAULT 'x');
CREATE TABLE links (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE tenants (id int PRIMARY KEY, owner text DEFAULT current_user, n int, sealed bool DEFAULT false);
INSERT INTO some_columns VALUES (1, 'a', 0), (2, 'b', 0);
INSERT INTO tenants VALUES (1, 'regress_state_user', 0, false), (2, 'other', 0, false), (3, 'regress_state_user', 0, true);
GRANT SELECT (code, n), UPDATE (n) ON some_columns TO regress_state_user;
GRANT SELECT, INSERT, DELETE ON links TO regress_state_user;
GRANT ALL ON tenants TO regress_state_user;
ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON tenants USING (owner = current_user);
CREATE POLICY unsealed ON tenants AS RESTRICTIVE FOR UPDATE USING (NOT sealed);
CREATE SCHEMA state_hidden;
CREATE TABLE state_hidden.t (id int PRIMARY KEY);
GRANT ALL ON state_hidden.t TO regress_state_user;
SELECT 'state_hidden.t'::regclass::oid AS hidden \gset

-- The owner's plans are kept, and must lend the next role nothing.
SELECT applied FROM increment('rights', 'o1', 'closed', '{"id": 1}', '{"n": 1}');
SELECT applied FROM increment('rights', 'o2', 'tenants', '{"id": 2}', '{"n": 1}');
SELECT inserted FROM put(:hidden, '{"id": 1}');
SET ROLE regress_state_user;
SELECT increment('rights', 'k', 'closed', '{"id": 1}', '{"n": 1}'); :code
SELECT put('closed', '{"id": 1, "n": 1}'); :code
SELECT converge('closed', '{"n": 1}', '[]'); :code
SELECT get_or_create('closed', '{"id": 1}'); :code
SELECT verify('closed', '{"id": 1, "n": 1}'); :code
SELECT * FROM rehearse('DELETE FROM closed'); :code
SELECT put(:hidden, '{"id": 1}'); :code

-- Column grants: only the columns that a call names are needed.
SELECT increment('rights', 'k', 'some_columns', '{"id": 1}', '{"n": 1}'); :code
SELECT put('some_columns', '{"code": "a", "secret": "x"}', '{code}'); :code
SELECT put('some_columns', '{"code": "new"}', '{code}'); :code
SELECT get_or_create('some_columns', '{"code": "a"}'); :code
SELECT * FROM increment('rights', 'c1', 'some_columns', '{"code": "a"}', '{"n": 1}');
SELECT * FROM increment_batch('rights', 'some_columns', '[
    {"key": "c2", "match": {"code": "a"}, "deltas": {"n": 1}}, {"key": "c3", "match": {"code": "b"}, "deltas": {"n": 1}}]');
SELECT * FROM put('some_columns', '[{"code": "a", "n": 7}, {"code": "b", "n": 7}]', '{code}');
SELECT * FROM top_growth('some_columns', 'n');

-- rehearse does not compare what its caller may not read.
SELECT * FROM rehearse('UPDATE some_columns SET n = 1');

-- Rows that need no update need no right to it.
SELECT * FROM converge('links', '{"a": 1}', '[{"b": 1}, {"b": 2}]');
SELECT * FROM converge('links', '{"a": 1}', '[{"b": 2}, {"b": 3}]');

-- Row security: row 2 is hidden, and row 3 can be read but not updated.
SELECT * FROM increment('rights', 'r1', 'tenants', '{"id": 1}', '{"n": 1}');
SELECT * FROM put('tenants', '[{"id": 3, "n": 0}, {"id": 4, "n": 0}]');
SELECT increment('rights', 'k', 'tenants', '{"id": 2}', '{"n": 1}'); :code
SELECT increment('rights', 'k', 'tenants', '{"id": 2}', '{"n": 1}', create_missing => false); :code
SELECT increment('rights', 'k', 'tenants', '{"id": 3}', '{"n": 1}'); :code
SELECT put('tenants', '{"id": 2, "n": 9}'); :code
SELECT put('tenants', '{"id": 3, "n": 9}'); :code
SELECT put('tenants', '[{"id": 1, "n": 9}, {"id": 3, "n": 9}]'); :code
SELECT put('tenants', '{"id": 5, "owner": "other"}'); :code
SELECT get_or_create('tenants', '{"id": 2}'); :code
SELECT verify('tenants', '{"id": 2, "n": 9}'); :code
SELECT * FROM converge('tenants', '{"n": 1}', '[]');
RESET ROLE;
SELECT * FROM tenants ORDER BY id;
DROP TABLE state_hidden.t;
DROP SCHEMA state_hidden;

SET client_min_messages = warning;
DROP SCHEMA state_privileges CASCADE;
DROP OWNED BY regress_state_user;
DROP ROLE regress_state_user;
