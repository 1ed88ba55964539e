-- What a role may do through a view does not depend on what the session did before.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA admin_view_access;
SET search_path = admin_view_access, idempotency;

CREATE ROLE regress_viewer;
GRANT USAGE ON SCHEMA admin_view_access, idempotency TO regress_viewer;

-- A task that has met its deadline makes the views ask whether its row is changing.
SELECT submitted FROM submit('view access', 'stopped', run_at => now() + '1 ms', deadline => '50 ms');
SELECT submitted FROM submit('view access', 'waiting');
SELECT pg_sleep(0.1);
GRANT SELECT ON pending, failures, stats TO regress_viewer;
SET ROLE regress_viewer;
SELECT key, state FROM pending WHERE scope = 'view access';
SELECT key, result FROM failures WHERE scope = 'view access';
SELECT state, keys FROM stats WHERE scope = 'view access' ORDER BY 1;
SELECT _is_changing('keys'::regclass, '(0,1)'); :code
RESET ROLE;

CREATE VIEW standing AS SELECT state FROM lookup('view access', 'waiting');
GRANT SELECT ON standing TO regress_viewer;
SELECT grant_access('regress_viewer', read_only => true);
SET ROLE regress_viewer;
TABLE standing;
RESET ROLE;

-- Without the schema it is refused: at once, after the owner's call, and in a new session.
REVOKE USAGE ON SCHEMA idempotency FROM regress_viewer;
SET ROLE regress_viewer;
TABLE standing; :code
RESET ROLE;
TABLE standing;
SET ROLE regress_viewer;
TABLE standing; :code
\connect
SET ROLE regress_viewer;
TABLE admin_view_access.standing; :code
RESET ROLE;
SELECT idempotency.forget('view access', key) FROM unnest('{stopped,waiting}'::text[]) AS key;

SET client_min_messages = warning;
DROP SCHEMA admin_view_access CASCADE;
DROP OWNED BY regress_viewer;
DROP ROLE regress_viewer;
