-- Wherever keyed cannot protect its statement, it raises 0A000 and nothing is written.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA keyed_places;
SET search_path = keyed_places, idempotency;
CREATE TABLE t (id int PRIMARY KEY, n int, flag boolean);
CREATE TABLE log (n int);
INSERT INTO t VALUES (1, 0);
CREATE FUNCTION wrapper(key text) RETURNS boolean LANGUAGE sql AS $$ SELECT keyed('places', key) $$;
CREATE FUNCTION atomic() RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE t SET n = n + 1 WHERE false AND keyed('places', 'k');
END;
CREATE VIEW filtered AS SELECT * FROM t WHERE keyed('places', 'k');
CREATE VIEW computed AS SELECT *, keyed('places', 'k') AS first FROM t;
CREATE TABLE defaulted (flag boolean DEFAULT keyed('places', 'k'));
CREATE TABLE checked (n int CHECK (keyed('places', 'k')));

CREATE TABLE also (n int);
CREATE RULE r AS ON INSERT TO also DO ALSO INSERT INTO log VALUES (NEW.n);
CREATE VIEW over_also AS SELECT * FROM also;
CREATE TABLE instead (n int);
CREATE RULE r AS ON INSERT TO instead DO INSTEAD INSERT INTO log VALUES (NEW.n) RETURNING n;
CREATE RULE s AS ON UPDATE TO instead DO INSTEAD NOTIFY channel;
CREATE VIEW over_instead AS SELECT * FROM instead;
CREATE RULE t AS ON DELETE TO log DO ALSO UPDATE t SET n = 1 WHERE keyed('places', 'k');

SELECT state, detail, '<-', statement
FROM (VALUES
    ($$SELECT @$$),
    ($$SELECT 1 WHERE true OR @$$),
    ($$SELECT * FROM @$$),
    ($$UPDATE t SET flag = @$$),
    ($$UPDATE t SET n = 1 WHERE @ OR id = 1$$),
    ($$UPDATE t SET n = 1 WHERE true OR @$$),
    ($$UPDATE t SET n = 1 WHERE true OR U&"ke\0079ed"('places', 'k')$$),
    ($$UPDATE t SET n = 1 WHERE true OR KEYED('places', 'k')$$),
    ($$UPDATE t SET n = 1 WHERE NOT @$$),
    ($$UPDATE t SET n = 1 WHERE @ = true$$),
    ($$UPDATE t SET n = 1 WHERE (SELECT @)$$),
    ($$UPDATE t SET n = 1 WHERE id IN (SELECT id FROM t WHERE @)$$),
    ($$UPDATE t SET n = 1 FROM t a JOIN t b ON @$$),
    ($$UPDATE t SET n = 1 RETURNING NOT @$$),
    ($$UPDATE t SET n = 1 WHERE wrapper('k')$$),
    ($$INSERT INTO t VALUES (2, 0, @)$$),
    ($$INSERT INTO t SELECT 2 WHERE @$$),
    ($$INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1 WHERE @$$),
    ($$WITH w AS (UPDATE t SET n = 1 WHERE @) SELECT$$),
    ($$WITH w AS (UPDATE t SET n = 1 RETURNING @) INSERT INTO log VALUES (1)$$),
    ($$WITH unused AS (SELECT @) UPDATE t SET n = 1$$),
    ($$INSERT INTO defaulted DEFAULT VALUES$$),
    ($$INSERT INTO checked VALUES (1)$$),
    ($$UPDATE t SET n = 1 WHERE @ AND @$$),
    ($$UPDATE t SET n = 1 WHERE @ RETURNING @$$),
    ($$UPDATE t SET n = 1 WHERE @ AND wrapper('other')$$),
    ($$UPDATE t SET n = 1 WHERE keyed('places', @::text)$$),
    ($$UPDATE t SET n = 1 WHERE keyed('places', id::text)$$),
    ($$UPDATE t SET n = 1 WHERE keyed('places', (SELECT 'k'))$$),
    ($$INSERT INTO t VALUES (2) RETURNING keyed('places', 'k', to_jsonb(t))$$),
    ($$SELECT atomic()$$),
    ($$UPDATE filtered SET n = 1$$),
    ($$UPDATE computed SET n = 1 RETURNING first$$),
    ($$INSERT INTO also VALUES (1) RETURNING @$$),
    ($$INSERT INTO over_also VALUES (1) RETURNING @$$),
    ($$INSERT INTO instead VALUES (1) RETURNING @$$),
    ($$UPDATE instead SET n = 1 WHERE @$$),
    ($$UPDATE over_instead SET n = 1 WHERE @$$),
    ($$DELETE FROM log$$),
    ($$UPDATE t SET n = 1 WHERE @ RETURNING (id, n) AS pair$$)
) AS cases (statement), pg_temp.caught(replace(statement, '@', $$keyed('places', 'k')$$));

-- A rule for another command is no obstacle.
DELETE FROM also WHERE keyed('places', 'other command');

-- The same holds for a session's first statement, which loads the library while it is planned.
\set reconnect '\\connect \\\\ SET search_path = keyed_places, idempotency;'
:reconnect
UPDATE t SET n = 1 WHERE keyed('places', 'k') OR id = 1; :code
\set VERBOSITY sqlstate
:reconnect
UPDATE t SET flag = keyed('places', 'k') WHERE keyed('places', 'k');
:reconnect
UPDATE t SET n = 1 WHERE id IN (SELECT id FROM t WHERE keyed('places', 'k'));
:reconnect
UPDATE t SET n = 1 FROM (SELECT FROM t WHERE keyed('places', 'k')) AS s;
:reconnect
UPDATE t SET n = 1 FROM (SELECT 'k' AS key) AS s WHERE keyed('places', s.key);
:reconnect
UPDATE t SET n = 1 FROM (SELECT current_database() AS key) AS s WHERE keyed('places', s.key);
:reconnect
UPDATE t SET n = 1 WHERE wrapper('k');
:reconnect
WITH w AS (UPDATE t SET n = 1 WHERE keyed('places', 'k')) SELECT;
:reconnect
INSERT INTO also VALUES (1) RETURNING keyed('places', 'k');
:reconnect
INSERT INTO checked VALUES (1);

SELECT *, (SELECT count(*) FROM log) FROM t;
SELECT key FROM keys WHERE scope = 'places';

SET client_min_messages = warning;
DROP SCHEMA keyed_places CASCADE;
