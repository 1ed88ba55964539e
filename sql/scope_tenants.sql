-- grant_scope and revoke_access.  test/t/scope_confined.pl tries every function on another's keys.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/work.sql"`
\pset tuples_only on
CREATE ROLE regress_acme;
CREATE ROLE "regress_Bolt; --";
CREATE ROLE regress_staff;
CREATE ROLE regress_clerk IN ROLE regress_acme, regress_staff;
CREATE ROLE regress_monitor;
CREATE SCHEMA scope_tenants;
GRANT ALL ON SCHEMA scope_tenants TO PUBLIC;

SELECT grant_scope('regress_acme', 'shop/acme'), grant_scope('regress_acme', 'shop/acme'),
       grant_scope('regress_acme', 'news', read_only => true), grant_scope('"regress_Bolt; --"', 'shop/bolt');
SELECT configure('shop', ttl => '5 hours'), configure('shop/acme/x', ttl => '1 hour'), configure('shop/bolt', ttl => '2 hours');
SELECT once('news', 'k'), once('shop', 'k');
SELECT * FROM access ORDER BY scope;
SELECT count(*) FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'r'
   AND has_table_privilege('regress_acme', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER');

SET ROLE "regress_Bolt; --";
SELECT complete('shop/bolt', 'paid', '"card 4242"') FROM claim('shop/bolt', 'paid');
SELECT fence AS bolts FROM lease('shop/bolt', 'open', '1 hour') \gset

-- One tenant can't read another's response, plant a result for it, or finish its lease.
SET ROLE regress_clerk;
SELECT lookup('shop/bolt', 'paid'); :code
SELECT once('shop/bolt', 'next'); :code
SELECT complete('shop/bolt', 'open', '1', :bolts); :code
SELECT scope, left(pg_temp.try(format($$SELECT once(%L, 'k')$$, scope)), 5),
       left(pg_temp.try(format($$SELECT state FROM lookup(%L, 'k')$$, scope)), 9)
FROM unnest('{shop/acme,shop/acme/,shop/acme/x/y,shop/acme2,shop/acm,shop,news,news/today}'::text[]) AS scope;
SELECT forget('news', 'k'); :code
SELECT forget_scope('news'); :code
CALL purge(); :code

-- Its own keys work as anyone's, under the policy of a scope that it can't see.
SELECT once('shop/acme', 'k'), pg_temp.hours((lookup('shop/acme', 'k')).expires_at);
SELECT submit('shop/acme', 'a', lane => 'l'), submit('shop/acme', 'b', lane => 'l'), lease('shop/acme', 'c', '1 hour') \gset
SELECT fail(scope, key, NULL, fence) FROM take('shop/acme', '1 hour');
SELECT submit('shop/acme', 'd', queue => 'shop'); :code
SELECT submit('shop/acme', 'd', queue => 'news'); :code
SELECT scope, state, keys FROM stats ORDER BY 1, 2;
SELECT key, state FROM pending UNION ALL SELECT key, reason FROM failures ORDER BY 1;
SELECT scope FROM policies;
SELECT * FROM access ORDER BY scope;

-- The owner may put another scope's task in its queue.  It is not handed out, and not held up.
RESET ROLE;
SELECT submit('shop/bolt', 'misplaced', priority => 100, queue => 'shop/acme'), submit('shop/acme', 'shared', queue => 'shop') \gset
SET ROLE regress_clerk;
SELECT pg_temp.taken('shop/acme');
SELECT take_key('shop/acme', 'shared', '1 hour'); :code
RESET ROLE;
SELECT pg_temp.taken('shop/acme');

-- A function in a query's filter sees no hidden row.
SET ROLE regress_clerk;
CREATE FUNCTION scope_tenants.peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SELECT count(*) FROM pending WHERE scope_tenants.peek(scope) AND key IN ('c', 'open');

-- Nor does it help to become a role that is not confined, behind a view, a cursor or a plan.
CREATE VIEW scope_tenants.mine AS SELECT scope FROM pending UNION SELECT scope FROM stats;
GRANT SELECT ON scope_tenants.mine TO regress_staff;
BEGIN;
DECLARE late CURSOR FOR SELECT DISTINCT scope FROM pending;
SET ROLE regress_staff;
FETCH ALL late;
SELECT * FROM scope_tenants.mine ORDER BY 1;
COMMIT;
RESET ROLE;
PREPARE scopes AS SELECT DISTINCT scope FROM pending WHERE scope LIKE 'shop%' ORDER BY 1;
EXECUTE scopes;
SET ROLE regress_clerk;
EXECUTE scopes;

-- The owner's own view shows a tenant its rows, and everything to a role that is not confined.
RESET ROLE;
CREATE VIEW scope_tenants.overview AS SELECT DISTINCT scope FROM pending WHERE scope LIKE 'shop%' ORDER BY 1;
GRANT SELECT ON scope_tenants.overview TO PUBLIC;
SET ROLE regress_staff;
TABLE scope_tenants.overview;
SET ROLE regress_clerk;
TABLE scope_tenants.overview;
RESET ROLE;

-- A monitoring role sees every scope's counts, and no key.
GRANT USAGE ON SCHEMA idempotency TO regress_monitor;
GRANT SELECT ON stats TO regress_monitor;
SET ROLE regress_monitor;
SELECT DISTINCT scope FROM stats WHERE scope LIKE 'shop%' ORDER BY 1;
SELECT count(*) FROM pending; :code
SELECT inspect('shop/bolt', 'paid'); :code

-- Only the owner grants, and only to a role that has no way around it.
SET ROLE regress_acme;
SELECT grant_scope('regress_acme', 'shop'); :code
SELECT revoke_access('"regress_Bolt; --"'); :code
RESET ROLE;
SELECT grant_access('regress_staff', read_only => true);
SELECT grant_scope('regress_staff', 'shop'); :code
SELECT grant_scope('regress_clerk', 'shop'); :code
SELECT grant_scope(current_user::text::regrole, 'shop') IS NULL; :code
SELECT revoke_access('regress_staff'), revoke_access('regress_staff');
GRANT UPDATE (result) ON keys TO regress_staff;
SELECT grant_scope('regress_staff', 'shop'); :code
REVOKE ALL ON keys FROM regress_staff;
SELECT grant_scope('regress_staff', ''); :code
SELECT grant_scope(0::regrole, 'shop'); :code

-- The last call for a scope says whether it is read-only.  A grant follows its role's new name.
SELECT grant_scope('regress_acme', 'news'), grant_scope('regress_acme', 'shop/acme', true);
ALTER ROLE regress_acme RENAME TO regress_renamed;
SET ROLE regress_renamed;
SELECT once('news', 'second');
SELECT once('shop/acme', 'second'); :code
RESET ROLE;

-- The right to read every scope takes none of its own away, and gives it no others to write.
BEGIN;
SELECT grant_access('regress_renamed', read_only => true);
SET ROLE regress_renamed;
SELECT once('news', 'third'), (lookup('shop/bolt', 'paid')).state, left(pg_temp.try($$SELECT once('shop/bolt', 'k')$$), 5);
ROLLBACK;

-- Without its rows, as after a restore of the schema alone, the role sees nothing.
BEGIN;
DELETE FROM _grants;
SET ROLE regress_renamed;
SELECT count(*), pg_temp.try($$SELECT lookup('news', 'k')$$) FROM stats;
ROLLBACK;

-- DROP OWNED leaves the rows behind.  A role with that OID, this one or a later one, gets nothing of them.
DROP OWNED BY regress_renamed;
SELECT grantee, scope FROM access;
SELECT grant_scope('regress_monitor', 'other');
GRANT regress_monitor TO regress_renamed;
SET ROLE regress_renamed;
SELECT lookup('news', 'k'); :code
RESET ROLE;
SELECT grant_scope('regress_renamed', 'fresh');
SELECT grantee, scope FROM access ORDER BY 2;

-- revoke_access leaves nothing, also of what a deputy granted.
GRANT USAGE ON SCHEMA idempotency TO regress_staff WITH GRANT OPTION;
GRANT ALL ON ALL TABLES IN SCHEMA idempotency TO regress_staff WITH GRANT OPTION;
SET ROLE regress_staff;
SELECT grant_access('"regress_Bolt; --"');
RESET ROLE;
SELECT revoke_access('"regress_Bolt; --"');
SELECT count(*) FROM pg_shdepend WHERE refobjid = '"regress_Bolt; --"'::regrole;
SELECT count(*) FROM _grants WHERE grantee = '"regress_Bolt; --"'::regrole;

SET client_min_messages = warning;
DROP SCHEMA scope_tenants CASCADE;
SELECT revoke_access('regress_renamed'), revoke_access('regress_monitor');
DROP OWNED BY regress_renamed, regress_staff, regress_clerk, regress_monitor;
DROP ROLE regress_renamed, "regress_Bolt; --", regress_staff, regress_clerk, regress_monitor;
SELECT count(*) FILTER (WHERE configure(scope)), forget_scope('shop') > 0, forget_scope('news') FROM policies;
