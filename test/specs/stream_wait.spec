# A second consumer of a stream waits for the first one's transaction, then applies what is left.

setup
{
	CREATE TABLE seen (id int PRIMARY KEY, positions bigint);

	-- The event at position p adds 10^p, so each digit of the sum counts one event.
	CREATE FUNCTION send(first int, last int, after int = NULL, wait interval = NULL) RETURNS text
	LANGUAGE plpgsql AS $$
	BEGIN
		RETURN idempotency.increment_stream('stream_wait', 's', 'seen', jsonb_agg(jsonb_build_object(
			'position', p, 'match', jsonb_build_object('id', 1), 'deltas', jsonb_build_object('positions', 10 ^ p))),
			after, wait) FROM generate_series(first, last) AS p;
	EXCEPTION
		WHEN serialization_failure THEN RETURN SQLSTATE;
		WHEN OTHERS THEN RETURN SQLSTATE || ' ' || SQLERRM;
	END $$;
}

teardown
{
	DROP FUNCTION send;
	DROP TABLE seen;
	DELETE FROM idempotency.keys WHERE scope = 'stream_wait';
}

session a
setup { BEGIN; }
step a_1_2 { SELECT send(1, 2); }
step a_other { SELECT idempotency.advance('stream_wait', 'other', 1); }
step a_key { SELECT idempotency.once('stream_wait', 's'); }
step a_forget { SELECT idempotency.forget('stream_wait', 's'); }
step a_savepoint { SAVEPOINT s; }
step a_advance { SELECT idempotency.advance('stream_wait', 's', 2); }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_0 { SELECT send(0, 0); }
step b_1_3 { SELECT send(1, 3); }
step b_3_after_2 { SELECT send(3, 3, after => 2); }
step b_no_wait { SELECT send(1, 3, wait => '0'); }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM seen; }
step b_commit { COMMIT; }
step b_sum { SELECT positions FROM seen; }

session c
step c_1_4 { SELECT send(1, 4); }

# For a new stream and an existing one, after a commit and after a rollback.
permutation a_1_2 b_no_wait(*) b_sum b_1_3 a_commit b_sum
permutation a_1_2 b_1_3 a_rollback b_sum
permutation b_0 a_1_2 b_no_wait(*) b_sum b_1_3 a_commit b_sum
permutation b_0 a_savepoint a_advance b_1_3 a_undo b_sum a_commit

# Whether the next batch leaves a gap is known only when the first has ended.
permutation b_0 a_1_2 b_3_after_2 a_commit b_sum
permutation b_0 a_1_2 b_3_after_2 a_rollback b_sum

# A snapshot from before the position rose would apply its events again.
permutation b_0 b_snapshot a_1_2 a_commit b_1_3 b_commit c_1_4 b_sum

# Other streams are free.  A key of that name, and forget, are waited for.
permutation a_other b_1_3 a_commit
permutation a_key b_1_3 a_commit b_sum
permutation b_0 a_forget b_3_after_2 a_commit
