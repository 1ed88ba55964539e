# Two submits of one form.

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
		answer := concat_ws(': ', SQLSTATE || ' ' || replace(SQLERRM, token(), 'RANDOM'), nullif(answer, ''));
	END $$;
	CREATE TABLE form AS SELECT idempotency.issue_token('form') AS token;
	CREATE FUNCTION token() RETURNS text LANGUAGE sql AS 'TABLE form';
}

teardown
{
	DROP FUNCTION attempt, token;
	DROP TABLE form;
	DELETE FROM idempotency.keys WHERE scope = 'form';
}

session a
setup { BEGIN; }
step a_redeem { SELECT claimed FROM idempotency.redeem('form', token()); }
step a_complete { SELECT idempotency.complete('form', token(), '"a"'); }
step a_release { SELECT idempotency.release('form', token()); }
step a_forget { SELECT idempotency.forget('form', token()); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_redeem { SELECT attempt($$redeem('form', token())$$); }
step b_no_wait { SELECT attempt($$redeem('form', token(), wait => '0')$$); }
teardown { ROLLBACK; }

permutation a_redeem b_no_wait(*) b_redeem a_complete a_commit
permutation a_redeem a_complete b_redeem a_rollback
permutation a_redeem a_release a_commit b_redeem
permutation a_forget b_redeem a_commit
