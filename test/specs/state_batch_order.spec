# Batches that give their keys and rows in opposite orders do not deadlock.
# The gate holds the middle one, so that each batch is caught halfway.

setup
{
	CREATE TABLE counts (id int PRIMARY KEY, name text NOT NULL UNIQUE DEFAULT random(), n int);
	INSERT INTO counts VALUES (1, 'z', 0), (2, 'y', 0), (3, 'x', 0);
	CREATE FUNCTION send(keys text[], col text, matches text[]) RETURNS bigint LANGUAGE sql AS $$
		SELECT count(*) FILTER (WHERE applied) FROM idempotency.increment_batch('state_batch_order', 'counts', (
			SELECT jsonb_agg(jsonb_build_object('key', key, 'match', jsonb_build_object(col, match),
												'deltas', jsonb_build_object('n', 1)))
			FROM unnest(keys, matches) AS given (key, match)))
	$$;
	CREATE FUNCTION reset(col text, matches text[]) RETURNS text LANGUAGE sql AS $$
		SELECT idempotency.put('counts', jsonb_agg(jsonb_build_object(col, match, 'n', 10)), ARRAY[col])::text
		FROM unnest(matches) match
	$$;
}

teardown
{
	DROP FUNCTION send, reset;
	DROP TABLE counts;
	DELETE FROM idempotency.keys WHERE scope = 'state_batch_order';
}

session gate
setup			{ BEGIN; }
step hold_key	{ SELECT idempotency.once('state_batch_order', 'a2'); }
step hold_row	{ UPDATE counts SET n = 0 WHERE id = 2; }
step hold_new	{ INSERT INTO counts (id) VALUES (5); }
step open		{ ROLLBACK; }

session a
step a_rows		{ SELECT send(ARRAY['a1', 'a2', 'a3'], 'id', ARRAY['1', '2', '3']); }
step a_new		{ SELECT send(ARRAY['a1', 'a2', 'a3'], 'id', ARRAY['4', '5', '6']); }

session b
step b_keys		{ SELECT send(ARRAY['a3', 'a2', 'a1'], 'id', ARRAY['3', '2', '1']); }
step b_rows		{ SELECT send(ARRAY['b1', 'b2', 'b3'], 'id', ARRAY['3', '2', '1']); }
step b_names	{ SELECT send(ARRAY['b1', 'b2', 'b3'], 'name', ARRAY['x', 'y', 'z']); }
step b_new		{ SELECT send(ARRAY['b1', 'b2', 'b3'], 'id', ARRAY['6', '5', '4']); }
step b_put		{ SELECT reset('name', ARRAY['x', 'y', 'z']); }
step b_put_new	{ SELECT reset('id', ARRAY['6', '5', '4']); }
step b_show		{ SELECT string_agg(n::text, ' ' ORDER BY id) FROM counts; }

permutation hold_key a_rows b_keys(a_rows) open b_show
permutation hold_row a_rows b_rows(a_rows) open b_show
permutation hold_row a_rows b_names(a_rows) open b_show
permutation hold_row a_rows b_put(a_rows) open b_show
permutation hold_new a_new b_new(a_new) open b_show
permutation hold_new a_new b_put_new(a_new) open b_show
