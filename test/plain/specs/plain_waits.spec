# Whom a stream's writers and purge wait for. The extension's specs for these need what the edition lacks.

teardown { SELECT idempotency.forget_scope('waits') >= 0 AS gone; }

session a
setup { BEGIN; }
step a_advance { SELECT idempotency.advance('waits', 'feed', 5); }
step a_claim { SELECT claimed FROM idempotency.claim('waits', 'k'); }
step a_complete { SELECT idempotency.complete('waits', 'k', '1'); }
step a_lease { SELECT claimed FROM idempotency.lease('waits', 'k', '1 hour'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_start { SELECT idempotency.advance('waits', 'feed', 2); }
step b_advance { SELECT idempotency.advance('waits', 'feed', 7); }
step b_no_wait { SELECT idempotency.advance('waits', 'feed', 7, wait => '0'); }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step b_rollback { ROLLBACK; }
step b_expired { SELECT idempotency.once('waits', 'k', ttl => '1us'); }
step b_brief_lease { SELECT claimed FROM idempotency.lease('waits', 'k', '1us', ttl => '1us'); }
step b_purge { DO $$ DECLARE n bigint; BEGIN CALL idempotency.purge(removed => n); END $$; }
step b_lookup { SELECT state FROM idempotency.lookup('waits', 'k'); }

# The second writer goes on from where the first one ended.
permutation a_advance b_no_wait(*) b_advance a_commit
permutation a_advance b_advance a_rollback
permutation b_start a_advance b_advance a_commit
permutation b_start b_snapshot a_advance a_commit b_advance b_rollback

# purge neither waits for a key that is in use nor deletes it.
permutation b_expired a_claim b_purge a_complete b_purge a_commit b_purge b_lookup
permutation b_brief_lease a_lease b_purge a_commit b_purge b_lookup
