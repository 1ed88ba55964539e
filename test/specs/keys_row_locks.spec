# Plain SQL has locked a row of ours. Calls that must not wait skip it or give up, and replays go on.

setup
{
	SELECT idempotency.submit('locked', 'first'), idempotency.submit('locked', 'second');
	SELECT idempotency.lease('locked', 'lapsed', '1us'), idempotency.once('locked', 'done');
	SELECT idempotency.once('locked', 'expired', ttl => '1us'), pg_sleep(0.01);
}

teardown { SELECT count(idempotency.forget(scope, key)) >= 0 AS gone FROM idempotency.keys WHERE scope = 'locked'; }

session a
setup { BEGIN; }
step a_lock_pending { SELECT key FROM idempotency.pending WHERE scope = 'locked' AND key <> 'second' ORDER BY 1 FOR UPDATE; }
step a_share_keys { SELECT key FROM idempotency.keys WHERE scope = 'locked' AND key <> 'second' ORDER BY 1 FOR SHARE; }
step a_take { SELECT key FROM idempotency.take('locked', '1 hour'); }
step a_commit { COMMIT; }

# With a second sharer, the lock is a multixact.
session b
setup { BEGIN; }
step b_share_keys { SELECT count(*) FROM (SELECT FROM idempotency.keys WHERE scope = 'locked' AND key <> 'second' FOR SHARE) k; }
step b_commit { COMMIT; }

session c
setup
{
	CREATE FUNCTION pg_temp.try(query text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE answer text;
	BEGIN
		EXECUTE query INTO answer;
		RETURN answer;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS answer = PG_EXCEPTION_DETAIL;
		answer := coalesce((SELECT replace(answer, 'process ' || pid, 'session ' || split_part(application_name, '/', 3))
			FROM pg_stat_activity WHERE answer LIKE '%process ' || pid || '.'), answer);
		RETURN SQLSTATE || ' ' || SQLERRM || ': ' || answer;
	END $$;
}
step c_take { SELECT key FROM idempotency.take('locked', '1 hour', 5); }
step c_purge { DO $$ DECLARE n bigint; BEGIN CALL idempotency.purge(removed => n); END $$; }
step c_expired { SELECT count(*) FROM idempotency.keys WHERE (scope, key) = ('locked', 'expired'); }
step c_replay { SELECT idempotency.once('locked', 'done', wait => '0'); }
step c_reuse { SELECT pg_temp.try($$SELECT idempotency.once('locked', 'expired', wait => '0')$$); }
step c_lease { SELECT pg_temp.try($$SELECT claimed FROM idempotency.lease('locked', 'lapsed', '1 hour', wait => '0')$$); }
step c_wait { SELECT claimed FROM idempotency.lease('locked', 'lapsed', '1 hour'); }
teardown { DROP FUNCTION pg_temp.try; }

# A bounded wait is a real one, so "(*)" reports it as waiting however soon it ends.
permutation a_lock_pending c_take c_lease(*) c_wait a_commit c_take b_commit
permutation a_share_keys c_take c_purge c_expired c_replay c_reuse(*) c_expired a_commit c_purge c_expired b_commit
permutation a_share_keys b_share_keys a_commit c_take c_purge c_reuse(*) c_expired b_commit c_take

# A transaction's own lock is not in its way.
permutation a_lock_pending a_take a_commit b_commit
