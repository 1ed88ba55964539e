# Duplicates of a keyed statement, in open transactions and at every isolation level.

setup
{
	CREATE TABLE wallets (id int PRIMARY KEY, cents int);
	INSERT INTO wallets VALUES (1, 0);

	-- A statement's first value, or its error.
	CREATE FUNCTION attempt(statement text, OUT answer text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE statement INTO answer;
	EXCEPTION WHEN OTHERS THEN
		-- Through SPI, PostgreSQL finds the conflict first, and reports it in its own words.
		answer := SQLSTATE || ' ' || regexp_replace(SQLERRM,
			'^could not serialize access due to concurrent update$|^idempotency key "k" .* changed after .* snapshot$',
			'the key changed after the snapshot');
	END $$;
}

teardown
{
	DROP TABLE wallets;
	DROP FUNCTION attempt;
	DELETE FROM idempotency.keys WHERE scope = 'race';
}

# An INSERT meets no row lock, so only the key can make its duplicate wait.
session a
setup { BEGIN; }
step a_insert { INSERT INTO wallets SELECT max(id) + 1, 5 FROM wallets RETURNING id, idempotency.keyed('race', 'k'); }
step a_pay { UPDATE wallets SET cents = cents + 5 WHERE idempotency.keyed('race', 'k') AND id = 1 RETURNING cents; }
step a_lock { UPDATE wallets SET cents = cents + 100; }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step b_insert { INSERT INTO wallets SELECT max(id) + 1, 5 FROM wallets RETURNING id, idempotency.keyed('race', 'k'); }
step b_try { SELECT attempt($$INSERT INTO wallets SELECT max(id) + 1, 5 FROM wallets RETURNING id, idempotency.keyed('race', 'k')$$); }
step b_no_wait { SELECT attempt($$DELETE FROM wallets RETURNING idempotency.keyed('race', 'k', wait => '0')$$); }
step b_other { SELECT attempt($$DELETE FROM wallets RETURNING idempotency.keyed('race', 'k')$$); }
step b_pay { UPDATE wallets SET cents = cents + 5 WHERE idempotency.keyed('race', 'k') AND id = 1 RETURNING cents; }
step b_commit { COMMIT; }

session c
step c_pay { UPDATE wallets SET cents = cents + 5 WHERE idempotency.keyed('race', 'k') AND id = 1 RETURNING cents; }
step c_show { SELECT * FROM wallets ORDER BY id; }

# The duplicate gets the first one's rows, or runs if that is undone.
permutation a_insert b_insert a_commit c_show
permutation a_insert b_insert a_rollback c_show
permutation a_savepoint a_insert b_insert a_undo a_commit c_show
permutation a_insert b_no_wait(*) b_other a_commit c_show

# The first is itself waiting for a row, and is evaluated again after that.
permutation a_lock b_pay c_pay(b_pay) a_commit c_show

# A replay does not wait for its row.
permutation b_pay a_lock c_pay a_commit c_show

# A snapshot that cannot see the first one's work raises 40001, and the retried transaction replays.
permutation a_insert b_repeatable b_try a_commit b_commit b_repeatable b_insert b_commit c_show
permutation b_serializable a_insert a_commit b_try b_commit b_serializable b_insert b_commit c_show
permutation a_pay b_repeatable b_pay a_rollback b_commit c_show
permutation a_pay b_serializable b_pay a_rollback b_commit c_show
