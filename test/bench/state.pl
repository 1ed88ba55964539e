# increment, increment_batch and put.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my $chunks = scaled(20);
my $count  = 1000 * $chunks;

# Times the calls after "prepare", and checks with "sum" that all their work was done.
sub take_turns
{
	my ($prepare, $steps, $sum, $expected, %calls) = @_;
	return rounds(
		sub {
			ask($_, $prepare) for keys %calls;
			my $figures = alternate($steps, 1000, %calls);
			ask($_, $sum) == $expected or die "$_ lost work\n" for keys %calls;
			return $figures;
		});
}

my @counted = ($chunks, 'SELECT sum(total) FROM bench.totals', 5 * $count);
my $loop    = q{CALL bench.increments(:step, 'ours')};
my $samples = take_turns("CALL bench.prepare_events($count, 10000)",
	@counted, ours => $loop, 'PL/pgSQL' => q{CALL bench.increments(:step, 'by hand')});
record('`increment`', $samples, others => ['PL/pgSQL'], at_least => 1.2, chart => 'increment');

$samples = take_turns("CALL bench.prepare_events($count, 50); CALL bench.prepare_batches(1000)",
	@counted, ours => q{CALL bench.send_document(:step, 'increment_batch')}, '`increment`' => $loop);
record(
	'`increment_batch` of 1,000 events on 50 rows, per event', $samples,
	others   => ['`increment`'],
	at_least => 5);

$samples = take_turns(
	"CALL bench.prepare_rows($count, 1000)", 2 * $chunks,
	'SELECT sum(stock) FROM bench.products', $count,
	ours          => q{CALL bench.send_document(:step, 'put')},
	'ON CONFLICT' => q{CALL bench.send_document(:step, 'by hand')});
record('`put` of 1,000 rows, per row', $samples, others => ['ON CONFLICT'], at_most => 1.5);

# One call on a new connection, whose peak memory is then its own.
sub one_call
{
	my ($function, $rows) = @_;
	ask('ours', $function eq 'put'
		? "CALL bench.prepare_rows($rows, $rows)"
		: "CALL bench.prepare_events($rows, $rows / 20); CALL bench.prepare_batches($rows)");
	my $before  = ask('ours', "\\connect\nSELECT bench.peak_memory()");
	my $figures = alternate(1, $rows, ours => "CALL bench.send_document(0, '$function')")->{ours};
	$figures->{memory} = (ask('ours', 'SELECT bench.peak_memory()') - $before) / $rows;
	return $figures;
}

for my $function (qw(increment_batch put))
{
	$samples = rounds(
		sub {
			return {
				ours     => one_call($function, 1000 * scaled(100)),
				'10,000' => one_call($function, 1000 * scaled(10))
			};
		});
	my @beside = ($samples, others => ['10,000'], cost => 1);
	record("`$function` of 100,000, time per row",   @beside);
	record("`$function` of 100,000, memory per row", @beside, metric => 'memory');
}

1;
