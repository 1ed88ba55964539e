# A task ends one way only, and is not shown as failed while it may still complete.

setup
{
	SELECT count(*) FROM idempotency.submit('stop-race', 'k', max_attempts => 1);
	CREATE TABLE the_grant AS SELECT fence FROM idempotency.take('stop-race', '1 hour');
}

teardown
{
	SELECT idempotency.forget('stop-race', 'k');
	DROP TABLE the_grant;
}

# With these two, others see a lease that has run out, and the worker was just in time.
session worker
step run_out { UPDATE idempotency._work SET lease_until = now(), stops_at = now(), due_at = now() WHERE scope = 'stop-race'; }
step in_time { UPDATE idempotency._work SET lease_until = now() + '1 hour', stops_at = now() + '1 hour' WHERE scope = 'stop-race'; }
step begin { BEGIN; }
step complete { SELECT idempotency.complete('stop-race', 'k', '"done"', fence) FROM the_grant; }
step complete_fails
{
	DO $$ DECLARE detail text; BEGIN
		PERFORM idempotency.complete('stop-race', 'k', '"done"', fence) FROM the_grant;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		RAISE '% %: %', SQLSTATE, SQLERRM, detail;
	END $$;
}
step commit { COMMIT; }
step rollback { ROLLBACK; }

session other
step look
{
	SELECT l.state AS lookup, s.state AS submit,
		(SELECT count(*) FROM idempotency.failures WHERE scope = 'stop-race') AS failures
	FROM idempotency.lookup('stop-race', 'k') AS l, idempotency.submit('stop-race', 'k') AS s;
}
step await { SELECT result FROM idempotency.await('stop-race', 'k', '0'); }
step await_fails
{
	DO $$ DECLARE detail text; BEGIN
		PERFORM idempotency.await('stop-race', 'k', '0');
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		RAISE '% %: %', SQLSTATE, SQLERRM, detail;
	END $$;
}
step take { SELECT key FROM idempotency.take('stop-race', '1 hour'); }
step other_begin { BEGIN; }
step cancel { SELECT idempotency.cancel('stop-race', 'k'); }
step other_commit { COMMIT; }

permutation run_out begin in_time complete look await_fails take commit look
permutation run_out begin in_time complete look rollback look await
permutation begin complete cancel commit look
permutation other_begin cancel complete_fails other_commit look
