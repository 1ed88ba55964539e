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
setup
{
	CREATE PROCEDURE pg_temp.refused(call text) LANGUAGE plpgsql AS $$
	DECLARE detail text;
	BEGIN
		EXECUTE 'SELECT idempotency.' || call;
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
		RAISE '% %: %', SQLSTATE, SQLERRM, regexp_replace(detail, 'until .*', 'until TIME.');
	END $$;
}
step b_lease { CALL pg_temp.refused($$lease('locked', 'running', '1 hour')$$); }
step b_once { CALL pg_temp.refused($$once('locked', 'queued')$$); }
teardown { DROP PROCEDURE pg_temp.refused; }

permutation a_lock b_lease b_once a_commit
