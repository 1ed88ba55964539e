# A five-step pipeline, killed after each step in turn, repeats no recorded step.
use strict;
use warnings;

use JSON::PP qw(decode_json);
use Test::More;
use Time::HiRes qw(sleep);

use Provider;
use TestNode qw(start_node);
use Workers qw(run_workers crash_point);

my @steps = qw(draft upload caption publish announce);
my $node = start_node('pipeline');

# "fatal" says whether the worker is killed after a step. Returns the kills, effects and result.
sub run_pipeline
{
	my ($key, $fatal) = @_;
	my $provider = Provider->new;
	my $work = sub {
		my ($db) = @_;
		my $lease;

		sleep 0.01
		  while ($lease = $db->attempt("SELECT fence, steps FROM lease('publish', '$key', '50 ms')")) eq 'ID002';

		my ($fence, $recorded) = split /\|/, $lease;
		my $receipts = decode_json($recorded);

		for my $step (grep { !exists $receipts->{$_} } @steps)
		{
			my $receipt = $provider->call($step);

			$receipts->{$step} = $db->query("SELECT checkpoint('publish', '$key', $fence, '$step', '$receipt')");
			crash_point(1) if $fatal->($step);
		}
		$db->query("SELECT complete('publish', '$key', to_jsonb(ARRAY[" . join(',', @{$receipts}{@steps}) . "]), $fence)");
	};
	my $killed = run_workers($node, count => 1, work => $work);

	return [
		$killed,
		[ $provider->finish ],
		$node->safe_psql('postgres', "SELECT state, result FROM idempotency.lookup('publish', '$key')")
	];
}

for my $last (@steps)
{
	is_deeply(
		run_pipeline($last, sub { $_[0] eq $last }),
		[ 1, \@steps, 'completed|[1, 2, 3, 4, 5]' ],
		"killed after $last");
}
is_deeply(run_pipeline('all', sub { 1 }), [ 5, \@steps, 'completed|[1, 2, 3, 4, 5]' ], 'killed after every step');

done_testing();
