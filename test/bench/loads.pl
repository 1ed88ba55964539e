# sync, and how the cost of every upsert grows.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my $million = scaled(1_000_000);
my %how = (ours => 'sync', 'ON CONFLICT' => 'by hand');

sub time_load
{
	my ($stock, $count, @contenders) = @_;
	my $figures = alternate(1, $count, map { $_ => "CALL bench.load($stock, '$how{$_}')" } @contenders);

	ask($_, 'SELECT sum(stock) FROM bench.products') == $stock * $count or die "$_ lost work\n" for @contenders;
	return $figures;
}

for ([ 'in key order', 1 ], [ 'shuffled', 7_368_787 ])
{
	my ($order, $multiplier) = @$_;
	my @passes = ([ 'new', 1, 1.5 ], [ 'unchanged', 1, 1 ], [ 'changed', 2, 1.5 ]);
	my $samples = rounds(
		sub {
			my %figures;
			ask($_, "CALL bench.prepare_load($million, $multiplier)") for keys %how;
			for my $pass (@passes)
			{
				my $measured = time_load($pass->[1], $million, keys %how);
				$figures{$_}{ $pass->[0] } = $measured->{$_}{time} for keys %how;
				$figures{$_}{wal} = $measured->{$_}{wal} for $pass->[0] eq 'unchanged' ? keys %how : ();
			}
			return \%figures;
		});
	record("`sync` of 1,000,000 $_->[0] rows, $order", $samples,
		others => ['ON CONFLICT'], metric => $_->[0], at_most => $_->[2])
	  for @passes;
	record('WAL per unchanged row', $samples, others => ['ON CONFLICT'], metric => 'wal', cost => 1)
	  if $multiplier == 1;
}

# A new connection inserts the rows and then changes them all, so its peak memory is theirs.
# JIT is off, or the larger query would add the size of its library.
sub peak_memory
{
	my ($count) = @_;
	ask('ours', "CALL bench.prepare_load($count, 7368787)");
	my $before = ask('ours', "\\connect\nSET jit = off; SELECT bench.peak_memory()");
	time_load($_, $count, 'ours') for 1, 2;
	return [ { megabytes => (ask('ours', 'SELECT bench.peak_memory()') - $before) / 2**20 } ];
}

record(
	'Memory of a `sync` of 5,000,000 rows',
	{ ours => peak_memory(5 * $million), '1,000,000' => peak_memory($million) },
	others => ['1,000,000'], metric => 'megabytes', at_most => 1.5);
ask('ours', 'RESET jit; CALL bench.prepare_load(1, 1)');

# Fills the table, and meets its rows again. Returns the time per row under the worst statistics.
sub worst_time
{
	my ($function, $count) = @_;
	my @figures;

	for my $statistics (qw(missing stale skewed))
	{
		ask('ours', "CALL bench.prepare_misled('$statistics', $count)");
		push @figures, alternate(2, $count, ours => "CALL bench.fill_misled(:step, '$function')")->{ours};
		ask('ours', 'SELECT count(*) FROM bench.misled WHERE team = 1') == $count or die "$function lost work\n";
	}
	return (sort { $b->{time} <=> $a->{time} } @figures)[0];
}

for my $function (qw(put converge sync get_or_create increment_batch))
{
	my $samples = rounds(
		sub {
			return { ours => worst_time($function, scaled(10_000)), '1,000' => worst_time($function, scaled(1000)) };
		});
	record("`$function` of 10,000 under misleading statistics", $samples, others => ['1,000'], at_most => 1.5);
}

my %columns = (ours => 1500, '150 columns' => 150);
my $put_wide = q{SELECT idempotency.put('bench.wide', document) FROM bench.documents WHERE id = :step};
my $samples = rounds(
	sub {
		ask($_, "CALL bench.prepare_wide($columns{$_}, 300000)") for keys %columns;
		return alternate(2, 300, map { $_ => $put_wide } keys %columns);
	});
record('`put` of 1,500 columns, per 1,000 cells', $samples, others => ['150 columns'], at_most => 1.5);

my %partitions = (ours => 2000, '20 partitions' => 20);
my $put_two = q{SELECT idempotency.put('bench.parted', '[{"id": 1, "n": :step}, {"id": 20, "n": :step}]')};
ask($_, "CALL bench.prepare_partitions($partitions{$_})") for keys %partitions;
$samples = rounds(sub { return alternate(100, 1, map { $_ => $put_two } keys %partitions) });
record('`put` of two rows among 2,000 partitions', $samples, others => ['20 partitions'], at_most => 1.5);

1;
