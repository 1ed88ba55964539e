-- rehearse tells nothing of hidden rows, and ends each run's temporary tables as a commit would.
\i `echo "${PG_ABS_SRCDIR:-.}/test/lib/setup.sql"`
CREATE SCHEMA state_rehearse_limits;
SET search_path = state_rehearse_limits, idempotency;

CREATE ROLE regress_guesser;
GRANT USAGE ON SCHEMA state_rehearse_limits, idempotency TO regress_guesser;
CREATE TABLE secrets (id int PRIMARY KEY, shown boolean, pin text) PARTITION BY LIST (id);
CREATE TABLE secrets_all PARTITION OF secrets DEFAULT;
INSERT INTO secrets VALUES (1, false, '1234'), (2, true, '0000');
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE POLICY reading ON secrets FOR SELECT USING (shown);
CREATE POLICY writing ON secrets FOR UPDATE USING (NOT shown OR current_setting('guess.every_row', true) = 'on');
CREATE TABLE runs (n int);
GRANT ALL ON secrets, runs TO regress_guesser;

-- Only the second run writes the guess. The columns are idempotent, added, removed, changed and detail.
CREATE FUNCTION guess(pin text) RETURNS text LANGUAGE sql AS $$
    SELECT (idempotent, added, removed, changed, detail)::text FROM rehearse(format(
        'UPDATE secrets SET pin = %L WHERE EXISTS (TABLE runs); INSERT INTO runs VALUES (1)', pin))
    WHERE relation = 'secrets'::regclass $$;
SELECT guess('1234'), guess('9999');
SET ROLE regress_guesser;
SELECT guess('1234') = guess('9999'), guess('1234');

-- Rows that the policy shows are still compared.
SET guess.every_row = on;
SELECT * FROM rehearse($$UPDATE secrets SET pin = '1' WHERE id = 2$$);
SELECT * FROM rehearse($$UPDATE secrets SET pin = pin || '1' WHERE id = 2$$);
RESET guess.every_row;
RESET ROLE;

-- A policy that fails for the caller hides its rows, and fails no rehearsal of a statement that works.
CREATE POLICY broken ON secrets AS RESTRICTIVE FOR SELECT USING (pin = current_setting('guess.unset'));
SET ROLE regress_guesser;
SELECT guess('1234');
RESET ROLE;

-- A privilege on a table is no way to read it without the use of its schema.
CREATE SCHEMA state_rehearse_closed;
CREATE TABLE state_rehearse_closed.pins AS SELECT '1234' AS pin;
GRANT SELECT ON state_rehearse_closed.pins TO regress_guesser;
CREATE PROCEDURE reset_pins() LANGUAGE sql SECURITY DEFINER AS $$ UPDATE state_rehearse_closed.pins SET pin = '0' $$;
SET ROLE regress_guesser;
SELECT * FROM rehearse('CALL reset_pins()');
RESET ROLE;

SELECT * FROM rehearse('CREATE TEMP TABLE t ON COMMIT DROP AS SELECT 1');
SELECT * FROM rehearse('CREATE TEMP TABLE t ON COMMIT DROP AS SELECT 1; DECLARE c CURSOR FOR TABLE t');
SELECT * FROM rehearse('ALTER TABLE IF EXISTS runs RENAME TO renamed; INSERT INTO renamed VALUES (1)');
CREATE FUNCTION stage() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    CREATE TEMP TABLE staged (id int PRIMARY KEY) ON COMMIT DROP;
    CREATE TEMP TABLE IF NOT EXISTS emptied (id int PRIMARY KEY) ON COMMIT DELETE ROWS;
    INSERT INTO staged VALUES (1);
    INSERT INTO emptied VALUES (1);
END $$;
SET client_min_messages = warning;
SELECT bool_and(idempotent) FROM rehearse('SELECT stage()');
SELECT idempotent, detail FROM rehearse('CREATE TEMP TABLE kept (id int)');

-- The caller's own tables outlast both runs, and still end with the caller's transaction.
BEGIN;
CREATE TEMP TABLE dropped ON COMMIT DROP AS SELECT 1 AS n;
CREATE TEMP TABLE cleared ON COMMIT DELETE ROWS AS SELECT 2 AS n;
SELECT * FROM rehearse('INSERT INTO runs TABLE dropped UNION ALL TABLE cleared');
SELECT (TABLE dropped), (TABLE cleared);
COMMIT;
SELECT to_regclass('dropped'), (TABLE cleared);

SET client_min_messages = warning;
DROP SCHEMA state_rehearse_limits CASCADE;
DROP SCHEMA state_rehearse_closed CASCADE;
DROP OWNED BY regress_guesser;
DROP ROLE regress_guesser;
