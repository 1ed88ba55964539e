# Under SERIALIZABLE, work on different tasks of one queue causes no 40001.

setup { SELECT count(*) FROM generate_series(1, 4) AS n, idempotency.submit('serial', 't' || n, lane => n::text); }
teardown { SELECT count(idempotency.forget(scope, key)) FROM idempotency.keys WHERE scope = 'serial'; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_submit { SELECT submitted FROM idempotency.submit('serial', 'a', lane => '1'); }
step a_work { SELECT key, idempotency.complete(scope, key, '1', fence) FROM idempotency.take('serial', '1 hour', max_running => 9); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_submit { SELECT submitted FROM idempotency.submit('serial', 'b', lane => '2'); }
step b_work { SELECT key, idempotency.complete(scope, key, '1', fence) FROM idempotency.take('serial', '1 hour', max_running => 9); }
step b_commit { COMMIT; }

permutation a_submit b_submit a_work b_work a_work b_work a_commit b_commit
