# distribute, and growing the cluster afterwards.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster add_worker key_on);
use TestNode qw(await_waiters);

my ($coordinator, @workers) = start_cluster();
my $owner = Session->new($coordinator);

$owner->ask(<<~'SQL');
	CREATE ROLE early LOGIN; CREATE ROLE late LOGIN; CREATE ROLE reader LOGIN;
	CREATE ROLE stranger LOGIN;
	SELECT grant_access('early');
	CREATE TABLE older (name text); SELECT create_distributed_table('older', 'name');
	SELECT execute('old', 'k' || n, 'SELECT $1::integer AS n', jsonb_build_array(n))
	FROM generate_series(1, 60) AS n
	SQL
my $fence = $owner->ask(q{SELECT fence FROM lease('old', 'lease', '1 hour')});
my $group = 'SELECT colocationid FROM pg_dist_partition WHERE logicalrelid =';
my $older = $owner->ask("$group 'older'::regclass");

# How many of the 60 keys replay with their own result.
sub replays
{
	my ($session) = @_;
	return $session->ask(<<~'SQL');
		SELECT count(*) FROM generate_series(1, 60) AS n,
		     execute('old', 'k' || n, 'SELECT $1::integer AS n', jsonb_build_array(n))
		WHERE NOT executed AND (result #>> '{rows,0,n}')::integer = n
		SQL
}

my $worker = Session->new($workers[0]);
$worker->fails_with('SELECT distribute()',
	qr/55000 .* from a worker/, 'refused on a worker');
Session->new($coordinator, user => 'early')->fails_with('SELECT distribute()',
	qr/42501 must be owner/, 'refused to a role that is only granted');
$owner->fails_with('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT distribute(); ROLLBACK',
	qr/0A000 .* above READ COMMITTED/, 'refused under a snapshot that may lack keys');
$owner->fails_with('BEGIN; ALTER TABLE keys ENABLE ROW LEVEL SECURITY; SELECT distribute(); ROLLBACK',
	qr/0A000 .* has row.* security/, 'refused for a key table that no call could use');
is($owner->ask(q{SELECT submitted FROM submit('old', 'task'); SELECT distribute()}),
	't 55000', 'refused while a task is unfinished');
like($owner->messages, qr/while tasks are unfinished/, 'and says so');
$owner->ask(q{SELECT cancel('old', 'task')});
$worker->ask(q{SELECT once('stray', 'k')});
$owner->fails_with('SELECT distribute()',
	qr/55000 .* has keys of its own/, 'refused while a worker has keys of its own');
$worker->ask(q{SELECT forget('stray', 'k')});
is($owner->ask('SELECT count(*) FROM pg_dist_partition'), 1, 'a refusal distributes nothing');

# Both have used the table directly, and one has a claim open.
my $claimer = Session->new($coordinator);
$claimer->ask(q{BEGIN; SELECT claim('old', 'open')});
$worker->ask(q{BEGIN; SELECT count(*) FROM keys; SELECT lookup('old', 'k1')});
$owner->start('SET citus.shard_replication_factor = 2; SELECT distribute(); RESET ALL');
await_waiters($coordinator, 1);
$claimer->ask(q{SELECT complete('old', 'open', '7'); COMMIT});
await_waiters($workers[0], 1);
$worker->ask('COMMIT');
is($owner->transcript, q{}, 'distribute waits for open transactions on every node');
is($worker->ask(q{SELECT result FROM claim('old', 'open')}), 7, 'and keeps what they wrote');

is(replays($claimer), 60, 'an older session on the coordinator replays every key');
is(replays($worker),  60, 'so does one on a worker');
is($worker->ask("SELECT complete('old', 'lease', '1', $fence)"), 1, 'a lease keeps its fence');
is($worker->ask(q{SELECT result ->> 'stopped' FROM failures}), 'cancelled', 'a failed task stays');
$worker->fails_with(q{SELECT retry('old', 'task')},
	qr/0A000 retry is not supported/, 'but cannot be retried');
is($owner->ask(q{SELECT pg_relation_size('keys') + pg_relation_size('_work')}),
	0, 'no local copy is left');

my $layout = <<~'SQL';
	SELECT string_agg(format('%s:%s', logicalrelid, column_to_column_name(logicalrelid, partkey)),
	                  ',' ORDER BY logicalrelid::text)
	FROM pg_dist_partition GROUP BY colocationid ORDER BY 1
	SQL
$owner->ask(q{CREATE TABLE newer (name text); SELECT create_distributed_table('newer', 'name')});
is( $owner->ask($layout),
	'_work:key,keys:key newer:name,older:name',
	'our tables have a colocation group to themselves');
is($owner->ask("$group 'older'::regclass"), $older, q{the users' group is as it was});

my $placements = q{SELECT md5(string_agg(p::text, ',' ORDER BY p)) FROM pg_dist_placement AS p};
my $placed     = $owner->ask($placements);
is($owner->ask("SELECT distribute(); $placements"), $placed, 'a second call changes nothing');

is($owner->ask(q{SELECT grant_access('late'), grant_access('reader', true)}), '|', 'later grants');

sub check_grants
{
	my ($node) = @_;
	my $name   = $node->name;
	my $views  = 'SELECT count(*) > 0 FROM stats, failures LEFT JOIN pending USING (scope, key)';
	for my $role (qw(early late))
	{
		my $use = "SELECT count(*) FROM once_batch('$role $name', '{a,b,c,d,e,f}', '1 min')";
		is(Session->new($node, user => $role)->ask("$use; $use; $views"), '6 0 t', "$role on $name");
	}
	my $reader = Session->new($node, user => 'reader');
	is( $reader->ask("SELECT state FROM lookup('old', 'k1'); $views; SELECT once('reader', 'k')"),
		'completed t 42501',
		"a reader on $name");
	like($reader->messages, qr/permission denied for table idempotency\.keys/, 'who may not write');
	Session->new($node, user => 'stranger')->fails_with(q{SELECT idempotency.lookup('old', 'k1')},
		qr/42501 permission denied for schema/, "a stranger on $name");
	return;
}
check_grants($_) for $coordinator, $workers[1];

# Keys go on arriving, and each must stay recorded, while its shard moves.
my $third = add_worker($coordinator, 'worker3');
$fence = $owner->ask(q{SELECT fence FROM lease('moved', 'lease', '1 hour')});
is($owner->ask('SELECT distribute()'), q{}, 'distribute passes the grants to a new worker');
$worker->start(<<~'SQL');
	CREATE TEMPORARY TABLE sent (key text);
	DO $$ BEGIN
	    FOR n IN 1 .. 100000 LOOP
	        EXIT WHEN (lookup('moved', 'stop')).state = 'completed';
	        BEGIN
	            INSERT INTO sent SELECT n WHERE once('moving', n::text);
	        EXCEPTION WHEN serialization_failure THEN NULL;
	        END;
	        COMMIT;
	        PERFORM pg_sleep(0.02);
	    END LOOP;
	END $$
	SQL
is( $owner->ask(<<~'SQL'), 't', 'the shards are rebalanced');
	SET client_min_messages = warning;
	SELECT rebalance_table_shards('keys', rebalance_strategy => 'by_shard_count');
	SELECT once('moved', 'stop')
	SQL
is($worker->transcript, q{}, 'calls go on meanwhile');
is( $worker->ask(<<~'SQL'), 't|0', 'and none was forgotten');
	SELECT count(*) > 0, count(*) FILTER (WHERE once('moving', key)) FROM sent
	SQL

my $key = key_on($third);
is($owner->ask("SELECT state FROM lookup('old', '$key')"), 'completed', 'it holds older keys');
is(replays($_), 60, 'every key still replays') for $claimer, $worker, Session->new($third);
is($worker->ask("SELECT complete('moved', 'lease', '2', $fence)"), 2, 'a lease survives too');
check_grants($third);

# Citus would send this write to the copy that the move left behind.
$owner->ask("SELECT once('stale', '$key', ttl => '1 us')");
$worker->ask("BEGIN; SELECT lookup('read', '$key')");
$claimer->ask("BEGIN; SELECT claim('stale', '$key')");
is($owner->ask(<<~"SQL"), q{}, 'a shard moves under two open transactions');
	SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('keys', '$key'),
	    '127.0.0.1', @{[ $third->port ]}, '127.0.0.1', @{[ $workers[1]->port ]}, 'block_writes')
	SQL
$worker->fails_with("SELECT once('read', '$key'); ROLLBACK",
	qr/40001 the shard .* moved/, 'one that read it must retry');
$claimer->fails_with("SELECT complete('stale', '$key'); ROLLBACK",
	qr/40001 the shard .* moved/, 'so must one whose row lock was left behind');
is($worker->ask("SELECT once('read', '$key')"), 't', 'and the retry works');

$owner->ask('SET client_min_messages = warning; DROP EXTENSION idempotency');
is($owner->ask(<<~'SQL'), 't', 'one transaction can install, distribute and use it');
	BEGIN; CREATE EXTENSION idempotency; SELECT distribute(); SELECT once('anew', 'k'); COMMIT
	SQL
is($worker->ask(q{SELECT once('anew', 'k')}), 'f', 'and older sessions follow');

done_testing();
