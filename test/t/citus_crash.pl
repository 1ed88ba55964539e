# A key and its work on different nodes, one of which dies during the commit.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster key_on value_on);
use TestNode qw(await_true await_waiters);

my ($coordinator, $key_node, $work_node) = start_cluster(conf => 'wal_writer_delay = 10s');

# A connection of its own each time, since nodes restart.
sub ask
{
	my ($sql) = @_;
	return Session->new($coordinator)->ask($sql);
}

# The trigger lets a test hold up the commit on the node that has the payment.
is(ask(<<~'SQL'), q{}, 'set up');
	SELECT distribute();
	CREATE TABLE local_payments (scope text);
	CREATE TABLE payments (account integer, scope text);
	SELECT create_distributed_table('payments', 'account');
	CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
	    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	SET citus.enable_unsafe_triggers = on;
	CREATE CONSTRAINT TRIGGER pause AFTER INSERT ON payments INITIALLY DEFERRED
	    FOR EACH ROW EXECUTE FUNCTION pause()
	SQL
my $key     = key_on($key_node);
my $account = value_on($work_node, 'payments', 'n');
my $nearby  = value_on($work_node, 'keys',     q{'k' || n});

sub pay
{
	my ($scope, $wait) = @_;
	return "SELECT executed FROM execute('$scope', '$key', "
	  . "\$\$INSERT INTO payments VALUES ($account, '$scope')\$\$, wait => '@{[ $wait // '3 min' ]}')";
}

sub recorded
{
	my ($scope, $table) = @_;
	return ask(<<~"SQL");
		SELECT state FROM lookup('$scope', '$key'); SELECT count(*) FROM $table WHERE scope = '$scope'
		SQL
}

# Returns once the key's node has done its part of the commit, and the work's node has not.
# Reading that node first is what would make Citus, left alone, commit in one phase.
sub pause_in_commit
{
	my ($scope) = @_;
	my ($gate, $client) = map { Session->new($_) } $work_node, $coordinator;
	$gate->ask('SELECT pg_advisory_lock(1)');
	$client->ask("BEGIN; SELECT lookup('other', '$nearby'); @{[ pay($scope) ]}");
	$client->start('SET LOCAL client_min_messages = error; COMMIT');
	await_waiters($work_node, 1);
	await_true($key_node,
		"EXISTS (TABLE pg_prepared_xacts) OR (lookup('$scope', '$key')).state = 'completed'");
	return ($gate, $client);
}

sub recover
{
	my ($node) = @_;
	$node->start;
	$coordinator->safe_psql('postgres', 'SELECT recover_prepared_transactions()');
	return;
}

sub set_standby
{
	my ($node, $name) = @_;
	$node->safe_psql('postgres', "ALTER SYSTEM SET synchronous_standby_names = '$name'");
	$node->restart;
	return;
}

{
	my ($gate, $client) = pause_in_commit('neither');
	$work_node->stop('immediate');
	like($client->transcript, qr/\b[0-9A-Z]{5}$/, q{the commit fails when the work's node dies});
	recover($work_node);
	is(recorded('neither', 'payments'), 'missing 0', 'and leaves neither key nor work');
	is(ask(pay('neither')),             't',         'so the retry runs');
}

{
	my ($gate, $client) = pause_in_commit('both');
	$key_node->stop('immediate');
	$gate->ask('SELECT pg_advisory_unlock(1)');
	$client->transcript;
	$key_node->start;
	is(recorded('both', 'payments'), 'missing 1', q{the key's node dies after it prepared});
	Session->new($coordinator)->fails_with(pay('both', '100 ms'),
		qr/ID002 .* Another open transaction holds it/, 'until recovery the key is busy, not free');
	is(ask('SELECT recover_prepared_transactions()'), 1,             'Citus finishes the commit');
	is(recorded('both', 'payments'),                  'completed 1', 'which leaves both');
	is(ask(pay('both')),                              'f',           'so the retry replays');
}

{
	my $client = Session->new($coordinator);
	$client->ask("BEGIN; @{[ pay('early') ]}");
	$key_node->stop('immediate');
	isnt($client->ask('COMMIT'), q{}, q{the commit fails when the key's node died before it});
	recover($key_node);
	is(recorded('early', 'payments'), 'missing 0', 'and leaves neither');
}

my $pay_locally = q{SELECT execute('%1$s', '%2$s', $$INSERT INTO local_payments VALUES ('%1$s')$$)};
ask('SET synchronous_commit = off;' . sprintf $pay_locally, 'async', $key);
$coordinator->stop('immediate');
recover($coordinator);
is(recorded('async', 'local_payments'), 'completed 1', 'an asynchronous commit loses no local work');

# A standby that never answers holds the key's node just after its part of the commit.
set_standby($key_node, 'absent');
my $stuck = q{FROM pg_stat_activity WHERE wait_event = 'SyncRep'};
{
	my $client = Session->new($coordinator);
	$client->start(sprintf $pay_locally, 'local', $key);
	await_true($key_node, "count(*) > 0 $stuck");
	$coordinator->stop('immediate');
}
set_standby($key_node, q{});
recover($coordinator);
is(recorded('local', 'local_payments'), 'missing 0', 'work on a dead coordinator takes its key along');

set_standby($key_node, 'absent');
is(recorded('both', 'payments'), 'completed 1', 'lookup does not wait for a standby');
for my $replay (pay('both'), "BEGIN; @{[ pay('both') ]}; COMMIT")
{
	my $client = Session->new($coordinator);
	$client->start("SET client_min_messages = error; $replay");
	await_true($key_node, "count(*) = 1 $stuck");
	$key_node->safe_psql('postgres', "SELECT pg_cancel_backend(pid) $stuck");
	is($client->transcript, 'f', q{a replay waits for the standby of the key's node});
}

done_testing();
