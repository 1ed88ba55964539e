# First requests, replays and batches, in server-side loops.
use strict;
use warnings;

use Bench qw(sql timed rounds record scaled);

my @patterns = ('insert first', 'lock first');

sub first_then_replay
{
	my ($contender, $count) = @_;
	my $table = $contender =~ /^ours/ ? 'idempotency.keys' : 'baseline.keys';
	my $call  = qq{CALL bench."$contender"()};
	my $first = timed('CALL bench.empty(); CHECKPOINT', $call, $count);
	my ($keys, $bytes) =
	  split /[|]/, sql("SELECT count(result), pg_total_relation_size('$table') FROM $table");
	die "$contender stored $keys of $count keys\n" if $keys != $count;
	return {
		%$first,
		bytes  => $bytes / $count,
		replay => timed("VACUUM $table", $call, $count)->{time}
	};
}

sub race
{
	my ($count, $shape, @contenders) = @_;
	sql("CALL bench.prepare($count$shape)");
	my %runs;
	for my $contender (@contenders, @patterns)
	{
		$runs{$contender} = sub { first_then_replay($contender, $count) };
	}
	return rounds(%runs);
}

my $count   = scaled(100_000);
my $samples = race($count, q{}, 'ours', 'ours in FROM');
my @beside  = ($samples, others => \@patterns);
record('`claim` + `complete`', @beside, at_least => 2, chart => 'First request');
record('Replay', @beside, metric => 'replay', at_least => 2, chart => 'Replay');
record('`claim` + `complete`, ours called in FROM', @beside, ours => 'ours in FROM');
record('Replay, ours called in FROM', @beside, ours => 'ours in FROM', metric => 'replay');
record('WAL per key', @beside, metric => 'wal', at_most => 0.8);
record('Table and index bytes per key', @beside, metric => 'bytes', at_most => 0.9);

$samples = rounds(
	ours          => sub { timed('CALL bench.empty()', 'CALL bench.batches(true)',  $count) },
	'ON CONFLICT' => sub { timed('CALL bench.empty()', 'CALL bench.batches(false)', $count) });
record(
	'`once_batch` of 1,000, per key', $samples,
	others   => ['ON CONFLICT'],
	at_least => 1.3,
	chart    => 'once_batch');

record('Time-ordered keys', race(scaled(50_000), ', ordered => true', 'ours'), others => \@patterns);
record('A 100 kB request', race(scaled(500), ', padding => 100000', 'ours'), others => \@patterns);

1;
