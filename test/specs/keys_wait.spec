# A duplicate waits for the transaction that holds its key, then gets the right answer.

setup
{
	-- The call's answer, or its error.
	CREATE FUNCTION attempt(call text, OUT answer text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE 'SELECT r::text FROM idempotency.' || call || ' r' INTO answer;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS answer = PG_EXCEPTION_DETAIL;
		answer := coalesce((SELECT replace(answer, 'process ' || pid, 'session ' || split_part(application_name, '/', 3))
			FROM pg_stat_activity WHERE answer LIKE '%process ' || pid || '.'), answer);
		answer := concat_ws(': ', SQLSTATE || ' ' || SQLERRM, regexp_replace(nullif(answer, ''), ' at .*', ' at TIME.'));
	END $$;
}

teardown
{
	DROP FUNCTION attempt;
	DELETE FROM idempotency.keys WHERE scope = 'wait';
}

session a
setup { BEGIN; }
# After this many, a claim is kept by a row and not by a lock.
step a_many { SELECT count(*) FROM generate_series(1, 300) i, idempotency.claim('wait', i::text); }
step a_end_many { SELECT count(idempotency.release('wait', i::text)) FROM generate_series(1, 300) i; }
step a_claim { SELECT claimed FROM idempotency.claim('wait', 'k', '"a"'); }
step a_complete { SELECT idempotency.complete('wait', 'k', '1'); }
step a_release { SELECT idempotency.release('wait', 'k'); }
step a_forget { SELECT idempotency.forget('wait', 'k'); }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_claim { SELECT * FROM idempotency.claim('wait', 'k', '"a"'); }
step b_once { SELECT idempotency.once('wait', 'k', '"a"'); }
step b_brief { SELECT idempotency.once('wait', 'k', '"old"', ttl => '1ms'), pg_sleep(0.01); }
step b_other_request { SELECT attempt($$claim('wait', 'k', '"b"')$$); }
step b_other_key { SELECT idempotency.once('wait', 'other'); }
step b_no_wait { SELECT attempt($$once('wait', 'k', wait => '0')$$); }
step b_lookup { SELECT state FROM idempotency.lookup('wait', 'k'); }
step b_forget { SELECT idempotency.forget('wait', 'k'); }

# The winner's result.  Until then the key looks missing, and other keys are free.
permutation a_claim b_lookup b_no_wait(*) b_other_key b_claim a_complete a_commit
permutation a_claim a_complete b_lookup b_no_wait(*) b_other_key b_claim a_commit
permutation a_many a_claim b_lookup b_no_wait(*) b_other_key b_claim a_complete a_end_many a_commit

# Another request is refused only if the first one commits.
permutation a_claim b_other_request a_complete a_commit
permutation a_claim a_complete b_once a_rollback

# A released key is free.
permutation a_claim a_release a_commit b_once
permutation a_many a_claim b_once a_release a_end_many a_commit

# An expired key is taken over by one caller.
permutation b_brief a_claim b_no_wait(*) b_claim a_complete a_commit
permutation b_brief a_claim a_complete b_once a_rollback

# forget waits, and is waited for.
permutation a_claim b_forget a_complete a_commit b_lookup
permutation b_once a_forget b_lookup a_commit b_once

# Undoing a completion or a release leaves the claim, and the waiter, where they were.
permutation a_claim b_claim a_savepoint a_complete a_undo a_complete a_commit
permutation a_claim b_claim a_savepoint a_release a_undo a_complete a_commit
permutation a_claim a_savepoint a_complete b_claim a_undo a_complete a_commit
permutation a_many a_claim b_claim a_savepoint a_complete a_undo a_complete a_end_many a_commit
permutation a_many a_claim a_savepoint a_release b_claim a_undo a_complete a_end_many a_commit

# Undoing the claim itself frees the key at once.
permutation a_savepoint a_claim b_once a_undo b_lookup a_commit
permutation a_many a_savepoint a_claim b_once a_undo b_lookup a_rollback
