# A lane's next task is taken, although whoever ended the first could not see it.

setup
{
	SELECT count(*) FROM idempotency.submit('wakeup', 'first', lane => 'l');
	SELECT count(*) AS taken FROM idempotency.take('wakeup', '1 hour');
}

teardown { SELECT count(idempotency.forget(scope, key)) > 0 AS cleared FROM idempotency.keys WHERE scope = 'wakeup'; }

session a
setup { BEGIN; }
step a_complete { SELECT idempotency.complete(scope, key, '1', fence) FROM idempotency.pending WHERE scope = 'wakeup' AND key = 'first'; }
step a_forget { SELECT idempotency.forget('wakeup', 'first'); }
step a_commit { COMMIT; }
step a_start_again { ROLLBACK; BEGIN; }

session b
step b_begin { BEGIN; }
step b_second { SELECT state FROM idempotency.submit('wakeup', 'second', lane => 'l'); }
step b_third { SELECT state FROM idempotency.submit('wakeup', 'third', lane => 'l'); }
step b_cancel { SELECT idempotency.cancel('wakeup', 'second'); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session worker
step take { SELECT key FROM idempotency.take('wakeup', '1 hour', 9); }

session idler
step i_take_none { BEGIN; SELECT key FROM idempotency.take('wakeup', '1 hour', min_priority => 99); }
step i_rollback { ROLLBACK; }
step i_commit { COMMIT; }

permutation b_begin b_second a_complete a_commit take b_commit take
permutation b_begin b_second a_complete b_commit take a_commit take
permutation a_complete b_begin b_second a_commit take b_commit take
permutation a_complete b_second take a_commit take
permutation a_forget b_begin b_second a_commit take b_commit take

# The next task is itself being cancelled.
permutation b_second b_third b_begin b_cancel a_complete a_commit take b_commit take
permutation b_second b_third b_begin b_cancel a_complete a_commit take b_rollback take
permutation b_second b_third b_begin b_cancel a_complete b_commit take a_commit take

# forget wakes the next task itself.
permutation b_second a_forget a_commit i_take_none take i_rollback take

# A take that has woken the lane, and removed its check, may roll back.
permutation a_complete b_second a_commit i_take_none take i_rollback take

# A check that is being removed does not count for a task that is parked meanwhile.
permutation a_complete b_second a_start_again b_cancel i_take_none a_complete b_third a_commit i_commit take
