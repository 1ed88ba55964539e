# Plain SQL changes a row without taking the key's lock. A claim on it gets a retryable error.

setup
{
	SELECT idempotency.once('by hand', 'k', ttl => '1ms'), pg_sleep(0.01);
}

teardown { DELETE FROM idempotency.keys WHERE scope = 'by hand'; }

session a
setup { BEGIN; }
step a_claim { SELECT claimed FROM idempotency.claim('by hand', 'k'); }
step a_complete { SELECT idempotency.complete('by hand', 'k', '1'); }
step a_complete_fails { DO $$ BEGIN PERFORM idempotency.complete('by hand', 'k', '1'); EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$; }
step a_forget { SELECT idempotency.forget('by hand', 'k'); }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_lock { SELECT key FROM idempotency.keys WHERE scope = 'by hand' FOR UPDATE; }
step b_delete { DELETE FROM idempotency.keys WHERE scope = 'by hand'; }
step b_commit { COMMIT; }

permutation a_claim b_delete b_commit a_complete a_commit
permutation a_claim b_delete a_complete_fails b_commit a_commit
permutation a_claim b_lock a_complete_fails b_delete b_commit a_commit
permutation b_lock a_forget b_delete b_commit a_commit
