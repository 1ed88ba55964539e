# Above READ COMMITTED, a key that was finished after the snapshot raises 40001.

setup
{
	-- The call's answer, or its error.
	CREATE FUNCTION attempt(call text, OUT answer text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE 'SELECT r::text FROM idempotency.' || call || ' r' INTO answer;
	EXCEPTION WHEN OTHERS THEN
		-- Through SPI, PostgreSQL finds the conflict first, and reports it in its own words.
		answer := SQLSTATE || ' ' || regexp_replace(SQLERRM,
			'^could not serialize access due to concurrent update$|^idempotency key "k" .* changed after .* snapshot$',
			'the key changed after the snapshot');
	END $$;
}

teardown
{
	DROP FUNCTION attempt;
	DELETE FROM idempotency.keys WHERE scope = 'snapshot';
}

session a
step a_begin { BEGIN; }
step a_once { SELECT idempotency.once('snapshot', 'k'); }
step a_brief { SELECT idempotency.once('snapshot', 'k', ttl => '1ms'), pg_sleep(0.01); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step b_claim { SELECT attempt($$claim('snapshot', 'k')$$); }
step b_once { SELECT attempt($$once('snapshot', 'k')$$); }
step b_batch { SELECT attempt($$once_batch('snapshot', ARRAY['k'])$$); }
step b_forget { SELECT attempt($$forget('snapshot', 'k')$$); }
step b_lookup { SELECT state FROM idempotency.lookup('snapshot', 'k'); }
step b_commit { COMMIT; }

# The retried transaction replays.
permutation b_repeatable a_once b_lookup b_claim b_once b_batch b_commit b_repeatable b_claim b_commit
permutation b_serializable a_once b_claim b_commit b_serializable b_claim b_commit

# Also after a wait, unless the holder rolls back.
permutation a_begin a_once b_repeatable b_claim a_commit b_commit
permutation a_begin a_once b_repeatable b_once a_rollback b_commit

# The snapshot shows an expired row, which has been taken over since.
permutation a_brief b_repeatable a_once b_claim b_forget b_commit
