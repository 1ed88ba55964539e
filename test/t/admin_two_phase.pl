# Prepared transactions hold their keys across a crash.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node ask await_waiters);

# A call that wrongly waits for a prepared transaction would otherwise wait forever.
my $node = start_node('two_phase', conf => <<~'CONF');
	max_prepared_transactions = 5
	search_path = 'public, idempotency'
	statement_timeout = 60s
	CONF

Session->new($node)->fails_with(q{BEGIN; SELECT claim('s', 'open'); PREPARE TRANSACTION 'open'},
	qr/ID009 .* was claimed but not finished/, 'an unfinished claim cannot be prepared');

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

Session->new($node)->fails_with("SELECT once('committed', '$_', wait => '0')",
	qr/ID002 .* Another open transaction holds it/, "key $_ is busy after the crash")
  for qw(1 2 100 lease);
is(ask(q{SELECT count(*) FROM take('committed', '1 hour')}), 0, 'the task is not taken again');
is(ask('CALL purge()'), 0, 'purge neither waits nor deletes');

my $waiter = Session->new($node);
$waiter->start("SELECT claimed, result FROM claim('committed', '100')");
await_waiters($node, 1);
$node->safe_psql('postgres', "COMMIT PREPARED 'committed'; ROLLBACK PREPARED 'aborted'");
is($waiter->transcript, 'f|100', 'a waiting duplicate gets the result');
$waiter->quit;

my $new_keys = q{SELECT count(*) FROM generate_series(1, 100) g WHERE once('%s', g::text)};
is(ask(sprintf $new_keys, 'committed'), 0,   'committed keys replay');
is(ask(sprintf $new_keys, 'aborted'),   100, 'aborted keys are new');
is(ask(q{SELECT scope, key, state FROM pending ORDER BY 1}),
	"aborted|task|queued\ncommitted|lease|running", 'leases and tasks follow their transactions');

my $open = Session->new($node);
my $is_brief = q{SELECT expires_at < now() + '2 days' FROM once('policy', '%1$s'), lookup('policy', '%1$s')};
ask(q{BEGIN; SELECT configure('policy', ttl => '1 day'); PREPARE TRANSACTION 'policy'});
is($open->ask(sprintf $is_brief, 'before'), 'f', 'a prepared policy does not count yet');
$node->safe_psql('postgres', q{COMMIT PREPARED 'policy'});
is($open->ask(sprintf $is_brief, 'after'), 't', 'it reaches an open session when it commits');

done_testing();
