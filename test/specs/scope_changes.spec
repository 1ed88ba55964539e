# A policy or a grant reaches open sessions when it commits, and not if it is rolled back.

setup
{
	CREATE ROLE regress_changes;
	DO $$ BEGIN PERFORM idempotency.grant_scope('regress_changes', 'changes/first'); END $$;

	-- How many hours a new key lasts, or the SQLSTATE.
	CREATE FUNCTION lasts(scope text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE key constant text = gen_random_uuid();
	BEGIN
		PERFORM idempotency.once(scope, key);
		RETURN round(extract(epoch FROM (idempotency.lookup(scope, key)).expires_at - now()) / 3600);
	EXCEPTION WHEN insufficient_privilege THEN
		RETURN SQLSTATE;
	END $$;
}

teardown
{
	DO $$ BEGIN
		PERFORM idempotency.configure('changes'), idempotency.forget_scope('changes'),
			idempotency.revoke_access('regress_changes');
	END $$;
	DROP FUNCTION lasts;
	DROP ROLE regress_changes;
}

session owner
setup { BEGIN; }
step configure { SELECT idempotency.configure('changes', ttl => '5 hours'); }
step grant_second { SELECT idempotency.grant_scope('regress_changes', 'changes/second'); }
step revoke { SELECT idempotency.revoke_access('regress_changes'); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

# Its transaction is open throughout, and its snapshot is older than every change.
session tenant
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL ROLE regress_changes; }
step use { SELECT lasts('changes/first') AS first, lasts('changes/second') AS second; }
teardown { COMMIT; }

session other
step grant_third { SELECT idempotency.grant_scope('regress_changes', 'changes/third'); }

permutation use configure grant_second use commit use
permutation use configure grant_second rollback use
permutation use revoke use commit use

# Two GRANTs on one view would otherwise fail with "tuple concurrently updated".
permutation revoke grant_third commit
