# A large increment_batch writes each key once while it has a permit, and works without one.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node);

# A lock table with room for one permit.
my $node = start_node('permits', conf => "max_connections = 100\nmax_locks_per_transaction = 32");
my ($one, $other) = map { Session->new($node) } 1 .. 2;
$one->query('CREATE TABLE totals (item text PRIMARY KEY, total bigint)');

# Returns how many events it applied, and how many keys it wrote twice.
sub send_batch
{
	my ($session, $name, $events) = @_;
	$session->query('BEGIN');
	my $updates = q{SELECT pg_stat_get_xact_tuples_updated('idempotency.keys'::regclass)};
	my $before  = $session->query($updates);
	my $applied = $session->query(<<~"SQL");
		SELECT count(*) FILTER (WHERE applied) FROM idempotency.increment_batch('$name', 'totals', (
			SELECT jsonb_agg(jsonb_build_object('key', n, 'match', '{"item": "$name"}'::jsonb,
				'deltas', '{"total": 1}'::jsonb))
			FROM generate_series(1, $events) n))
		SQL
	return [ $applied, $session->query($updates) - $before ];
}

is_deeply(send_batch($one,   'a', 1000), [ 1000, 0 ],   'with the permit, no placeholders');
is_deeply(send_batch($other, 'b', 1000), [ 1000, 968 ], 'without it, one for each key past 32');
$_->query('COMMIT') for $one, $other;

is_deeply(send_batch($other, 'c', 5000), [ 5000, 3968 ], 'the permit is free again, and has a limit');
$other->query('COMMIT');
is($one->query('SELECT sum(total) FROM totals'), 7000, 'every event counted');

$_->quit for $one, $other;
done_testing();
