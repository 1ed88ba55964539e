# take judges a task by its newest row, although reschedule has changed it since the search began.

setup
{
	SELECT count(*) FROM generate_series(1, 3) AS n, idempotency.submit('move-race', n::text, priority => 95);
	CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1) WHERE NEW.stage = 't';
		RETURN NULL;
	END $$;
	CREATE TRIGGER pause AFTER UPDATE ON idempotency._work FOR EACH ROW EXECUTE FUNCTION pause();
}

teardown
{
	DROP FUNCTION pause CASCADE;
	SELECT idempotency.forget_scope('move-race');
}

session worker
step take { SELECT key, priority FROM idempotency.take('move-race', '1 hour', 3, min_priority => 90); }

session other
step hold { BEGIN; SELECT FROM pg_advisory_xact_lock(1); }
step lower { SELECT idempotency.reschedule('move-race', '2', priority => 5); }
step delay { SELECT idempotency.reschedule('move-race', '3', run_at => now() + '1 hour'); }
step commit { COMMIT; }

permutation hold take lower delay commit
