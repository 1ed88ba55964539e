# What others commit during a rehearsal is not put down to the statement.

setup
{
	CREATE TABLE docs (id int PRIMARY KEY, runs int);
	CREATE SEQUENCE runs;
	INSERT INTO docs VALUES (1, 0), (2, 0);
}

teardown
{
	DROP TABLE docs;
	DROP SEQUENCE runs;
}

session other
setup			{ BEGIN; }
step write		{ UPDATE docs SET runs = 7 WHERE id = 2; INSERT INTO docs VALUES (3, 0); }
step commit		{ COMMIT; }

# Only the second run waits for row 2.
session rehearser
step rehearse
{
	SELECT * FROM idempotency.rehearse($$
		UPDATE docs SET runs = 1 WHERE id = 1;
		SELECT FROM docs WHERE id = (SELECT nextval('runs')) FOR UPDATE$$);
}

permutation write rehearse commit
