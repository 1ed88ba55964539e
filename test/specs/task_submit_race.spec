# Two submissions of one key make one task.

teardown { SELECT count(idempotency.forget(scope, key)) > 0 AS cleared FROM idempotency.keys WHERE scope = 'submit-race'; }

session a
setup { BEGIN; }
step a_submit { SELECT submitted, state FROM idempotency.submit('submit-race', 'k', priority => 1); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_submit { SELECT submitted, state FROM idempotency.submit('submit-race', 'k', priority => 2); }

session worker
setup { BEGIN; }
step take { SELECT key, priority FROM idempotency.take('submit-race', '1 hour', 9); }
step commit { COMMIT; }

permutation a_submit b_submit a_rollback take commit
permutation a_submit take b_submit a_commit take commit

# A repeat does not wait for the worker's transaction.
permutation a_submit a_commit take b_submit commit b_submit
