# await, with other connections doing the work.
use strict;
use warnings;

use Test::More;

use Session;
use TestNode qw(start_node);

my $node = start_node('await');
my $worker = Session->new($node);
my @clients = map { Session->new($node) } 1 .. 3;

sub sleeping
{
	my $pid = shift->backend;

	return $node->poll_query_until('postgres',
		"SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
}

sub send_job
{
	my ($client, $scope, $job) = @_;
	my $run_id = $client->query("SELECT run_id FROM submit('$scope', '$job', priority => $job) WHERE submitted");

	$client->start("SELECT result FROM await('$scope', '$job', '1 hour', '$run_id')");
	sleeping($client) or die "await did not wait\n";
	return;
}

sub work_once
{
	my ($scope) = @_;

	return $worker->query(
		"SELECT key FROM take('$scope', '1 hour'), complete(scope, key, to_jsonb('new ' || key), fence)");
}

# An older run's result lies under key 2 of each scope, expired but not purged.
$worker->query("SELECT count(*) FROM unnest('{series,parallel}'::text[]) AS scope, "
	  . "execute(scope, '2', 'SELECT 1', ttl => '1 microsecond')");

for my $job (1 .. 3)
{
	send_job($clients[0], 'series', $job);
	work_once('series');
	is($clients[0]->outcome, qq("new $job"), "job $job of a series gets its own result");
}

send_job($clients[ $_ - 1 ], 'parallel', $_) for 1 .. 3;
for my $job (3, 2, 1)
{
	work_once('parallel');
	is($clients[ $job - 1 ]->outcome, qq("new $job"), "job $job of three at once gets its own result");
}

# The caller learns of a new run before that commits, so the older result is still there to see.
my $client = $clients[0];
my $run_id = $worker->query("BEGIN; "
	  . "DO \$\$ BEGIN PERFORM forget('series', '1'); END \$\$; SELECT run_id FROM submit('series', '1')");
$client->start("SELECT result FROM await('series', '1', '1 hour', '$run_id')");
ok(sleeping($client), "await passes over another run's result, and shows a wait event");
$worker->query("SELECT complete(scope, key, '\"newer\"', fence) FROM take('series', '1 hour'); COMMIT");
is($client->outcome, '"newer"', 'and returns its own');

$client->start("SELECT result FROM await('series', 'claimed', '1 hour')");
sleeping($client);
$worker->query("BEGIN; SELECT claim('series', 'claimed'); SELECT complete('series', 'claimed', '7'); COMMIT");
is($client->outcome, '7', 'await waits for a key that does not exist yet');

my $forever = "SELECT result FROM await('series', 'never', '1 hour')";
$client->start($forever);
sleeping($client);
$worker->query('SELECT pg_cancel_backend(' . $client->backend . ')');
is($client->outcome, '57014', 'await answers a cancel');
like($client->messages, qr/due to user request/, 'and says so');

$client->query("BEGIN; SET LOCAL statement_timeout = '200 ms'");
$client->fails_with($forever, qr/57014 .* statement timeout/, 'await answers statement_timeout');
$client->query('ROLLBACK');

# A slow machine can only make it look less often.
my $scans = "SELECT pg_stat_get_xact_numscans('keys_pkey'::regclass)";
my $before = $client->query("BEGIN; $scans");
$client->query("DO \$\$ BEGIN PERFORM await('series', 'never', '1 s'); EXCEPTION WHEN SQLSTATE 'ID007' THEN END \$\$");
my $looks = $client->query($scans) - $before;
ok($looks >= 1 && $looks <= 40, "await does not spin: $looks looks in a second");

$_->quit for $worker, @clients;
done_testing();
