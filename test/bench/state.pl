# increment, increment_batch and put.
use strict;
use warnings;

use Bench qw(sql load timed rounds record scaled);

load('state.sql');
my $count = 1000 * scaled(20);

sub count_events
{
	my ($events, $items, $batch, $call) = @_;
	sql("CALL bench.prepare_events($events, $items); CALL bench.prepare_batches($batch)");
	my $sample = timed(q{}, $call, $events);
	die "$call lost events\n" if sql('SELECT sum(total) FROM bench.totals') != 5 * $events;
	return $sample;
}

sub put_rows
{
	my ($rows, $batch, $how) = @_;
	sql("CALL bench.prepare_rows($rows, $batch)");
	my $sample = timed(q{}, "CALL bench.send_documents('$how')", 2 * $rows);
	die "$how lost rows\n" if sql('SELECT sum(stock) FROM bench.products') != $rows;
	return $sample;
}

my $batches = q{CALL bench.send_documents('increment_batch')};
my $samples = rounds(
	'ours'     => sub { count_events($count, 10_000, 1000, q{CALL bench.increments('ours')}) },
	'PL/pgSQL' => sub { count_events($count, 10_000, 1000, q{CALL bench.increments('by hand')}) });
record('`increment`', $samples, others => ['PL/pgSQL'], at_least => 1.2, chart => 'increment');

$samples = rounds(
	'ours'        => sub { count_events($count, 50, 1000, $batches) },
	'`increment`' => sub { count_events($count, 50, 1000, q{CALL bench.increments('ours')}) });
record(
	'`increment_batch` of 1,000 events on 50 rows, per event', $samples,
	others   => ['`increment`'],
	at_least => 5);

$samples = rounds(
	'ours'        => sub { put_rows($count, 1000, 'put') },
	'ON CONFLICT' => sub { put_rows($count, 1000, 'by hand') });
record('`put` of 1,000 rows, per row', $samples, others => ['ON CONFLICT'], at_most => 1.5);

my ($large, $small) = (1000 * scaled(100), 1000 * scaled(10));
my %at_size = (
	'put'             => sub { put_rows($_[0], $_[0], 'put') },
	'increment_batch' => sub { count_events($_[0], $_[0] / 20, $_[0], $batches) });
for my $function (sort keys %at_size)
{
	$samples = rounds(
		'ours'   => sub { $at_size{$function}->($large) },
		'10,000' => sub { $at_size{$function}->($small) });
	my @beside = ($samples, others => ['10,000'], cost => 1);
	record("`$function` of 100,000, time per row",   @beside);
	record("`$function` of 100,000, memory per row", @beside, metric => 'memory');
}

1;
