# Purging a cluster, by hand and in the background.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster key_on);
use TestNode qw(await_true);

my ($coordinator, @workers) =
  start_cluster(libraries => 'citus, idempotency', conf => q{idempotency.purge_interval = '1 day'});
my ($owner, $holder) = map { Session->new($_) } $coordinator, $workers[1];
is($owner->ask(q{SELECT distribute(); CREATE ROLE app LOGIN; SELECT grant_access('app')}),
	q{}, 'set up');
my $key = key_on($workers[0]);

# Wide rows, so that each shard takes several steps. Every tenth key is still live.
sub fill
{
	return $owner->ask(<<~'SQL');
		DELETE FROM keys;
		INSERT INTO keys (scope, key, state, expires_at, body)
		SELECT 'bulk', 'k' || n, 'c', now() + interval '1 day' * CASE n % 10 WHEN 0 THEN 1 ELSE -1 END,
		       convert_to(repeat('x', 1000), 'UTF8')
		FROM generate_series(1, 4000) AS n;
		SELECT lease('lapsed', 'k', '1 us', ttl => '1 us'), lease('running', 'k', '1 hour'),
		       issue_token('token', '1 us') \gset
		SQL
}
my $left = 'SELECT scope, count(*) FROM keys GROUP BY 1 ORDER BY 1; SELECT scope FROM _work';

for my $node ($coordinator, $workers[0])
{
	my $name    = $node->name;
	my $session = Session->new($node, user => 'app');
	$session->ask(q{SET client_min_messages = warning; SET DateStyle = 'SQL, DMY'});
	fill();
	$owner->ask("SELECT once('busy', '$key', ttl => '1 us')");
	$holder->ask("BEGIN; SELECT claim('busy', '$key')");
	is($session->ask('CALL purge(500)'), 3602, "$name: purge passes over a key in use");
	$holder->ask("SELECT complete('busy', '$key'); COMMIT");
	is($owner->ask($left), 'bulk|400 busy|1 running|1 running', "$name: and keeps what is live");
}

fill();
is( $owner->ask("SET client_min_messages = warning; BEGIN; CALL purge(); ROLLBACK; $left"),
	'3602 bulk|4000 lapsed|1 running|1 token|1 '
	  . $owner->ask('SELECT scope FROM _work'),
	'in a transaction block it can be rolled back');

my $purged = q{SELECT coalesce(sum(purged), 0) FROM counters WHERE datname = 'postgres'};
my $before = $workers[0]->safe_psql('postgres', $purged);
for my $node (@workers, $coordinator)
{
	$node->append_conf('postgresql.conf', q{idempotency.purge_interval = '1s'});
	$node->reload;
	sleep 2 if $node == $workers[1];
}
await_true($coordinator, 'count(*) = 401 FROM keys');
is($owner->ask($left), 'bulk|400 running|1 running', 'the background worker purges every shard');
is($workers[0]->safe_psql('postgres', $purged), $before, 'from the coordinator alone');
ok(!$_->log_contains(qr/ERROR|terminated by signal/), 'no error on ' . $_->name)
  for $coordinator, @workers;

done_testing();
