# increment_stream, beside keyed increments and beside SQL that protects nothing.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my $chunks = scaled(20);
my $count  = 1000 * $chunks;
my %calls  = (
	ours                   => q{CALL bench.send_stream(:step, 'ours')},
	'`increment_batch`'    => q{CALL bench.send_document(:step, 'increment_batch')},
	'`increment`'          => q{CALL bench.increments(:step, 'ours')},
	'ON CONFLICT'          => q{CALL bench.send_stream(:step, 'elements')},
	'ON CONFLICT, records' => q{CALL bench.send_stream(:step, 'records')});

sub check_total
{
	my ($contender, $events) = @_;
	ask($contender, 'SELECT sum(total) FROM bench.totals') == 5 * $events or die "$contender lost work\n";
	return;
}

my $samples = rounds(
	sub {
		ask($_, "CALL bench.prepare_events($count, 50); CALL bench."
			  . ($_ eq '`increment_batch`' ? 'prepare_batches(1000)' : 'prepare_stream()'))
		  for keys %calls;
		my $figures = alternate($chunks, 1000, %calls);
		check_total($_, $count) for keys %calls;
		return $figures;
	});
my @measure = ('`increment_stream` of 1,000 events on 50 rows, per event', $samples);
record(@measure, others => ['`increment_batch`'], at_least => 4);
record(@measure, others => ['`increment`'], at_least => 10);
record(@measure, others => [ 'ON CONFLICT', 'ON CONFLICT, records' ], at_most => 1.5);

my $batches = scaled(10_000);
my %size;
ask('ours', 'CALL bench.prepare_events(0, 50); CALL bench.run_stream(0, 0)');
$size{'the first 1,000'} = [ { bytes => ask('ours', 'SELECT bench.our_tables_size()') } ];
ask('ours', "CALL bench.run_stream(1, $batches - 1)");
$size{ours} = [ { bytes => ask('ours', 'SELECT bench.our_tables_size()') } ];
check_total('ours', 1000 * $batches);
record(
	q{The extension's tables after a stream's 10 million events}, \%size,
	others  => ['the first 1,000'],
	metric  => 'bytes',
	at_most => 1);

1;
