# Waits that run out, lost connections, two-phase commit and standbys.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node start_standby ask await_waiters);
use Time::HiRes qw(time);

my $node = start_node('primary', allows_streaming => 1, conf => <<~'CONF');
	max_prepared_transactions = 2
	search_path = 'public, idempotency'
	CONF

my $BUSY      = qr/ID002 .* Another open transaction holds it/;
my $READ_ONLY = qr/25006 cannot write idempotency key /;

# A key is kept by a lock until it is finished, and by its row after that.
for my $call (qw(claim once))
{
	my $holder = Session->new($node);
	my $caller = Session->new($node);
	my $pid    = $holder->backend;
	$holder->query("BEGIN; SELECT $call('wait', '$call')");

	$caller->fails_with("SELECT once('wait', '$call', wait => '0')",
		$BUSY, "$call: no wait");
	my $start = time;
	$caller->fails_with("SELECT once('wait', '$call', wait => '200ms')",
		$BUSY, "$call: wait runs out");
	cmp_ok(time - $start, '>=', 0.2, "$call: and not early");
	$caller->fails_with("SELECT once_batch('wait', '{a,$call}', wait => '10ms')",
		$BUSY, "$call: batch");
	$caller->fails_with("SELECT execute('wait', '$call', 'SELECT', wait => '10ms')",
		$BUSY, "$call: execute");
	$caller->fails_with("SET lock_timeout = 20; SELECT once('wait', '$call')",
		qr/55P03 .* lock timeout/, "$call: lock_timeout applies");
	$caller->fails_with("RESET lock_timeout; SET statement_timeout = 200; SELECT once('wait', '$call', wait => '1 hour')",
		qr/57014 .* statement timeout/, "$call: statement_timeout cuts a bounded wait short");

	my $waiter = Session->new($node);
	$waiter->start("SELECT once('wait', '$call')");
	await_waiters($node, 1);
	$node->safe_psql('postgres', "SELECT pg_terminate_backend($pid)");
	is($waiter->transcript, 't', "$call: a lost connection hands the key to the waiter");
	$_->quit for $holder, $waiter;
}
is(ask("SELECT state FROM lookup('wait', 'a')"), 'missing', 'a busy batch records nothing');

{
	my $holder = Session->new($node);
	my $waiter = Session->new($node);

	$holder->query("BEGIN; SELECT claim('wait', 'bounded')");
	$waiter->start("SELECT result FROM claim('wait', 'bounded', wait => '1 hour')");
	$node->poll_query_until('postgres', <<~'SQL') or BAIL_OUT('no session is waiting');
		SELECT count(*) > 0 FROM pg_stat_activity
		WHERE query LIKE 'SELECT result%' AND state = 'active' AND wait_event IS NOT NULL
		SQL
	$holder->query("SELECT complete('wait', 'bounded', '7'); COMMIT");
	is($waiter->transcript, '7', 'a bounded wait ends when the holder commits');

	# Only the second session looks for the deadlock, so it is the one that fails.
	$holder->query("SET deadlock_timeout = '1h'; BEGIN; SELECT claim('deadlock', 'a')");
	$waiter->query("SET deadlock_timeout = 10; BEGIN; SELECT claim('deadlock', 'b')");
	$holder->start("SELECT once('deadlock', 'b')");
	await_waiters($node, 1);
	is( $waiter->ask(<<~'SQL'), '40P01', 'a deadlock on keys is detected');
		DO $$ BEGIN PERFORM once('deadlock', 'a');
		EXCEPTION WHEN OTHERS THEN PERFORM set_config('test.state', SQLSTATE, true); END $$;
		SHOW test.state; ROLLBACK
		SQL
	is($holder->transcript, 't', 'and the other session goes on');
	$_->quit for $holder, $waiter;
}

my $session = Session->new($node);
is($session->ask("BEGIN; SELECT claimed FROM claim('2pc', 'k'); PREPARE TRANSACTION 'p'"),
	't ID009', 'an unfinished claim cannot be prepared');
like($session->messages, qr/was claimed but not finished/, 'and the error says why');
for my $end ([ ROLLBACK => 'missing' ], [ COMMIT => 'completed' ])
{
	is( $session->ask(<<~'SQL'), 't 1 t ID002', 'a prepared key is busy, even for its own session');
		BEGIN; SELECT claimed FROM claim('2pc', 'k'); SAVEPOINT s; SELECT complete('2pc', 'k', '1');
		PREPARE TRANSACTION 'p';
		SELECT NOT forget('2pc', 'other');
		SELECT once('2pc', 'k', wait => '0');
		SQL
	like($session->messages, $BUSY, 'because the prepared transaction holds it');
	is(ask("$end->[0] PREPARED 'p'; SELECT state FROM lookup('2pc', 'k')"),
		$end->[1], "$end->[0] PREPARED");
}

my $token   = ask("SELECT issue_token('standby')");
my $standby = start_standby('standby', $node);
ask("SELECT once('standby', 'done', '1'), execute('standby', 'executed', 'SELECT 1')");
$node->wait_for_catchup($standby);
for my $case (
	[ "claimed, result FROM claim('2pc', 'k')",                   'f|1' ],
	[ "once('standby', 'done', '1')",                             'f' ],
	[ "once('standby', 'done', '2')",                             qr/ID001 .* It was completed at/ ],
	[ "count(*) FROM once_batch('standby', '{done}')",            '0' ],
	[ "executed FROM execute('standby', 'executed', 'SELECT 1')", 'f' ],
	[ "state FROM lookup('standby', 'done')",                     'completed' ],
	[ "state FROM lookup_batch('standby', '{new}')",              'missing' ],
	[ "claim('standby', 'new')",                                  $READ_ONLY ],
	[ "once('standby', 'new')",                                   $READ_ONLY ],
	[ "execute('standby', 'new', 'SELECT 1')",                    $READ_ONLY ],
	[ "redeem('standby', '$token')",                              $READ_ONLY ],
	[ "issue_token('standby')",                                   $READ_ONLY ],
	[ "forget('standby', 'done')",                                $READ_ONLY ])
{
	my ($query, $expected) = @$case;
	my $reader = Session->new($standby);

	if (ref $expected) { $reader->fails_with("SELECT $query", $expected, "standby: $query") }
	else               { is($reader->ask("SELECT $query"), $expected, "standby: $query") }
}

done_testing();
