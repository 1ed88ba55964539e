# A kept plan's parameter types follow DDL that commits while the call waits for it.

setup { CREATE TABLE readings (value integer); }

teardown
{
	DROP TABLE readings;
	DELETE FROM idempotency.keys WHERE scope = 'ddl';
}

session a
setup { BEGIN; }
step a_lock { LOCK TABLE readings; }
step a_alter { ALTER TABLE readings ALTER value TYPE numeric; }
step a_commit { COMMIT; }

session b
step b_whole
{
	SELECT result FROM idempotency.execute('ddl', '1', 'INSERT INTO readings VALUES ($1) RETURNING *', '[1]');
}
step b_fraction
{
	SELECT result FROM idempotency.execute('ddl', '2', 'INSERT INTO readings VALUES ($1) RETURNING *', '[1.5]');
}

permutation b_whole a_lock b_fraction a_alter a_commit
