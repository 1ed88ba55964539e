# Purges and table maintenance while clients race for keys that keep expiring.
use strict;
use warnings;

use Programs qw(use_database start_program kill_program);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;
use TestNode qw(start_node corruption ask);

my $node = start_node('load', conf => "synchronous_commit = off\nsearch_path = 'public, idempotency'");
my $directory = PostgreSQL::Test::Utils::tempdir();
use_database($node->port, 'postgres');

sub start_clients
{
	my ($name, $clients, $script) = @_;
	append_to_file("$directory/$name", $script);
	local $ENV{PGAPPNAME} = $name;
	return start_program('pgbench', '--no-vacuum', "--client=$clients", '--time=600',
		"--file=$directory/$name");
}

# pgbench drops a client at its first error.
sub stop_clients
{
	my ($program, $name, $clients) = @_;
	my $count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = '$name'";

	is(ask($count), $clients, "$name: no client met an error");
	kill_program($program);
	$node->poll_query_until('postgres', $count, 0) or die;
	return;
}

ask(<<~'SQL');
	CREATE TABLE answers (n integer, executed boolean, result jsonb);
	CREATE SEQUENCE calls;
	CREATE FUNCTION call(scope text, n bigint) RETURNS void LANGUAGE sql AS $$
		INSERT INTO answers SELECT n, * FROM execute(scope, n::text, 'SELECT gen_random_uuid()')
	$$;
	CREATE FUNCTION next_turn() RETURNS bigint LANGUAGE sql AS $$
		SELECT pg_advisory_xact_lock(0);
		SELECT once('race', (turn / 4)::text, ttl => '1us') FROM nextval('calls') turn WHERE turn % 4 = 0;
		SELECT currval('calls') / 4
	$$;
	SQL
my $disagreements = <<~'SQL';
	SELECT count(*) FROM (SELECT FROM answers GROUP BY n
	HAVING count(*) FILTER (WHERE executed) <> 1 OR count(DISTINCT result) <> 1) AS wrong
	SQL

# Each key expires just before four callers reach it, so that they meet the purge there.
for my $spi (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$spi";
	ask('TRUNCATE answers, keys; ALTER SEQUENCE calls RESTART');
	my $purges = start_clients("purge_$spi", 1, "CALL purge(3);\n");
	my $racers = start_clients("race_$spi",  4, <<~'SQL');
		SELECT next_turn() AS turn \gset
		SELECT call('race', :turn);
		SQL
	$node->poll_query_until('postgres', 'SELECT count(*) >= 2000 FROM answers') or die;
	stop_clients($racers, "race_$spi",  4);
	stop_clients($purges, "purge_$spi", 1);
	is(ask($disagreements), 0, "force_spi $spi: one caller ran each key, and the rest replayed it");
}

ask('TRUNCATE answers, keys; ALTER SEQUENCE calls RESTART');
my $clients = start_clients('maintenance', 3, <<~'SQL');
	SELECT call('load', nextval('calls') / 3);
	SELECT call('load', (random() * currval('calls') / 3)::integer);
	SELECT once('brief', (random() * 50)::integer::text, ttl => '1ms');
	SELECT submit('tasks', gen_random_uuid()::text, lane => 'lane');
	SELECT complete(scope, key, fence => fence) FROM take('tasks', '1 hour');
	SQL
for my $command (
	'CREATE INDEX by_expiry ON keys (expires_at)',
	"CREATE INDEX CONCURRENTLY by_hash ON keys (md5(key)) WHERE scope = 'load'",
	'CREATE INDEX by_range ON keys USING brin (expires_at)',
	('REINDEX TABLE CONCURRENTLY keys', 'VACUUM FULL keys', 'REINDEX TABLE CONCURRENTLY _work',
		'VACUUM FULL _work', 'CALL purge()', 'VACUUM keys') x 2)
{
	my $goal = ask('SELECT count(*) + 40 FROM answers');
	ask($command);
	$node->poll_query_until('postgres', "SELECT count(*) >= $goal FROM answers") or die;
}
stop_clients($clients, 'maintenance', 3);
is(ask($disagreements), 0,  'maintenance: one caller ran each key, and the rest replayed it');
is(corruption($node),   '', "amcheck is clean, the user's indexes included");

done_testing();
