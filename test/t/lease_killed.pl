# Workers are killed before, during and after their call to an outside system.
use strict;
use warnings;

use Test::More;
use Time::HiRes qw(sleep);

use Provider;
use TestNode qw(start_node);
use Workers qw(run_workers crash_point);

my $jobs = 150;
my $node = start_node('killed');

$node->safe_psql('postgres', 'CREATE TABLE receipts (scope text, job text, receipt integer)');

sub do_job
{
	my ($db, $provider, $on_lapse, $job) = @_;
	my $lease = $db->attempt("SELECT fence, run_id FROM lease('$on_lapse', '$job', '300 ms', "
		  . "on_lapse => '$on_lapse') WHERE claimed");

	return if $lease =~ /^(?:|ID002|ID004)$/;
	my ($fence, $run_id) = $lease =~ /^(\d+)\|(.+)$/ or die "lease answered $lease\n";

	crash_point(0.07);
	my $receipt = $provider->call(
		$job,
		key => $on_lapse eq 'retry' ? $run_id : undef,
		sent => sub { crash_point(0.07) });

	$db->query("BEGIN; INSERT INTO receipts VALUES ('$on_lapse', '$job', $receipt)");
	my $stored = $db->attempt("SELECT complete('$on_lapse', '$job', '$receipt', $fence)");
	die "complete answered $stored\n" unless $stored eq $receipt || $stored eq 'ID003';
	crash_point(0.07);
	$db->query('COMMIT');
	return;
}

# Returns the job of each effect.
sub run_jobs
{
	my ($on_lapse) = @_;
	my $provider = Provider->new;
	my $work = sub {
		my ($db) = @_;

		while (
			my @open = split /\n/,
			$db->query(
				"SELECT key FROM lookup_batch('$on_lapse', array(SELECT generate_series(1, $jobs)::text)) "
				  . "WHERE state IN ('missing', 'lapsed', 'running')"))
		{
			do_job($db, $provider, $on_lapse, $open[ rand @open ]);
			sleep 0.01 if @open < 20;
		}
	};
	my $killed = run_workers($node, count => 4, work => $work, kill_every => 0.1, max_kills => 10);

	cmp_ok($killed, '>=', 10, "$on_lapse: workers were killed");
	return $provider->finish;
}

sub rows { return split /\n/, $node->safe_psql('postgres', shift) }

sub check_receipts
{
	my ($on_lapse, @effects) = @_;
	my @results = rows("SELECT key, result FROM idempotency.keys WHERE scope = '$on_lapse' "
		  . 'AND result IS NOT NULL ORDER BY key::integer');

	is_deeply([ grep { my ($job, $receipt) = split /\|/; $effects[ $receipt - 1 ] != $job } @results ],
		[], "$on_lapse: each result is its own job's receipt");
	is_deeply([ rows("SELECT job, receipt FROM receipts WHERE scope = '$on_lapse' ORDER BY job::integer") ],
		\@results, "$on_lapse: the worker's own write committed once, with the result");
	return map { (split /\|/)[0] } @results;
}

my @effects = run_jobs('retry');
is_deeply([ sort { $a <=> $b } @effects ], [ 1 .. $jobs ], 'retry: every job had exactly one effect');
is_deeply([ check_receipts('retry', @effects) ], [ 1 .. $jobs ], 'retry: every job is completed');

my %count;
@effects = run_jobs('stop');
is_deeply([ grep { $count{$_}++ } @effects ], [], 'stop: no job had two effects');

my @completed = check_receipts('stop', @effects);
my @unknown = rows("SELECT key FROM idempotency.pending WHERE scope = 'stop' AND state = 'unknown'");
is_deeply([ sort { $a <=> $b } @completed, @unknown ], [ 1 .. $jobs ],
	'stop: every job is completed, or listed as unknown');
ok((grep { $count{$_} } @unknown), 'stop: some unknown jobs did happen');
ok((grep { !$count{$_} } @unknown), 'stop: and some did not');

done_testing();
