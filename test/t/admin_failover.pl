# A synchronous standby: what it answers, what a replay waits for, and life after promotion.
use strict;
use warnings;

use Session;
use Specimens qw(create_tables add_specimens check_specimens);
use Test::More;
use TestNode qw(start_node start_standby);

my $primary = start_node('primary', preload => 1, allows_streaming => 1);
create_tables($primary);
my $standby = start_standby('standby', $primary);

sub set
{
	my ($node, $name, $value) = @_;
	$node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'");
	$node->reload;
	return;
}

set($primary, 'synchronous_standby_names', '*');
$primary->poll_query_until('postgres', "SELECT sync_state = 'sync' FROM pg_stat_replication") or die;

# Starts the call, and returns whether it then waits for the standby instead of finishing.
sub waits_for_standby
{
	my ($session, $sql) = @_;
	my $its = "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND query = \$\$$sql;\$\$";

	$session->start($sql);
	$primary->poll_query_until('postgres', "SELECT wait_event = 'SyncRep' OR state = 'idle' $its")
	  or die;
	return $primary->safe_psql('postgres', "SELECT wait_event = 'SyncRep' $its") eq 't';
}

for my $spi (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$spi";
	my $call = "SELECT idempotency.once('cancelled', '$spi')";
	my ($first, $retry) = map { Session->new($primary) } 1 .. 2;

	$standby->stop;
	waits_for_standby($first, $call) or die 'the first request did not wait';
	$primary->safe_psql('postgres',
		"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
	$first->quit;

	is($primary->safe_psql('postgres', "SET synchronous_commit = local; $call"),
		'f', "force_spi $spi: a replay follows its own synchronous_commit");
	is($primary->safe_psql('postgres', "BEGIN READ ONLY; $call; COMMIT"),
		'f', "force_spi $spi: a read-only replay does not wait");
	ok(waits_for_standby($retry, "$call AS retried"),
		"force_spi $spi: a replay waits for the standby");
	$standby->start;
	is($retry->transcript, 'f', "force_spi $spi: and is answered once it is back");
	$retry->quit;
}

$primary->safe_psql('postgres', "SELECT idempotency.forget('cancelled', 'on')");
$primary->wait_for_catchup($standby);
is($standby->safe_psql('postgres', "SELECT idempotency.once('cancelled', 'off')"),
	'f', 'a standby replays');
for my $write ("SELECT idempotency.once('s', 'new')", 'CALL idempotency.purge()')
{
	my (undef, undef, $error) = $standby->psql('postgres', "\\set VERBOSITY verbose\n$write");
	like($error, qr/25006.*primary server/s, "a standby refuses $write");
}
my $launchers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'idempotency launcher'";
is($standby->safe_psql('postgres', $launchers), 0, 'and runs no purges');

# No catching up: whatever was acknowledged must be there already.
my $known = add_specimens($primary);
$primary->stop('immediate');
$standby->promote;
check_specimens($standby, 'postgres', $known, 'promoted');

$standby->safe_psql('postgres', "SELECT idempotency.once('brief', 'k', ttl => '1us')");
set($standby, 'idempotency.purge_interval', '1s');
ok( $standby->poll_query_until(
		'postgres', "SELECT count(*) = 0 FROM idempotency.keys WHERE scope = 'brief'"),
	'purges begin after promotion');

done_testing();
