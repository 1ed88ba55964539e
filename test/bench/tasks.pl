# A task's whole life, and take beside a large backlog of each kind.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my %queues = (ours => 'CALL bench.our_queue(1000)', 'SKIP LOCKED' => 'CALL bench.their_queue(1000)');

# The planner might otherwise scan the whole of the baseline's young table.
ask('SKIP LOCKED', 'SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off');
my $samples = rounds(
	sub {
		ask($_, 'CALL bench.empty(); TRUNCATE baseline.jobs') for keys %queues;
		return alternate(scaled(10), 1000, %queues);
	});
record(
	'`submit`, `take` and `complete`', $samples,
	others   => ['SKIP LOCKED'],
	at_least => 0.9,
	chart    => 'submit, take and complete');

sub submit
{
	my ($tasks, $options) = @_;
	return "SELECT count(idempotency.submit('jobs', gen_random_uuid()::text$options)) "
	  . "FROM generate_series(1, $tasks) AS n";
}

my ($million, $tenth) = (scaled(1_000_000), scaled(100_000));
my $usual    = '1,000 waiting';
my %backlogs = (
	$usual                    => 'SELECT',
	'1,000,000 waiting'       => submit($million, ', priority => n % 51'),
	'1,000,000 finished keys' => "SELECT count(*) FROM idempotency.once_batch('jobs', "
	  . "ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, $million)))",
	'100,000 not yet due' =>
	  submit($tenth, q{, priority => n % 101, run_at => now() + interval '1 day'}),
	'100,000 behind a busy lane' => submit($tenth, q{, priority => 80, lane => 'busy'})
	  . q{; SELECT FROM idempotency.take('jobs', '1 day')});

ask($_, "$backlogs{$_}; " . submit(500, q{})) for keys %backlogs;
$samples = rounds(
	sub {
		ask($_, submit(500, q{}) . '; VACUUM idempotency._work') for keys %backlogs;
		return alternate(10, 50, map { $_ => 'CALL bench.takes(50)' } keys %backlogs);
	});
record("`take` with $_", $samples, ours => $_, others => [$usual], at_most => 2)
  for sort grep { $_ ne $usual } keys %backlogs;

1;
