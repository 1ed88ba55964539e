# purge never waits for a key in use, and never deletes one that has been reused.

# A purge comes to the task first, and needs _work for it.
setup
{
	TRUNCATE idempotency.keys, idempotency._work;
	SELECT idempotency.cancel('purge', 'a task') FROM idempotency.submit('purge', 'a task', ttl => '1us');
	SELECT idempotency.once('purge', 'k', ttl => '1us');
}

session a
step a_begin { BEGIN; }
step a_claim { SELECT claimed FROM idempotency.claim('purge', 'k'); }
step a_complete { SELECT idempotency.complete('purge', 'k', '"a"'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }
step a_purge { CALL idempotency.purge(); }

session b
step b_claim { SELECT claimed, result FROM idempotency.claim('purge', 'k'); }
step b_block { BEGIN; LOCK idempotency._work IN SHARE MODE; }
step b_commit { COMMIT; }

session p
step p_begin { BEGIN; }
step p_purge { CALL idempotency.purge(); }
step p_commit { COMMIT; }
step p_rollback { ROLLBACK; }

# An expired key that is claimed, or finished but uncommitted, is skipped.
permutation a_begin a_claim p_purge a_complete p_purge b_claim a_commit p_purge

# The next run gets it, if that claim rolls back.
permutation a_begin a_claim p_purge a_rollback p_purge

# A claim waits for an open purge, and gets the key however that ends.
permutation p_begin p_purge a_begin a_claim p_commit a_complete a_commit b_claim
permutation p_begin p_purge a_begin a_claim p_rollback a_complete a_commit b_claim

# The key is reused after the purge has seen it expired, and before the purge comes to it.
permutation b_block p_purge a_begin a_claim a_complete a_commit b_commit b_claim

# Two purges don't wait for each other.
permutation p_begin p_purge a_purge p_commit
