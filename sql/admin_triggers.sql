-- AFTER ROW triggers on the extension's tables see every write, as pg_repack needs.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA admin_triggers;
SET search_path = admin_triggers, idempotency;
SET DateStyle = ISO;
SET IntervalStyle = postgres;

-- The trigger keeps a copy of each table, by applying each change to it.
CREATE TABLE copies (name text, content text);
CREATE FUNCTION copy_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM copies WHERE (name, content) = (TG_TABLE_NAME, OLD::text);
    IF FOUND <> (TG_OP <> 'INSERT') THEN
        RAISE 'the old row of this % is not in the copy', TG_OP;
    END IF;
    INSERT INTO copies SELECT TG_TABLE_NAME, NEW::text WHERE TG_OP <> 'DELETE';
    RETURN NULL;
END $$;
CREATE VIEW originals (name, content) AS
    SELECT 'keys', k::text FROM keys k UNION ALL SELECT '_work', w::text FROM _work w
    UNION ALL SELECT '_lane_checks', c::text FROM _lane_checks c;

BEGIN;
INSERT INTO copies TABLE originals;
CREATE TRIGGER copy AFTER INSERT OR UPDATE OR DELETE ON keys FOR EACH ROW EXECUTE FUNCTION copy_change();
CREATE TRIGGER copy AFTER INSERT OR UPDATE OR DELETE ON _work FOR EACH ROW EXECUTE FUNCTION copy_change();
CREATE TRIGGER copy AFTER INSERT OR UPDATE OR DELETE ON _lane_checks FOR EACH ROW EXECUTE FUNCTION copy_change();

SELECT once('copied', 'a'), once('copied', 'brief', ttl => '1us'), once('copied', 'brief'), forget('copied', 'a');
SELECT complete('copied', 'large', (SELECT jsonb_agg(md5(g::text)) FROM generate_series(1, 500) g)) IS NULL
FROM claim('copied', 'large');
SELECT count(*) FROM generate_series(1, 40) g, claim('copied', 'many ' || g);
SELECT count(release('copied', 'many ' || g)) FROM generate_series(1, 40) g;
SELECT checkpoint('copied', 'lease', fence, 'step') FROM lease('copied', 'lease', '1 hour');
SELECT count(*) FROM generate_series(1, 3) g, submit('copied', 'task ' || g, lane => 'lane');
SELECT complete(scope, key, '1', fence) FROM take('copied', '1 hour');
SELECT forget('copied', 'task 2');
SELECT key FROM take('copied', '1 hour');
SELECT count(*) FROM copies WHERE content LIKE '%copied%';
SELECT count(*) AS differences FROM originals o FULL JOIN copies c USING (name, content) WHERE o IS NULL OR c IS NULL;
ROLLBACK;

-- Triggers that a direct write would not fire as declared are refused.
BEGIN;
CREATE TRIGGER copy AFTER UPDATE OF result ON keys FOR EACH ROW EXECUTE FUNCTION copy_change();
SELECT once('copied', 'a'); :code
ROLLBACK;
BEGIN;
CREATE CONSTRAINT TRIGGER copy AFTER INSERT ON keys DEFERRABLE FOR EACH ROW EXECUTE FUNCTION copy_change();
SELECT once('copied', 'a'); :code
ROLLBACK;

-- So is code from a role that only has the TRIGGER privilege, since the purge worker would run it as a superuser.
BEGIN;
CREATE ROLE regress_trigger_owner;
ALTER FUNCTION copy_change OWNER TO regress_trigger_owner;
CREATE TRIGGER copy AFTER DELETE ON keys FOR EACH ROW EXECUTE FUNCTION copy_change();
SELECT once('copied', 'a'); :code
ROLLBACK;
BEGIN;
CREATE TRIGGER copy AFTER DELETE ON keys FOR EACH ROW WHEN (OLD.key > 'a') EXECUTE FUNCTION copy_change();
SELECT once('copied', 'a'); :code
ROLLBACK;

-- A trigger that ends the very claim that is being finished.
CREATE FUNCTION give_up() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM release(NEW.scope, NEW.key) WHERE NEW.state = 'c'; RETURN NULL; END $$;
BEGIN;
CREATE TRIGGER give_up AFTER INSERT OR UPDATE ON keys FOR EACH ROW EXECUTE FUNCTION give_up();
SELECT complete('copied', 'a') FROM claim('copied', 'a'); :code
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA admin_triggers CASCADE;
