# Increments that meet on one row, one key, or a row that is being created.

setup
{
	CREATE TABLE counts (id int PRIMARY KEY, n int DEFAULT 100);
	INSERT INTO counts VALUES (1, 0);
	CREATE FUNCTION bump(key text, id int) RETURNS text LANGUAGE sql AS $$
		SELECT applied || ' ' || (state->>'n')
		FROM idempotency.increment('state_increment', key, 'counts', jsonb_build_object('id', id), jsonb_build_object('n', 1))
	$$;
}

teardown
{
	DROP FUNCTION bump;
	DROP TABLE counts;
	DELETE FROM idempotency.keys WHERE scope = 'state_increment';
}

session a
setup			{ BEGIN; }
step a_old		{ SELECT bump('a', 1); }
step a_new		{ SELECT bump('a', 2); }
step a_delete	{ DELETE FROM counts; }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step b_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM counts; }
step b_old		{ SELECT bump('b', 1); }
step b_new		{ SELECT bump('b', 2); }
step b_new_fails	{ DO $$ BEGIN PERFORM bump('b', 2); EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$; }
step b_same		{ SELECT bump('a', 1); }
step b_rollback	{ ROLLBACK; }

# Different keys both count.
permutation a_old b_old a_commit
permutation a_new b_new a_commit
permutation a_new b_new a_rollback
permutation a_delete b_old a_commit

# One key counts once.
permutation a_old b_same a_commit
permutation a_old b_same a_rollback

# A row that the snapshot cannot see is a serialization failure.
permutation b_repeatable a_new a_commit b_new_fails b_rollback
