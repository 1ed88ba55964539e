# While a call waits, its table's schema is renamed, and another schema takes the name.
# A session hears of that when it next takes a new lock, which the trigger catch_up makes sure of.

setup
{
	CREATE FUNCTION member(text, int) RETURNS jsonb LANGUAGE sql AS 'SELECT jsonb_build_object($1, $2)';
	CREATE SCHEMA app;
	CREATE TABLE app.t (id int PRIMARY KEY, n int);
	CREATE FUNCTION catch_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN LOCK unused IN SHARE MODE; RETURN NULL; END';
	CREATE TABLE unused ();
	CREATE TRIGGER catch_up AFTER INSERT ON app.t EXECUTE FUNCTION catch_up();
	CREATE SCHEMA alike;
	CREATE TABLE alike.t (id int PRIMARY KEY, n int);
	CREATE SCHEMA unlike;
	CREATE TABLE unlike.t (id int PRIMARY KEY, n text);
	INSERT INTO unlike.t VALUES (1, 'text');
	CREATE SCHEMA mask;
	CREATE VIEW mask.t AS SELECT id, n::text FROM app.t;
	CREATE VIEW everything AS
		SELECT 'resolved' AS home, id FROM app.t UNION ALL SELECT 'other', id FROM alike.t ORDER BY 1, 2;
}

teardown
{
	SET client_min_messages = warning;
	DROP SCHEMA IF EXISTS app, old, alike, unlike, mask CASCADE;
	DROP FUNCTION member, catch_up;
	DROP TABLE unused;
	RESET client_min_messages;
}

session a
setup { BEGIN; }
step a_insert { INSERT INTO app.t VALUES (1, 1); }
step a_commit { COMMIT; }

session b
step b_put
{
	DO $$ BEGIN PERFORM idempotency.put('app.t', jsonb_build_array(member('id', 1), member('id', 2)));
	EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$;
}
step b_increment
{
	DO $$ BEGIN PERFORM idempotency.increment('renamed', 'k', 'app.t', member('id', 1), member('n', 2));
	EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$;
}
step b_get
{
	DO $$ BEGIN PERFORM idempotency.get_or_create('app.t', member('id', 1));
	EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$;
}
step b_show { TABLE everything; }

session c
step c_alike { ALTER SCHEMA app RENAME TO old; ALTER SCHEMA alike RENAME TO app; }
step c_unlike { ALTER SCHEMA app RENAME TO old; ALTER SCHEMA unlike RENAME TO app; }
step c_mask { ALTER SCHEMA app RENAME TO old; ALTER SCHEMA mask RENAME TO app; }

permutation a_insert b_put c_alike a_commit b_show
permutation a_insert b_put c_unlike a_commit b_show
permutation a_insert b_increment c_alike a_commit b_show
permutation a_insert b_get c_unlike a_commit b_show

# This one reads the resolved table, but with other types.
permutation a_insert b_get c_mask a_commit b_show
