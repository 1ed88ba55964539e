# pg_repack rebuilds the extension's tables while clients use them. No call fails, and no key is lost.
use strict;
use warnings;

use IPC::Run ();
use PostgreSQL::Test::Utils qw(run_command);
use Programs qw(wait_until);
use Session;
use Test::More;
use TestNode qw(start_node corruption);

# Debian keeps it beside the server's own programs.
my ($bindir) = run_command([qw(pg_config --bindir)]);
plan skip_all => 'pg_repack is not installed' if !-x "$bindir/pg_repack";

my $node = start_node('repack', conf => "search_path = 'public, idempotency'");
my @repack = (
	"$bindir/pg_repack", qw(--no-kill-backend --no-analyze --host=127.0.0.1 --dbname=postgres),
	'--port=' . $node->port);

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION pg_repack;
	CREATE ROLE app;
	SELECT grant_access('app');
	SELECT count(*) FROM once_batch('old', ARRAY(SELECT generate_series(1, 20000)::text));
	SQL

my $client = Session->new($node);
my ($rounds, $logged_rounds) = (0, 0);

# Inserts, updates and deletes rows of all three tables. A call that fails ends the test.
sub play_round
{
	$rounds++;
	$logged_rounds += $client->query("SELECT count(*) > 0 FROM pg_trigger WHERE tgname = 'repack_trigger'") eq 't';
	$client->query($_) for (
		"SELECT once('new', '$rounds'), forget('old', '$rounds')",
		"SELECT checkpoint('lease', '$rounds', fence, 'step', '$rounds') FROM lease('lease', '$rounds', '1 hour')",
		"SELECT submit('task', 'dropped', lane => 'lane'), submit('task', '$rounds', lane => 'lane')",
		"SELECT forget('task', 'dropped')",
		"SELECT complete(scope, key, '$rounds', fence) FROM take('task', '1 hour')");
	return;
}

sub check_keys
{
	my ($name) = @_;

	is( $client->query(<<~"SQL"), "$rounds|$rounds|$rounds|0|" . (20_000 - $rounds), "$name: every write is there");
		SELECT count(*) FILTER (WHERE (lookup('new', n::text)).state = 'completed'),
		       count(*) FILTER (WHERE (lookup('task', n::text)).result = to_jsonb(n)),
		       (SELECT count(*) FROM pending WHERE steps -> 'step' = key::jsonb),
		       count(*) FILTER (WHERE (lookup('old', n::text)).state <> 'missing'),
		       (SELECT count(*) FROM keys WHERE scope = 'old')
		FROM generate_series(1, $rounds) AS n
		SQL
	is(corruption($node), '', "$name: the tables and indexes are sound");
	return;
}

sub storage { return $client->query("SELECT pg_relation_filenode('keys')") }

# pg_repack waits for older transactions after it has put its trigger on a table, and before it swaps.
sub start_held_repack
{
	my ($table) = @_;
	my $blocker = Session->new($node);

	$blocker->query('BEGIN; SELECT 1');
	my $run = IPC::Run::start([ @repack, "--table=idempotency.$table" ], '<', \undef, '>&', \my $output);
	wait_until('pg_repack has copied the table',
		sub { $node->safe_psql('postgres', "SELECT to_regclass('repack.table_' || '$table'::regclass::oid)") ne '' });
	return ($run, $blocker);
}

$client->query('SET ROLE app');
my $before = storage();
for my $table (qw(keys _work _lane_checks))
{
	my ($run, $blocker) = start_held_repack($table);

	play_round() for 1 .. 10;
	$blocker->quit;
	play_round() while $run->pumpable && $run->pump_nb && $rounds < 5000;
	ok($run->finish, "pg_repack of $table succeeds");
}
isnt(storage(), $before, 'the keys have new storage');
cmp_ok($logged_rounds, '>=', 30, 'calls ran while pg_repack logged changes');
check_keys('after pg_repack');

my ($run, $blocker) = start_held_repack('keys');
$run->signal('KILL');
$run->finish;
$blocker->quit;
$logged_rounds = 0;
play_round() for 1 .. 10;
is($logged_rounds, 10, 'a killed pg_repack leaves its trigger behind');
check_keys('after a killed pg_repack');

done_testing();
