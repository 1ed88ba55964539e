# Runs contenders in interleaved rounds, and keeps the ratios between them.
package Bench;

use strict;
use warnings;

use Exporter qw(import);
use File::Basename qw(dirname);
use File::Temp;
use IPC::Run   qw(run);
use List::Util qw(max min);

our @EXPORT_OK = qw(sql load timed pgbench rounds record scaled median);

our @ROWS;

my $ROUNDS = $ENV{BENCH_ROUNDS} // 5;
my $SCALE  = $ENV{BENCH_SCALE}  // 1;

sub scaled
{
	my ($count) = @_;
	return max(1, int($count * $SCALE));
}

sub sql
{
	my ($script) = @_;
	run([qw(psql -XAtq -v ON_ERROR_STOP=1)], \$script, \my $output) or die "psql failed\n";
	chomp $output;
	return $output;
}

sub load
{
	my ($name) = @_;
	return sql("\\i '@{[ dirname(__FILE__) ]}/$name'");
}

# Microseconds, WAL bytes and peak private memory per item for a statement, in a session that runs
# $setup first.
sub timed
{
	my ($setup, $statement, $items) = @_;
	my @lines = split /\n/, sql(<<"SQL");
$setup;
SELECT bench.peak_memory() AS memory, clock_timestamp() AS started, pg_current_wal_insert_lsn() AS lsn \\gset
$statement;
SELECT extract(epoch FROM clock_timestamp() - :'started') * 1e6,
       pg_current_wal_insert_lsn() - :'lsn', bench.peak_memory() - :memory;
SQL
	my ($time, $wal, $memory) = split /[|]/, $lines[-1];
	return { time => $time / $items, wal => $wal / $items, memory => $memory / $items };
}

# Microseconds per transaction over all clients, and the 99th percentile of latency.
sub pgbench
{
	my ($script, $clients, $synchronous) = @_;
	my $logs = File::Temp->newdir;
	local $ENV{PGOPTIONS} = "-c synchronous_commit=$synchronous";
	my @command = (
		qw(pgbench -n -M prepared -f - -l), "--log-prefix=$logs/log",
		'-T', scaled(2), '-c', $clients, '-j', min($clients, 2));
	run(\@command, \$script, \my $output, \my $errors) or die "pgbench failed: $script\n";
	my ($rate) = $output =~ /^tps = ([\d.]+)/m;

	local @ARGV = glob "$logs/log*";
	my @latencies = sort { $a <=> $b } map { (split)[2] } <<>>;
	return { time => 1e6 / $rate, p99 => $latencies[ 0.99 * $#latencies ] };
}

# Takes names and subs. Each round starts with another contender, to spread drift evenly.
sub rounds
{
	my (%contenders) = @_;
	my @names = sort keys %contenders;
	my %samples;
	for (1 .. $ROUNDS)
	{
		push @{ $samples{$_} }, $contenders{$_}->() for @names;
		push @names, shift @names;
	}
	return \%samples;
}

sub median
{
	my (@values) = @_;
	@values = sort { $a <=> $b } @values;
	return ($values[ $#values / 2 ] + $values[ @values / 2 ]) / 2;
}

# Adds a row that sets "ours" beside the best of "others", round by round. With "at_most" or
# "cost" the ratio is of costs, ours over theirs. Otherwise it is of rates.
sub record
{
	my ($title, $samples, %option) = @_;
	my $metric = $option{metric} // 'time';
	my %values = map {
		$_ => [ map { $_->{$metric} } @{ $samples->{$_} } ]
	} keys %$samples;
	my $ours = $values{ $option{ours} // 'ours' };
	my ($best) = sort { median(@{ $values{$a} }) <=> median(@{ $values{$b} }) } @{ $option{others} };
	my $is_cost = $option{cost} || defined $option{at_most};
	my @ratios  = map { ($ours->[$_] / $values{$best}[$_])**($is_cost ? 1 : -1) } 0 .. $#$ours;

	push @ROWS,
	  {
		%option,
		title   => $title,
		unit    => $metric =~ /^(?:wal|bytes|memory)$/ ? 'B' : 'µs',
		is_cost => $is_cost,
		rival   => $best,
		our_cost   => median(@$ours),
		their_cost => median(@{ $values{$best} }),
		ratio      => median(@ratios),
		low        => min(@ratios),
		high       => max(@ratios),
	  };
	return $ROWS[-1];
}

1;
