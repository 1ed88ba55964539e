# A put is judged against the version that it would replace.

setup
{
	CREATE TABLE docs (id int PRIMARY KEY, v int);
	INSERT INTO docs SELECT i, 1 FROM generate_series(1, 20) i;
	CREATE FUNCTION send(first int, last int, v int) RETURNS text LANGUAGE sql AS $$
		SELECT idempotency.put('docs', jsonb_agg(jsonb_build_object('id', i, 'v', v)), version => ARRAY['v'])::text
		FROM generate_series(first, last) i
	$$;
}

teardown
{
	DROP FUNCTION send;
	DROP TABLE docs;
}

session a
setup			{ BEGIN; }
step a_old_v3	{ SELECT send(1, 1, 3); }
step a_new_v3	{ SELECT send(22, 22, 3); }
step a_delete	{ DELETE FROM docs WHERE id = 1; }
step a_commit	{ COMMIT; }

# The counts are inserted, updated, unchanged and stale.
session b
step b_one_v2	{ SELECT send(1, 1, 2); }
step b_new_v4	{ SELECT send(22, 22, 4); }
step b_all_v2	{ SELECT send(1, 23, 2); }
step b_show		{ SELECT v, count(*) FROM docs GROUP BY v ORDER BY v; }

permutation a_old_v3 b_one_v2 a_commit b_show
permutation a_old_v3 b_all_v2 a_commit b_show
permutation a_new_v3 b_new_v4 a_commit b_show
permutation a_new_v3 b_all_v2 a_commit b_show
permutation a_delete b_all_v2 a_commit b_show
