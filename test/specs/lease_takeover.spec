# A's lease has lapsed.  Whoever writes first wins, and no result is erased.

setup
{
	CREATE TABLE first_grant AS SELECT fence FROM idempotency.lease('takeover', 'k', '1 microsecond');
	CREATE FUNCTION try_lease(wait interval) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE message text; detail text;
	BEGIN
		RETURN (SELECT (claimed, attempt, result) FROM idempotency.lease('takeover', 'k', '1 hour', wait => wait));
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		detail := coalesce((SELECT replace(detail, 'process ' || pid, 'session ' || split_part(application_name, '/', 3))
			FROM pg_stat_activity WHERE detail LIKE '%process ' || pid || '.'), detail);
		-- Through SPI, PostgreSQL finds the conflict first, and reports it in its own words.
		message := regexp_replace(SQLERRM,
			'^could not serialize access due to concurrent update$|^idempotency key "k" .* changed after .* snapshot$',
			'the key changed after the snapshot');
		RETURN concat_ws(': ', SQLSTATE || ' ' || message, regexp_replace(nullif(detail, ''), 'until .*', 'until TIME.'));
	END $$;
}

teardown
{
	SELECT idempotency.forget('takeover', 'k');
	DROP TABLE first_grant;
	DROP FUNCTION try_lease;
}

session a
setup { BEGIN; }
step a_complete { SELECT idempotency.complete('takeover', 'k', '"a"', fence) FROM first_grant; }
step a_complete_fails
{
	DO $$ DECLARE detail text; BEGIN
		PERFORM idempotency.complete('takeover', 'k', '"a"', fence) FROM first_grant;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		RAISE '% %: %', SQLSTATE, SQLERRM, detail;
	END $$;
}
step a_renew { SELECT preempted FROM first_grant, idempotency.renew('takeover', 'k', fence, '1 hour'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT state FROM idempotency.lookup('takeover', 'k'); }
step b_lease { SELECT try_lease(NULL); }
step b_lease_now { SELECT try_lease('0'); }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

session c
step c_lease { SELECT try_lease(NULL); }
step c_lookup { SELECT state, result FROM idempotency.lookup('takeover', 'k'); }

permutation a_complete b_lease_now(*) b_lease a_commit c_lookup
permutation a_complete b_lease a_rollback c_lookup
permutation a_renew b_lease a_commit c_lookup
permutation b_begin b_lease a_complete_fails b_commit a_rollback c_lookup
permutation b_begin b_lease a_complete b_rollback a_commit c_lookup

# Of two who take over, one does.
permutation a_rollback b_begin b_lease c_lease b_commit
permutation a_rollback b_begin b_lease c_lease b_rollback

# An old snapshot still shows a lapsed lease.
permutation b_snapshot a_complete a_commit b_lease b_rollback
permutation b_snapshot a_renew a_commit b_lease b_rollback
