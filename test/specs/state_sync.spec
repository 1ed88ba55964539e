# sync among other writers, and creators under an index that ON CONFLICT cannot use.

setup
{
	CREATE TABLE stock (item text PRIMARY KEY, shop int, owner text);
	INSERT INTO stock VALUES ('old', 1, 'setup'), ('same', 1, 'setup');
	CREATE TABLE seats (seat int UNIQUE DEFERRABLE, owner text);

	CREATE FUNCTION load(owner text, items text, within text = 'shop = 1', dry_run boolean = false) RETURNS text
	LANGUAGE plpgsql AS $$
	BEGIN
		RETURN to_json(idempotency.sync('stock', 'SELECT unnest($1::text[]) AS item, 1 AS shop, $2::text AS owner',
		                                jsonb_build_array(string_to_array(items, ' '), owner),
		                                delete_within => within, dry_run => dry_run));
	EXCEPTION WHEN OTHERS THEN
		RAISE '% %', SQLSTATE, SQLERRM;
	END $$;

	CREATE FUNCTION book(owner text, VARIADIC seats int[]) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		RETURN to_json(idempotency.put('seats', jsonb_agg(jsonb_build_object('seat', seat, 'owner', owner)), ARRAY['seat']))
		FROM unnest(seats) seat;
	EXCEPTION WHEN OTHERS THEN
		RAISE '% %', SQLSTATE, SQLERRM;
	END $$;
}

teardown
{
	DROP FUNCTION load, book;
	DROP TABLE stock, seats;
}

session a
setup				{ BEGIN; }
step a_load			{ SELECT load('a', 'p q'); }
step a_load_all		{ SELECT load('a', 'old same p'); }
step a_move			{ UPDATE stock SET shop = 2 WHERE item = 'old'; }
step a_edit			{ UPDATE stock SET owner = 'a' WHERE item = 'same'; }
step a_book			{ SELECT book('a', 1); }
step a_book_two		{ SELECT book('a', 2, 1); }
step a_book_more	{ SELECT book('a', 4); }
step a_commit		{ COMMIT; }
step a_rollback		{ ROLLBACK; }

session b
step b_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM stock; }
step b_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM stock; }
step b_load			{ SELECT load('b', 'r s'); }
step b_load_same	{ SELECT load('setup', 'same'); }
step b_load_both	{ SELECT load('setup', 'old same'); }
step b_add			{ SELECT load('setup', 'same r', NULL); }
step b_add_p		{ SELECT load('b', 'p r', NULL); }
step b_dry_run		{ SELECT load('b', 'p same', dry_run => true); }
step b_book			{ SELECT book('b', 1); }
step b_book_two		{ SELECT book('b', 1, 3); }
step b_book_other	{ SELECT book('b', 3); }
step b_commit		{ COMMIT; }
step b_stock		{ SELECT * FROM stock ORDER BY item; }
step b_seats		{ SELECT * FROM seats ORDER BY seat; }

# Calls that delete take turns, even if they have no row in common, so one set or the other is left.
permutation a_load b_load a_commit b_stock
permutation a_load_all b_load_both a_commit b_stock
permutation a_load b_load a_rollback b_stock

# A row that leaves delete_within while its deletion waits is spared.
permutation a_move b_load_same a_commit b_stock
permutation a_move b_load_same a_rollback b_stock

# A dry run waits for nobody. A call that does not delete waits only for the rows that it writes.
permutation a_load b_dry_run a_commit
permutation a_load b_add a_rollback b_stock

# Above READ COMMITTED, rows that appeared or changed after the snapshot raise 40001.
permutation b_repeatable a_load b_load a_commit b_commit b_stock
permutation b_serializable a_load_all a_commit b_load_both b_commit
permutation b_repeatable a_edit a_commit b_load_both b_commit
permutation b_repeatable a_load b_add_p a_commit b_commit

# Creators under a deferrable index wait for each other, whether they give one row or several.
permutation a_book b_book a_commit b_seats
permutation a_book b_book a_rollback b_seats
permutation a_book b_book_two a_commit b_seats
permutation a_book_two b_book a_commit b_seats
permutation a_book b_book_other a_commit
permutation b_repeatable a_book b_book a_commit b_commit
permutation b_serializable a_book_two a_commit b_book_two b_commit

# A creator of several rows can go on to create one more, while another is queued behind it.
permutation a_book_two b_book_two a_book_more a_commit b_seats
