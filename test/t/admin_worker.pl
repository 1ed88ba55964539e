# The background worker, the counters, and a purge that is interrupted.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node ask);

my $node = start_node('worker', conf => "search_path = 'public, idempotency'");

sub error_of { my ($sql) = @_; return ($node->psql('postgres', $sql))[2] }
sub eventually { my ($sql, $database) = @_; return $node->poll_query_until($database // 'postgres', $sql) }

sub add_expired
{
	my ($count, $database) = @_;
	return ask(<<~"SQL", $database);
		INSERT INTO keys (scope, key, state, expires_at)
		SELECT 'brief', g, 'c', now() FROM generate_series(1, $count) g
		SQL
}

my $backlog = "SELECT count(*) FROM keys WHERE scope = 'brief'";

sub purged
{
	my ($database) = @_;
	local $ENV{PGOPTIONS} = '-c role=none';
	return eventually("SELECT ($backlog) = 0", $database);
}

like(error_of('TABLE counters'), qr/HINT:.*shared_preload_libraries/, 'counters says how to turn it on');

# A purge waits for this lock.
sub block_walk
{
	my $blocker = Session->new($node);
	$blocker->query('BEGIN; LOCK _work');
	return $blocker;
}

# Longer and longer timeouts, until one falls in the middle of the purge.
add_expired(100_000);
my ($timeout, $left, $error) = (10, 100_000, '');
while ($left == 100_000)
{
	$error = error_of("SET statement_timeout = $timeout; CALL purge(100)");
	$left  = ask($backlog);
	$timeout *= 1.5;
}
like($error, qr/statement timeout/, 'a purge is cut off');
cmp_ok($left, '>', 0, 'and its finished batches stay done');

my $blocker = block_walk();
my $purger  = Session->new($node);
$purger->start("CALL purge()");
eventually("SELECT clock_timestamp() - waitstart > '5s' FROM pg_locks WHERE NOT granted") or die;
$blocker->quit;
is($purger->outcome, $left, 'the next one does the rest');
like($purger->messages, qr/^NOTICE 00000 expired idempotency keys purged so far: \d+/,
	'and reports progress when it is slow');
$purger->quit;

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'idempotency'");
$node->restart;
ask("CREATE DATABASE $_") for qw(bare broken odd doomed);
ask('CREATE EXTENSION idempotency', $_) for qw(broken odd doomed);

ask(q{SELECT once('s', 'k', '1'), once('s', 'k', '1'), once('s', 'k'), lease('s', 'l', '1us')});
ask(q{SELECT lease('s', 'l', '1 hour')});
error_of(q{SELECT once('s', 'k', '2')});
my $holder = Session->new($node);
$holder->query(q{BEGIN; SELECT claim('s', 'held')});
error_of(q{SELECT once('s', 'held', wait => '1ms')});
$holder->quit;
add_expired(7);
ask('CALL purge()');
ask(q{SELECT once('s', 'k')}, 'doomed');
is(ask('TABLE counters ORDER BY 1'), "doomed|1|0|0|0|0|0\npostgres|4|2|1|1|1|7",
	'each database has its own counts');

add_expired(10, $_) for qw(postgres broken odd);
ask('ALTER TABLE keys ENABLE ROW LEVEL SECURITY', 'broken');
ask(<<~'SQL', 'odd');
	CREATE FUNCTION trap(name, name) RETURNS boolean LANGUAGE sql AS 'SELECT false';
	CREATE OPERATOR = (FUNCTION = trap, LEFTARG = name, RIGHTARG = name);
	ALTER DATABASE odd SET search_path = public, idempotency, pg_catalog;
	ALTER DATABASE odd SET default_transaction_isolation = serializable;
	ALTER DATABASE odd SET default_transaction_read_only = on;
	CREATE ROLE stranger;
	ALTER DATABASE odd SET role = stranger;
	SQL

$node->append_conf('postgresql.conf', "idempotency.purge_interval = '1s'");
$node->reload;
ok(purged('postgres'), 'the worker follows a reload');
ok(purged('odd'), "whatever a database's own settings, and after an error in another");
is(ask(q{SELECT count(*) FROM keys WHERE scope = 's'}), 2, 'live keys stay');
ok($node->log_contains(qr/has row security/), 'the error is logged');
ask('ALTER TABLE keys DISABLE ROW LEVEL SECURITY', 'broken');
ok(purged('broken'), 'a repaired database is purged');
ok(eventually("SELECT n_tup_del >= 10 FROM pg_stat_all_tables WHERE relid = 'keys'::regclass", 'broken'),
	'autovacuum can see the deletions');

$blocker = block_walk();
add_expired(10, 'broken');
purged('broken') or die;
add_expired(10, 'broken');
ok(purged('broken'), 'a locked table holds up no other database');
$blocker->quit;

ask("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'idempotency launcher'");
add_expired(10);
ok(purged('postgres'), 'a terminated launcher comes back');

# The worker is paused in mid-purge until the command is waiting for it.
sub interrupt_worker
{
	my ($command, $lock_mode) = @_;
	my $session = Session->new($node);
	my $busy    = "FROM pg_stat_activity WHERE datname = 'doomed' AND query LIKE 'purging%'";
	my $gate    = Session->new($node, database => 'doomed');

	$gate->query('BEGIN; LOCK keys; UPDATE keys SET expires_at = now()');
	my ($pid, $deadline) = (undef, time + 60);
	$pid = ask("SELECT pid $busy AND wait_event_type = 'Lock'") while !$pid && time < $deadline;
	$pid or die 'the worker never came';
	kill 'STOP', $pid;
	$gate->query('COMMIT');
	$gate->quit;
	$session->start($command);
	eventually("SELECT count(*) > 0 FROM pg_locks "
		  . "WHERE classid = 'pg_database'::regclass AND mode = '$lock_mode'");
	kill 'CONT', $pid;
	$session->outcome;
	$session->quit;
	return $session->messages eq q{};
}

ask(q{INSERT INTO keys (scope, key, state) SELECT 'brief', g, 'c' FROM generate_series(1, 50000) g},
	'doomed');
ok(interrupt_worker('CREATE DATABASE copied TEMPLATE doomed ALLOW_CONNECTIONS false', 'ShareLock'),
	'CREATE DATABASE goes through');
ask('ALTER DATABASE copied ALLOW_CONNECTIONS true');
cmp_ok(ask($backlog, 'copied'), '>', 0, 'because the worker left before it had finished');
ok(interrupt_worker('DROP DATABASE doomed', 'AccessExclusiveLock'), 'DROP DATABASE goes through');
is(ask('SELECT count(*) FROM _counters() WHERE datid NOT IN (SELECT oid FROM pg_database)'),
	0, 'and frees its counters');

done_testing();
