# Prepared transactions hold their keys across a crash.
use strict;
use warnings;

use Test::More;
use TestNode qw(start_node);

# A call that wrongly waits for a prepared transaction would otherwise wait forever.
my $node = start_node('two_phase', conf => <<~'CONF');
	max_prepared_transactions = 5
	search_path = 'public, idempotency'
	statement_timeout = 60s
	CONF

sub ask
{
	my ($sql) = @_;
	my (undef, $out, $error) =
	  $node->psql('postgres', $sql, extra_params => ['--set=VERBOSITY=sqlstate']);
	return $error =~ /ERROR:\s+(\w+)/ ? $1 : $out;
}

is(ask(q{BEGIN; SELECT claim('s', 'open'); PREPARE TRANSACTION 'open'}),
	'ID009', 'an unfinished claim cannot be prepared');

for my $scope (qw(committed aborted))
{
	# More claims than a transaction keeps locks for, and one that replaces an expired row.
	$node->safe_psql('postgres', <<~"SQL");
		SELECT once('$scope', '1', ttl => '1us'), submit('$scope', 'task');
		BEGIN;
		SELECT claim('$scope', g::text) FROM generate_series(1, 100) g;
		SAVEPOINT finishing;
		SELECT complete('$scope', g::text, to_jsonb(g)) FROM generate_series(1, 100) g;
		SELECT lease('$scope', 'lease', '1 hour');
		SELECT complete(scope, key, '"done"', fence) FROM take('$scope', '1 hour');
		PREPARE TRANSACTION '$scope';
		SQL
}

$node->stop('immediate');
$node->start;

is(ask("SELECT once('committed', '$_', wait => '0')"), 'ID002', "key $_ is busy after the crash")
  for qw(1 2 100 lease);
is(ask(q{SELECT count(*) FROM take('committed', '1 hour')}), 0, 'the task is not taken again');
is(ask('CALL purge()'), 0, 'purge neither waits nor deletes');

my $waiter = $node->background_psql('postgres');
$waiter->query_until(qr/sent/, "\\echo sent\nSELECT claimed, result FROM claim('committed', '100');\n");
$node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted') or die;
$node->safe_psql('postgres', "COMMIT PREPARED 'committed'; ROLLBACK PREPARED 'aborted'");
is($waiter->query(''), 'f|100', 'a waiting duplicate gets the result');
$waiter->quit;

my $new_keys = q{SELECT count(*) FROM generate_series(1, 100) g WHERE once('%s', g::text)};
is(ask(sprintf $new_keys, 'committed'), 0,   'committed keys replay');
is(ask(sprintf $new_keys, 'aborted'),   100, 'aborted keys are new');
is(ask(q{SELECT scope, key, state FROM pending ORDER BY 1}),
	"aborted|task|queued\ncommitted|lease|running", 'leases and tasks follow their transactions');

done_testing();
