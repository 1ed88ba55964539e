# Of a slow worker and those who settle its key, only one can credit the ledger.

setup
{
	CREATE TABLE fences AS
	SELECT 'worker' AS who, fence FROM idempotency.lease('settle', 'k', '1 us', on_lapse => 'stop');
	CREATE TABLE ledger (who text);

	CREATE FUNCTION settle(who text) RETURNS bigint LANGUAGE sql AS $$
		WITH taken AS (
			INSERT INTO fences SELECT who, fence FROM idempotency.take_key('settle', 'k', '1 hour', settle => true)
			RETURNING 1)
		SELECT count(*) FROM taken;
	$$;
	CREATE FUNCTION credit(who text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM idempotency.complete('settle', 'k', '1', fence) FROM fences WHERE fences.who = credit.who;
		INSERT INTO ledger VALUES (who);
		RETURN 'credited';
	EXCEPTION WHEN SQLSTATE 'ID003' THEN
		RETURN SQLSTATE;
	END $$;
	CREATE FUNCTION holder(key text) RETURNS text LANGUAGE sql AS $$
		SELECT split_part(application_name, '/', 3) FROM pg_stat_activity
		WHERE pid = (SELECT (idempotency.inspect('settle', key) ->> 'held_by')::integer);
	$$;
}

teardown
{
	DROP FUNCTION settle, credit, holder;
	DROP TABLE fences, ledger;
	DO $$ BEGIN PERFORM idempotency.forget('settle', 'k'); END $$;
}

session worker
setup { BEGIN; }
step w_credit { SELECT credit('worker'); }
step w_commit { COMMIT; }

session settler
setup { BEGIN; }
step s_take { SELECT settle('settler'); }
step s_credit { SELECT credit('settler'); }
step s_claim { SELECT claimed FROM idempotency.claim('settle', 'new'); }
step s_commit { COMMIT; }
step s_rollback { ROLLBACK; }

session other
step o_take { SELECT settle('other'); }
step o_holder { SELECT holder('k'), holder('new') AS new; }
step o_ledger { TABLE ledger; }

permutation s_take o_holder w_credit s_credit s_commit w_commit o_ledger o_holder
permutation s_take w_credit s_rollback w_commit o_ledger
permutation w_credit o_holder s_take w_commit s_commit o_ledger
permutation s_take o_take s_commit w_commit

# A claim has only a lock, and no row yet.
permutation s_claim o_holder s_rollback w_commit
