# Waits that run out, lost connections, two-phase commit and standbys.
use strict;
use warnings;

use Test::More;
use TestNode qw(start_node start_standby);
use Time::HiRes qw(time);

my $node = start_node('primary', allows_streaming => 1, conf => <<~'CONF');
	max_prepared_transactions = 2
	search_path = 'public, idempotency'
	CONF

# The output, then the SQLSTATE of any error.
sub outcome
{
	my ($sql, $server) = @_;
	my (undef, $out, $err) = ($server // $node)->psql('postgres', "\\set VERBOSITY sqlstate\n$sql");
	return $out . ($err =~ /ERROR:\s+(\w{5})/ ? $1 : $err);
}

sub wait_until_blocked
{
	$node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted')
	  or BAIL_OUT('no session is waiting');
	return;
}

# A key is kept by a lock until it is finished, and by its row after that.
for my $call (qw(claim once))
{
	my $holder = $node->background_psql('postgres');
	my $pid    = $holder->query_safe('SELECT pg_backend_pid()');
	$holder->query_safe("BEGIN; SELECT $call('wait', '$call')");

	is(outcome("SELECT once('wait', '$call', wait => '0')"), 'ID002', "$call: no wait");
	my $start = time;
	is(outcome("SELECT once('wait', '$call', wait => '200ms')"), 'ID002', "$call: wait runs out");
	cmp_ok(time - $start, '>=', 0.2, "$call: and not early");
	is(outcome("SELECT once_batch('wait', '{a,$call}', wait => '10ms')"), 'ID002', "$call: batch");
	is(outcome("SELECT execute('wait', '$call', 'SELECT', wait => '10ms')"),
		'ID002', "$call: execute");
	is(outcome("SET lock_timeout = 20; SELECT once('wait', '$call')"),
		'55P03', "$call: lock_timeout applies");
	is(outcome("SET statement_timeout = 200; SELECT once('wait', '$call', wait => '1 hour')"),
		'57014', "$call: statement_timeout cuts a bounded wait short");

	my $waiter = $node->background_psql('postgres');
	$waiter->query_until(qr/sent/, "\\echo sent\nSELECT once('wait', '$call');\n");
	wait_until_blocked();
	$node->safe_psql('postgres', "SELECT pg_terminate_backend($pid)");
	is($waiter->query_safe(''), 't', "$call: a lost connection hands the key to the waiter");
	$_->quit for $holder, $waiter;
}
is(outcome("SELECT state FROM lookup('wait', 'a')"), 'missing', 'a busy batch records nothing');

{
	my $holder = $node->background_psql('postgres');
	my $waiter = $node->background_psql('postgres');

	$holder->query_safe("BEGIN; SELECT claim('wait', 'bounded')");
	$waiter->query_until(qr/sent/,
		"\\echo sent\nSELECT result FROM claim('wait', 'bounded', wait => '1 hour');\n");
	$node->poll_query_until('postgres', <<~'SQL') or BAIL_OUT('no session is waiting');
		SELECT count(*) > 0 FROM pg_stat_activity
		WHERE query LIKE 'SELECT result%' AND state = 'active' AND wait_event IS NOT NULL
		SQL
	$holder->query_safe("SELECT complete('wait', 'bounded', '7'); COMMIT");
	is($waiter->query_safe(''), '7', 'a bounded wait ends when the holder commits');

	# Only the second session looks for the deadlock, so it is the one that fails.
	$holder->query_safe("SET deadlock_timeout = '1h'; BEGIN; SELECT claim('deadlock', 'a')");
	$waiter->query_safe("SET deadlock_timeout = 10; BEGIN; SELECT claim('deadlock', 'b')");
	$holder->query_until(qr/sent/, "\\echo sent\nSELECT once('deadlock', 'b');\n");
	wait_until_blocked();
	is( $waiter->query_safe(<<~'SQL'), '40P01', 'a deadlock on keys is detected');
		DO $$ BEGIN PERFORM once('deadlock', 'a');
		EXCEPTION WHEN OTHERS THEN PERFORM set_config('test.state', SQLSTATE, true); END $$;
		SHOW test.state; ROLLBACK
		SQL
	is($holder->query_safe(''), 't', 'and the other session goes on');
	$_->quit for $holder, $waiter;
}

is(outcome("BEGIN; SELECT claimed FROM claim('2pc', 'k'); PREPARE TRANSACTION 'p'"),
	'tID009', 'an unfinished claim cannot be prepared');
for my $end ([ ROLLBACK => 'missing' ], [ COMMIT => 'completed' ])
{
	is( outcome(<<~'SQL'), "t\n1\ntID002", 'a prepared key is busy, even for its own session');
		BEGIN; SELECT claimed FROM claim('2pc', 'k'); SAVEPOINT s; SELECT complete('2pc', 'k', '1');
		PREPARE TRANSACTION 'p';
		SELECT NOT forget('2pc', 'other');
		SELECT once('2pc', 'k', wait => '0');
		SQL
	is(outcome("$end->[0] PREPARED 'p'; SELECT state FROM lookup('2pc', 'k')"),
		$end->[1], "$end->[0] PREPARED");
}

my $token   = outcome("SELECT issue_token('standby')");
my $standby = start_standby('standby', $node);
outcome("SELECT once('standby', 'done', '1'), execute('standby', 'executed', 'SELECT 1')");
$node->wait_for_catchup($standby);
for my $case (
	[ "claimed, result FROM claim('2pc', 'k')",                   'f|1' ],
	[ "once('standby', 'done', '1')",                             'f' ],
	[ "once('standby', 'done', '2')",                             'ID001' ],
	[ "count(*) FROM once_batch('standby', '{done}')",            '0' ],
	[ "executed FROM execute('standby', 'executed', 'SELECT 1')", 'f' ],
	[ "state FROM lookup('standby', 'done')",                     'completed' ],
	[ "state FROM lookup_batch('standby', '{new}')",              'missing' ],
	[ "claim('standby', 'new')",                                  '25006' ],
	[ "once('standby', 'new')",                                   '25006' ],
	[ "execute('standby', 'new', 'SELECT 1')",                    '25006' ],
	[ "redeem('standby', '$token')",                              '25006' ],
	[ "issue_token('standby')",                                   '25006' ],
	[ "forget('standby', 'done')",                                '25006' ])
{
	is(outcome("SELECT $case->[0]", $standby), $case->[1], "standby: $case->[0]");
}

done_testing();
