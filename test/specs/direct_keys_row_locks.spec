# A duplicate that can't take the key writes nothing, so a row lock doesn't delay its answer.

setup
{
	SELECT claimed, submitted
	FROM idempotency.lease('locked', 'running', '1 hour'), idempotency.submit('locked', 'queued');
}

teardown { SELECT count(idempotency.forget(scope, key)) FROM idempotency.keys WHERE scope = 'locked'; }

session a
setup { BEGIN; }
step a_lock { SELECT key FROM idempotency.pending WHERE scope = 'locked' ORDER BY 1 FOR UPDATE; }
step a_commit { COMMIT; }

session b
step b_lease { SELECT claimed FROM idempotency.lease('locked', 'running', '1 hour'); }
step b_once { SELECT idempotency.once('locked', 'queued'); }

permutation a_lock b_lease b_once a_commit
