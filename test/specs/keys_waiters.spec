# Of several waiters exactly one does the work, whichever that is.

setup
{
	CREATE TABLE effects (key text, id serial);
	CREATE TABLE answers (executed boolean, result jsonb);
	CREATE PROCEDURE pay() LANGUAGE sql AS $$
		INSERT INTO answers SELECT * FROM idempotency.execute(
			'waiters', 'k', 'INSERT INTO effects DEFAULT VALUES RETURNING id') $$;
	CREATE PROCEDURE consume(VARIADIC keys text[]) LANGUAGE sql AS $$
		INSERT INTO effects SELECT * FROM idempotency.once_batch('waiters', keys) $$;
}

teardown
{
	DROP PROCEDURE pay, consume;
	DROP TABLE effects, answers;
	DELETE FROM idempotency.keys WHERE scope = 'waiters';
}

session a
setup { BEGIN; }
step a_claim { SELECT claimed FROM idempotency.claim('waiters', 'k'); }
step a_pay { CALL pay(); }
step a_rollback { ROLLBACK; }
step a_answers { SELECT * FROM answers ORDER BY executed; }
step a_effects { SELECT key, count(*) FROM effects GROUP BY key ORDER BY key; }

session b
step b_pay { CALL pay(); }
step b_forwards { CALL consume('a', 'k', 'z'); }
step b_done { }

session c
step c_pay { CALL pay(); }
step c_backwards { CALL consume('z', 'k', 'a'); }
step c_done { }

permutation a_claim b_pay c_pay(b_pay) a_rollback b_done c_done a_answers a_effects
permutation a_pay b_pay c_pay(b_pay) a_rollback b_done c_done a_answers a_effects

# Taken in input order, each batch would hold one end while it waits for the middle.
permutation a_claim b_forwards c_backwards(b_forwards) a_rollback b_done c_done a_effects
