-- Changes to the extension's own tables, and objects that shadow its names.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
RESET search_path;
SELECT idempotency.once('tables', 'done');
SELECT fence FROM idempotency.lease('tables', 'leased', '1 hour') \gset
CREATE FUNCTION do_nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

-- What direct access would skip is refused, by readers and writers alike.
\set ON_ERROR_ROLLBACK on
BEGIN;
ALTER TABLE idempotency.keys ENABLE ROW LEVEL SECURITY;
SELECT idempotency.once('tables', 'done'); :code
SELECT idempotency.lookup('tables', 'done'); :code
SELECT idempotency.forget('tables', 'done'); :code
CALL idempotency.purge(); :code
ROLLBACK;
BEGIN;
CREATE TRIGGER skipped BEFORE INSERT ON idempotency.keys FOR EACH ROW EXECUTE FUNCTION do_nothing();
SELECT idempotency.once('tables', 'new'); :code
ROLLBACK;
BEGIN;
CREATE TRIGGER skipped AFTER UPDATE ON idempotency._work EXECUTE FUNCTION do_nothing();
SELECT idempotency.renew('tables', 'leased', :fence, '1 hour'); :code
ROLLBACK;
BEGIN;
ALTER TABLE idempotency._work ENABLE ROW LEVEL SECURITY;
SELECT idempotency.submit('tables', 'task'); :code
SELECT idempotency.take('tables', '1 hour'); :code
ROLLBACK;
BEGIN;
CREATE RULE skipped AS ON DELETE TO idempotency.keys DO INSTEAD NOTHING;
CALL idempotency.purge(); :code
ROLLBACK;
BEGIN;
ALTER TABLE idempotency.keys ADD CHECK (scope <> 'refused');
SELECT idempotency.once('refused', 'new'); :code
ROLLBACK;
BEGIN;
ALTER TABLE idempotency.keys ADD note text;
SELECT idempotency.once('tables', 'new'); :code
ROLLBACK;
BEGIN;
ALTER TABLE idempotency.keys SET UNLOGGED;
SELECT idempotency.once('tables', 'new'); :code
ROLLBACK;
\unset ON_ERROR_ROLLBACK
SELECT idempotency.once('tables', 'done'), idempotency.once('tables', 'new');

-- Shadows come first on the search path, and raise if they are used.
CREATE SCHEMA shadows;
CREATE TEMP TABLE keys (LIKE idempotency.keys);
CREATE TEMP TABLE _work (LIKE idempotency._work);
CREATE TEMP TABLE pg_extension ();
CREATE TABLE shadows.totals (id text PRIMARY KEY, total bigint);
DO $$
DECLARE
    type text;
    operator text;
BEGIN
    FOREACH type IN ARRAY ARRAY['text', 'timestamptz', 'bigint', 'numeric', 'oid', '"char"'] LOOP
        EXECUTE format('CREATE FUNCTION shadows.trap(%1$s, %1$s) RETURNS boolean LANGUAGE plpgsql '
                       'AS ''BEGIN RAISE division_by_zero; END''', type);
        FOREACH operator IN ARRAY ARRAY['=', '<>', '<', '<=', '>', '>=', '+', '||'] LOOP
            EXECUTE format('CREATE OPERATOR shadows.%s (FUNCTION = shadows.trap, '
                           'LEFTARG = %2$s, RIGHTARG = %2$s)', operator, type);
        END LOOP;
    END LOOP;
END $$;
CREATE ROLE regress_shadowed;
CALL idempotency.purge() \gset
SET search_path = pg_temp, shadows, pg_catalog;
SELECT 'the trap'::text = 'works'; :code
SELECT idempotency.once('tables', 'done'), idempotency.once('tables', 'brief', ttl => '1us');
SELECT * FROM idempotency.execute('tables', 'execute', 'SELECT 1 AS one');
SELECT * FROM idempotency.increment('tables', 'add 1', 'totals', '{"id": "a"}', '{"total": 1}');
SELECT * FROM idempotency.increment('tables', 'add 2', 'totals', '{"id": "a"}', '{"total": 2}');
SELECT * FROM idempotency.put('totals', '{"id": "a", "total": 9}');
SELECT * FROM idempotency.top_growth('totals', 'total');
SELECT idempotency.complete('tables', 'leased', '1', :fence);
SELECT submitted FROM idempotency.submit('tables', 'task', lane => 'lane');
SELECT idempotency.complete(scope, key, '2', fence) FROM idempotency.take('tables', '1 hour');
SELECT state, keys FROM idempotency.stats WHERE scope OPERATOR(pg_catalog.=) 'tables' ORDER BY 1;
CALL idempotency.purge();
SELECT idempotency.grant_access('regress_shadowed');
SELECT (SELECT count(*) FROM pg_temp.keys), (SELECT count(*) FROM pg_temp._work);
RESET search_path;
SET client_min_messages = warning;
DROP SCHEMA shadows CASCADE;
DISCARD TEMP;
DROP OWNED BY regress_shadowed;
DROP ROLE regress_shadowed;
DROP FUNCTION do_nothing;

-- One connection outlives the extension.
BEGIN;
DROP EXTENSION idempotency;
CREATE EXTENSION idempotency;
SELECT idempotency.once('tables', 'done');
ROLLBACK;
SELECT idempotency.once('tables', 'done');
DROP EXTENSION idempotency;
CREATE EXTENSION idempotency;
SELECT idempotency.once('tables', 'done'), idempotency.once('tables', 'done');
SELECT submitted FROM idempotency.submit('tables', 'task', lane => 'lane');
SELECT idempotency.complete(scope, key, '2', fence) FROM idempotency.take('tables', '1 hour');
CALL idempotency.purge();
SELECT key FROM idempotency.keys ORDER BY key;
