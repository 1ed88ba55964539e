# Recording different keys causes no waits and no 40001, even on one index page.

teardown { DELETE FROM idempotency.keys WHERE scope = 'serializable'; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_claim { SELECT claimed FROM idempotency.claim('serializable', 'a'); }
step a_complete { SELECT idempotency.complete('serializable', 'a', '1'); }
step a_batch { SELECT count(*) FROM idempotency.once_batch('serializable', ARRAY['c', 'e']); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_claim { SELECT claimed FROM idempotency.claim('serializable', 'b'); }
step b_complete { SELECT idempotency.complete('serializable', 'b', '2'); }
step b_batch { SELECT count(*) FROM idempotency.once_batch('serializable', ARRAY['d', 'f']); }
step b_commit { COMMIT; }

permutation a_claim b_claim a_complete b_complete a_batch b_batch a_commit b_commit
