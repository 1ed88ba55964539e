# Policies, spent keys, erasure and settling on a cluster, from every node.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster);

my @nodes = start_cluster();
my $owner = Session->new($nodes[0]);

$owner->query(q{CREATE ROLE app LOGIN; CREATE ROLE tenant; SELECT grant_access('app'), grant_scope('tenant', 't')});
$owner->fails_with('SELECT distribute()', qr/0A000 .* while roles are confined/, 'confined roles stop distribute');
$owner->query(q{SELECT revoke_access('tenant'); SELECT distribute()});
$owner->fails_with(q{SELECT grant_scope('tenant', 't')}, qr/0A000 grant_scope/, 'and it stops grant_scope');

my @sessions = map { Session->new($_, user => 'app') } @nodes;
my $keys     = 0;

sub hours_on_each_node
{
	my ($scope) = @_;
	my $hours = 'round(extract(epoch FROM expires_at - now()) / 3600)';

	return join q{ }, map { $keys++; $_->ask("SELECT once('$scope', '$keys'); SELECT $hours FROM lookup('$scope', '$keys')") } @sessions;
}

is(hours_on_each_node('p/a'), 't 168 t 168 t 168', 'no policy');
$owner->query(q{BEGIN; SELECT configure('p', ttl => '1 hour'); ROLLBACK});
is(hours_on_each_node('p/a'), 't 168 t 168 t 168', 'one that was rolled back');
$owner->query(q{SELECT configure('p', ttl => '5 hours'), configure('', ttl => '9 hours')});
is(hours_on_each_node('p/a'), 't 5 t 5 t 5', 'the first one reaches open sessions on every node');
is(hours_on_each_node('p2'),  't 9 t 9 t 9', 'as does that for all scopes');
$owner->query(q{SELECT configure('p/a', ttl => '7 hours')});
is(hours_on_each_node('p/a'), 't 7 t 7 t 7', 'and a later one');

$owner->query(q{SELECT configure('s', ttl => '1 us', spent_ttl => '1 day', retry_for => '1 us', keep_request => true)});
for my $n (0 .. $#nodes)
{
	my $id = "'s/$n'";

	is($sessions[$n]->ask(<<~"SQL"), 't ID010 t unknown|7 2 f|spent f t 3', $nodes[$n]->name . ': the calls');
		SELECT executed FROM execute($id, 'late', 'SELECT 1');
		SELECT execute($id, 'late', 'SELECT 1');
		SELECT claimed FROM lease($id, 'doubt', '1 us', '7', ttl => '1 hour');
		SELECT state, request FROM pending WHERE scope = $id;
		SELECT fence FROM take_key($id, 'doubt', '1 hour', settle => true) \\gset
		SELECT complete($id, 'doubt', '2', :fence);
		SELECT NOT redact($id, 'doubt'), inspect($id, 'doubt') ->> 'state';
		SELECT set_ttl($id, 'doubt', '1 day');
		SELECT fence FROM lease($id, 'typo', '1 hour') \\gset
		SELECT abandon($id, 'typo', :fence);
		SELECT count(*) FROM policies WHERE scope LIKE 'p%' OR scope = 's';
		SQL
}
is($owner->ask(q{CALL purge(); SELECT count(*), count(result) FROM keys WHERE scope LIKE 's/%'}),
	'0 6|0', 'purge frees the outcomes, and keeps the keys');
is($sessions[1]->ask(q{SELECT forget_scope('s'); SELECT count(*) FROM stats WHERE scope LIKE 's%'}),
	'6 0', 'forget_scope reaches every shard');

$owner->query(q{SELECT revoke_access('app')});
is($_->ask(q{SELECT idempotency.once('p', 'k'); TABLE idempotency.pending}), '42501 42501', 'revoke_access reaches a node')
  for @sessions;

# A policy from before distribute goes along with the keys.
$owner->query(<<~'SQL');
	DROP EXTENSION idempotency;
	CREATE EXTENSION idempotency;
	SELECT grant_access('app'), configure('early', ttl => '3 hours');
	SELECT distribute();
	SQL
is(hours_on_each_node('early'), 't 3 t 3 t 3', 'an earlier policy is on every node');

done_testing();
