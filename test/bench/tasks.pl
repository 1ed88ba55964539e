# A task's whole life, and take beside a large backlog of each kind.
use strict;
use warnings;

use Bench qw(sql load timed rounds record scaled);

load('tasks.sql');
my $count = scaled(10_000);

# Without this the planner may pick a sequential scan for the baseline's young table.
my $empty = 'CALL bench.empty(); TRUNCATE baseline.jobs; SET enable_seqscan = off; '
  . 'SET enable_bitmapscan = off; SET enable_sort = off';
my $samples = rounds(
	'ours'        => sub { timed($empty, "CALL bench.our_queue($count)",   $count) },
	'SKIP LOCKED' => sub { timed($empty, "CALL bench.their_queue($count)", $count) });
record(
	'`submit`, `take` and `complete`', $samples,
	others   => ['SKIP LOCKED'],
	at_least => 0.8,
	chart    => 'submit, take and complete');

sub submit
{
	my ($tasks, $options) = @_;
	return 'SELECT count(idempotency.submit(' . "'jobs', gen_random_uuid()::text$options)) "
	  . "FROM generate_series(1, $tasks) AS n";
}

my ($million, $tenth) = (scaled(1_000_000), scaled(100_000));
my @backlogs = (
	'1,000 waiting'           => q{},
	'1,000,000 waiting'       => submit($million, ', priority => n % 51'),
	'1,000,000 finished keys' => "SELECT count(*) FROM idempotency.once_batch('jobs', "
	  . "ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, $million)))",
	'100,000 not yet due' =>
	  submit($tenth, q{, priority => n % 101, run_at => now() + interval '1 day'}),
	'100,000 behind a busy lane' => submit($tenth, q{, priority => 80, lane => 'busy'})
	  . q{; SELECT FROM idempotency.take('jobs', '1 day')});

# A database for each, so that the rounds can be interleaved.
my (@names, %runs);
while (my ($name, $fill) = splice @backlogs, 0, 2)
{
	my $database = 'backlog_' . push @names, $name;
	sql("CREATE DATABASE $database");
	local $ENV{PGDATABASE} = $database;
	sql('CREATE EXTENSION idempotency');
	load($_) for qw(baselines.sql keys.sql tasks.sql);
	sql("$fill; " . submit(500, q{}));
	$runs{$name} = sub {
		local $ENV{PGDATABASE} = $database;
		return timed(submit(500, q{}) . '; VACUUM idempotency._work', 'CALL bench.takes(500)', 500);
	};
}

$samples = rounds(%runs);
record("`take` with $_", $samples, ours => $_, others => [ $names[0] ], at_most => 2)
  for @names[ 1 .. $#names ];

1;
