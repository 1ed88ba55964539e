# First requests, replays and batches, in server-side loops.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my @patterns = ('insert first', 'lock first');

sub first_then_replay
{
	my ($chunks, $size, $shape, @contenders) = @_;
	my %calls  = map { $_ => qq{CALL bench."$_"(:step)} } @contenders;
	my %tables = map { $_ => /^ours/ ? 'idempotency.keys' : 'baseline.keys' } @contenders;

	ask($_, "CALL bench.empty(); CALL bench.prepare($chunks, $size$shape)") for @contenders;
	my $figures = alternate($chunks, $size, %calls);
	while (my ($contender, $table) = each %tables)
	{
		my ($keys, $bytes) = split /[|]/,
		  ask($contender, "SELECT count(result), pg_total_relation_size('$table') FROM $table; VACUUM $table");
		die "$contender stored $keys keys\n" if $keys != $chunks * $size;
		$figures->{$contender}{bytes} = $bytes / $keys;
	}

	my $replays = alternate($chunks, $size, %calls);
	$figures->{$_}{replay} = $replays->{$_}{time} for @contenders;
	return $figures;
}

my $chunks  = scaled(100);
my $samples = rounds(sub { first_then_replay($chunks, 1000, q{}, 'ours', 'ours in FROM', @patterns) });
my @beside  = ($samples, others => \@patterns);
record('`claim` + `complete`', @beside, at_least => 2, chart => 'First request');
record('Replay', @beside, metric => 'replay', at_least => 2, chart => 'Replay');
record('`claim` + `complete`, only ours called in FROM', @beside, ours => 'ours in FROM');
record('Replay, only ours called in FROM', @beside, ours => 'ours in FROM', metric => 'replay');
record('WAL per key', @beside, metric => 'wal', at_most => 0.8);
record('Table and index bytes per key', @beside, metric => 'bytes', at_most => 0.9);

my %batches = (ours => 'CALL bench.batch(:step, true)', 'ON CONFLICT' => 'CALL bench.batch(:step, false)');
$samples = rounds(
	sub {
		ask($_, "CALL bench.empty(); CALL bench.prepare($chunks)") for keys %batches;
		return alternate($chunks, 1000, %batches);
	});
record(
	'`once_batch` of 1,000, per key', $samples,
	others   => ['ON CONFLICT'],
	at_least => 1.3,
	chart    => 'once_batch');

$samples = rounds(sub { first_then_replay(scaled(30), 1000, ', ordered => true', 'ours', @patterns) });
record('First request, time-ordered keys', $samples, others => \@patterns);

$samples = rounds(sub { first_then_replay(scaled(10), 30, ', padding => 100000', 'ours', @patterns) });
record('First request of 100 kB', $samples, others => \@patterns);

1;
