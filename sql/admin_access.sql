-- grant_access, and what a role can do before and after it.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
RESET search_path;
CREATE ROLE regress_writer;
CREATE ROLE regress_reader;
CREATE ROLE "regress_Deputy; --";
CREATE ROLE regress_member;
SELECT idempotency.once('access', 'done');

-- Nothing is usable at first, and the schema alone opens nothing.
SET ROLE regress_writer;
SELECT idempotency.once('access', 'k'); :code
SELECT idempotency.grant_access('regress_writer'); :code
RESET ROLE;
GRANT USAGE ON SCHEMA idempotency TO regress_writer;
SET ROLE regress_writer;
SELECT idempotency.once('access', 'done'); :code
SELECT state FROM idempotency.lookup('access', 'done'); :code
SELECT count(*) FROM idempotency.stats; :code
CALL idempotency.purge(); :code
SELECT idempotency.grant_access('regress_writer'); :code
RESET ROLE;

SELECT idempotency.grant_access(NULL); :code
SELECT idempotency.grant_access(0::regrole); :code
BEGIN READ ONLY;
SELECT idempotency.grant_access('regress_writer'); :code
ROLLBACK;

SELECT idempotency.grant_access('regress_writer', NULL);
SELECT idempotency.grant_access('regress_writer');
SELECT idempotency.grant_access('regress_reader', read_only => true);
SELECT grantee, table_name, string_agg(privilege_type, ' ' ORDER BY privilege_type)
FROM information_schema.table_privileges
WHERE table_schema = 'idempotency' AND grantee LIKE 'regress%'
  AND table_name IN ('keys', '_work', '_lane_checks', 'stats')
GROUP BY 1, 2 ORDER BY 1, 2;
SELECT bool_and(has_table_privilege('regress_reader', oid, 'SELECT')),
       bool_or(has_table_privilege('regress_reader', oid, 'INSERT, UPDATE, DELETE, TRUNCATE'))
FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace AND relkind IN ('r', 'v');

SET ROLE regress_writer;
SELECT idempotency.once('access', 'k'), idempotency.once('access', 'done');
SELECT submitted FROM idempotency.submit('access', 'task', lane => 'lane');
SELECT key FROM idempotency.take('access', '1 hour');
SELECT idempotency.forget('access', 'k');
CALL idempotency.purge() \gset
SELECT idempotency.grant_access('regress_member'); :code

SET ROLE regress_reader;
SELECT state FROM idempotency.lookup('access', 'done');
SELECT key, state FROM idempotency.pending WHERE scope = 'access';
SELECT state, keys FROM idempotency.stats WHERE scope = 'access' ORDER BY 1;
SELECT idempotency.once('access', 'k'); :code
SELECT idempotency.issue_token('access'); :code
SELECT idempotency.lease('access', 'k', '1 hour'); :code
SELECT idempotency.submit('access', 'k'); :code
SELECT idempotency.take('access', '1 hour'); :code
SELECT idempotency.cancel('access', 'task'); :code
SELECT idempotency.forget('access', 'done'); :code
CALL idempotency.purge(); :code
DELETE FROM idempotency.keys; :code
RESET ROLE;

-- A role that can grant nearly everything grants nothing.
GRANT USAGE ON SCHEMA idempotency TO "regress_Deputy; --" WITH GRANT OPTION;
GRANT ALL ON ALL TABLES IN SCHEMA idempotency TO "regress_Deputy; --" WITH GRANT OPTION;
REVOKE GRANT OPTION FOR DELETE ON idempotency.keys FROM "regress_Deputy; --";
SET ROLE "regress_Deputy; --";
SELECT idempotency.grant_access('regress_member'); :code
SELECT has_schema_privilege('regress_member', 'idempotency', 'USAGE');
SELECT idempotency.grant_access('regress_member', read_only => true);
SELECT has_schema_privilege('regress_member', 'idempotency', 'USAGE');
RESET ROLE;
SELECT idempotency.grant_access('"regress_Deputy; --"');

-- Membership and revoking take effect on a connection that has already been checked.
GRANT regress_writer TO regress_member;
SET ROLE regress_member;
SELECT idempotency.once('access', 'member');
RESET ROLE;
REVOKE regress_writer FROM regress_member;
SET ROLE regress_member;
SELECT idempotency.once('access', 'member'); :code
SET ROLE regress_writer;
SELECT idempotency.once('access', 'member');
RESET ROLE;
REVOKE INSERT ON idempotency.keys FROM regress_writer;
SET ROLE regress_writer;
SELECT idempotency.once('access', 'revoked'); :code
RESET ROLE;

SELECT idempotency.forget('access', 'task');
REVOKE ALL ON SCHEMA idempotency FROM "regress_Deputy; --" CASCADE;
REVOKE ALL ON ALL TABLES IN SCHEMA idempotency FROM "regress_Deputy; --" CASCADE;
DROP OWNED BY regress_writer, regress_reader;
DROP ROLE regress_writer, regress_reader, "regress_Deputy; --", regress_member;
