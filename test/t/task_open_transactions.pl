# What an open transaction has done to many lanes neither slows a take nor hides another lane.
use strict;
use warnings;

use Test::More;

use Session;
use TestNode qw(start_node);

my $node = start_node('open', conf => 'autovacuum = off');
my ($open, $other, $worker) = map { Session->new($node) } 1 .. 3;

# The keys that a take returns, and how many index entries it read.
sub take
{
	my ($queue) = @_;
	my $read = 'SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index '
	  . "WHERE indrelid IN ('_work'::regclass, '_lane_checks'::regclass)";
	my ($before, $keys, $after) = split /\n/,
	  $worker->query("BEGIN; $read; SELECT coalesce(string_agg(key, ' '), '-') FROM take('$queue', '1 hour'); $read; COMMIT");

	return ($keys, $after - $before);
}

sub submit_to_lanes
{
	my ($prefix) = @_;
	return "SELECT count(*) FROM generate_series(1000, 2999) AS n, submit('many', '$prefix' || n, lane => n::text)";
}

# Each of 2,000 lanes gets a check, which must stay while the lane's first task is being renewed.
$other->query(submit_to_lanes('a') . "; SELECT count(*) FROM take('many', '1 hour', 2000); VACUUM _work");
$open->query("BEGIN; SELECT count(*) FROM pending, renew(scope, key, fence, '1 hour')");
$other->query(submit_to_lanes('b') . "; SELECT submit('many', 'free')");

# The last lane's check is the only way to its next task.
$other->query("SELECT submit('many', 'first', priority => 99, lane => 'z'); SELECT take('many', '1 hour')");
$other->query("BEGIN; SELECT cancel('many', 'first')");
$worker->query("SELECT submit('many', 'next', lane => 'z')");
$other->query('COMMIT');

my ($keys, $entries) = take('many');
is($keys, 'free', 'a take gets a task beside 2,000 checks');
cmp_ok($entries, '<', 2000, 'and does not visit all their lanes');
is(join(' ', grep { $_ ne '-' } map { (take('many'))[0] } 1 .. 11), 'next', 'later takes get to the last lane');

$open->query("SELECT count(*) FROM generate_series(1, 3000) AS n, submit('load', n::text, lane => 'l')");
$other->query("SELECT submit('load', 'late', lane => 'l'), submit('load', 'free')");
($keys, $entries) = take('load');
is($keys, 'free', 'a take gets a task beside a lane that is being loaded');
cmp_ok($entries, '<', 200, 'and does not read the load');
$open->query('ROLLBACK');
is((take('load'))[0], 'late', 'the task behind the load runs once that is rolled back');

take('many') for 1 .. 3;
is($other->query('SELECT count(*) FROM _lane_checks'), 0, 'no check is left');

$_->quit for $open, $other, $worker;
done_testing();
