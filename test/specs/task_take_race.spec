# Open takes never wait for each other, and still keep to quotas and lanes.

teardown { SELECT count(idempotency.forget(scope, key)) > 0 AS cleared FROM idempotency.keys WHERE scope = 'take-race'; }

session a
step a_fill { SELECT count(*) FROM generate_series(1, 4) AS n, idempotency.submit('take-race', 't' || n); }
step a_begin { BEGIN; }
step a_take { SELECT key FROM idempotency.take('take-race', '1 hour', 2, max_running => 3); }
step a_work { SELECT key, idempotency.complete(scope, key, '1', fence) FROM idempotency.take('take-race', '1 hour'); }
step a_renew { SELECT count(*) FROM idempotency.pending, idempotency.renew(scope, key, fence, '2 hours') WHERE scope = 'take-race' AND state = 'running'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step b_take { SELECT key FROM idempotency.take('take-race', '1 hour', 2, max_running => 3); }
step b_take_new { SELECT key FROM idempotency.take('take-race', '1 hour', 2, max_priority => 10, max_running => 3); }
step b_submit_low { SELECT count(*) FROM generate_series(1, 2) AS n, idempotency.submit('take-race', 'low' || n, priority => 10); }
step b_commit { COMMIT; }

session c
step c_submit_older { BEGIN; SELECT state FROM idempotency.submit('take-race', 'older', lane => 'l'); }
step c_commit { COMMIT; }

session d
step d_submit_newer { SELECT state FROM idempotency.submit('take-race', 'newer', lane => 'l'); }

# The quota counts uncommitted leases, and one under renewal only once.
permutation a_fill a_begin a_take b_take b_take a_rollback b_take
permutation a_fill a_take a_begin a_renew b_take a_commit

# It also counts leases that are newer than the snapshot.
permutation a_fill b_submit_low b_snapshot a_take b_take_new b_commit

# An older task commits late, while the newer one is being taken.
permutation c_submit_older d_submit_newer a_begin a_take c_commit b_take a_commit b_take
permutation c_submit_older d_submit_newer a_begin a_take c_commit b_take a_rollback b_take
permutation c_submit_older d_submit_newer a_begin a_work c_commit b_take a_commit b_take
