# Callers on different nodes that want the same key.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster key_on);
use TestNode qw(await_true await_waiters);
use Time::HiRes qw(time sleep);

my $BUSY = qr/ID002 .* Another open transaction holds it/;

my ($coordinator, @workers) = start_cluster(conf => <<~'CONF');
	deadlock_timeout = 200ms
	CONF
my @nodes = ($coordinator, @workers);
my ($owner, $near, $far) = map { Session->new($_) } @nodes;
is($owner->ask(<<~'SQL'), q{}, 'set up');
	SELECT distribute();
	CREATE TABLE payments (id uuid DEFAULT gen_random_uuid(), n integer);
	SELECT create_distributed_table('payments', 'n');
	CREATE TABLE totals (id integer PRIMARY KEY, total bigint);
	SELECT create_distributed_table('totals', 'id')
	SQL

# The first lies on the node of $near, and the second on that of $far.
my ($key, $other) = map { key_on($_) } @workers;

{
	my @racers = map { Session->new($_) } @nodes, @nodes;
	$_->start(<<~'SQL') for @racers;
		SELECT format($$
		    SELECT result FROM execute('race', '%1$s',
		        'INSERT INTO payments (n) VALUES (%1$s) RETURNING id');
		    SELECT state FROM increment('count', '%1$s', 'totals', '{"id": %2$s}', '{"total": 1}')$$,
		    n, n % 3)
		FROM generate_series(1, 45) AS n \gexec
		SELECT 'done'
		SQL
	my ($first, @others) = map { $_->transcript } @racers;
	is(scalar(() = $first =~ /row_count|total/g), 90, 'every call is answered');
	is($_, $first, 'and every node gets the same results') for @others;
	is($owner->ask('SELECT count(*), count(DISTINCT n) FROM payments'), '45|45', 'one effect each');
	is($owner->ask('SELECT total FROM totals'), '15 15 15', 'one increment each');
}

$far->ask("BEGIN; SELECT claim('first', '$key', '1')");
$owner->start("SELECT result FROM claim('first', '$key', '1')");
$near->start("SELECT once('first', '$key', '2')");
await_waiters($workers[0], 2);
$far->ask("SELECT complete('first', '$key', '7'); COMMIT");
is($owner->transcript, 7,       q{a duplicate waits for the winner's result});
is($near->transcript,  'ID001', 'and a different request is refused');

$owner->ask("SELECT once('expired', '$key', ttl => '1 us')");
for my $scope (qw(new expired))
{
	$owner->ask("BEGIN; SELECT claim('$scope', '$key')");
	$_->start("SELECT once('$scope', '$key')") for $near, $far;
	await_waiters($workers[0], 2);
	$owner->ask('ROLLBACK');
	is(join(q{}, sort map { $_->transcript } $near, $far), 'ft', "$scope: one waiter takes over");
}

# With the aggregate, Citus runs this on the key's node.
my $timeout_there =
  "SELECT current_setting('lock_timeout'), count(*) FROM keys WHERE key = '$key' AND scope = ''";
$far->ask("BEGIN; SELECT claim('wait', '$key')");
for my $session ($owner, $near)
{
	$session->fails_with("SELECT once('wait', '$key', wait => '0')",
		$BUSY, 'no wait');
	my $start = time;
	$session->fails_with("SELECT once('wait', '$key', wait => '200 ms')",
		$BUSY, 'wait runs out');
	cmp_ok(time - $start, '>=', 0.2, 'and not early');
	$session->fails_with("SET lock_timeout = 50; SELECT once('wait', '$key'); RESET ALL",
		qr/55P03 .* lock timeout/, 'lock_timeout applies');
	$session->fails_with(<<~"SQL", qr/57014 .* statement timeout/, 'so does statement_timeout');
		SET statement_timeout = 300; SELECT once('wait', '$key', wait => '1 hour'); RESET ALL
		SQL
	is($session->ask(<<~"SQL"), 't 0|0 ID002 0|0 0', 'lock_timeout is restored either way');
		BEGIN; SELECT once('free', '$key', wait => '1 min'); $timeout_there;
		SAVEPOINT a; SELECT once('wait', '$key', wait => '0'); ROLLBACK TO a; $timeout_there;
		SHOW lock_timeout; ROLLBACK
		SQL
}
is($owner->ask("SELECT state FROM lookup('wait', '$key')"), 'missing', 'lookup does not wait');

# The key changes hands late in the wait. Each waiter goes on, in a block, after its answer.
{
	my $start = time;
	$_->start(<<~"SQL") for $owner, $near;
		BEGIN; SAVEPOINT a; SELECT once('wait', '$key', wait => '4 s'); RELEASE a
		SQL
	await_waiters($workers[0], 2);
	sleep 0.05 while time < $start + 3;
	$far->ask('ROLLBACK');
	my %answers = map { $_->transcript => $_ } $owner, $near;
	my $loser   = $answers{'ID002 25P02'};
	ok($loser, 'one of two waiters gives up');
	like($loser->messages, $BUSY, 'on the key that the other holds');
	cmp_ok(time - $start, '<', 6.9, 'without starting its wait again');
	is($loser->ask("ROLLBACK TO a; SELECT once('after', '$key'); COMMIT"), 't', 'and can go on');
	$_->ask('ROLLBACK') for grep { $_ != $loser } $owner, $near;
}

$near->ask("BEGIN; SELECT once('deadlock', '$key')");
$far->ask("BEGIN; SELECT once('deadlock', '$other')");
$near->start("SELECT once('deadlock', '$other'); COMMIT");
$far->start("SELECT once('deadlock', '$key'); COMMIT");

# Each node runs a detector of its own, so both sides may be cancelled.
like(join(q{ }, sort map { $_->transcript } $near, $far),
	qr/^40P01 (?:t|40P01)$/, 'a deadlock across nodes is broken');

$owner->ask(q{BEGIN; SELECT once_batch('batch', '{k1,k9}')});
$near->start(q{SELECT count(*) FROM once_batch('batch', '{k1,k2,k3,k4,k5,k6,k7,k8,k9}')});
$far->start(q{SELECT count(*) FROM once_batch('batch', '{k9,k8,k7,k6,k5,k4,k3,k2,k1}')});
await_true($coordinator, 'count(DISTINCT waiting_gpid) = 2 FROM citus_lock_waits');
$owner->ask('ROLLBACK');
is(join(q{ }, sort map { $_->transcript } $near, $far), '0 9', 'opposite batches do not deadlock');

my $fence = $owner->ask("SELECT fence FROM lease('lease', '$key', '1 us')");
my $next  = $far->ask("BEGIN; SELECT fence FROM lease('lease', '$key', '1 hour')");
$owner->start("SELECT complete('lease', '$key', '1', $fence)");
await_waiters($workers[0], 1);
$far->ask('COMMIT');
is($owner->transcript, 'ID003', 'a lapsed holder loses to a takeover on another node');
like($owner->messages, qr/last leased with another fence/, 'whose fence is newer');
$owner->start("SELECT result FROM await('lease', '$key', '3 min')");
await_true($coordinator, q{count(*) > 0 FROM pg_stat_activity WHERE query ~ '^SELECT.* await[(]'
	AND pid <> pg_backend_pid()});
$far->ask("SELECT complete('lease', '$key', '2', $next)");
is($owner->transcript, 2, 'await sees it finish');

$far->ask("BEGIN; SELECT once('forget', '$key')");
$owner->start("SELECT forget('forget', '$key')");
await_waiters($workers[0], 1);
$far->ask('COMMIT');
is($owner->transcript, 't', 'forget waits for the holder');

done_testing();
