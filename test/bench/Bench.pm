# Runs contenders in interleaved rounds, and keeps the ratios between them.
package Bench;

use strict;
use warnings;

use Exporter qw(import);
use File::Basename qw(dirname);
use File::Temp;
use IPC::Open2 qw(open2);
use IPC::Run   qw(run);
use List::Util qw(max min);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(sql load ask alternate pgbench rounds record scaled);

our @ROWS;

my $ROUNDS = $ENV{BENCH_ROUNDS} // 5;
my $SCALE  = $ENV{BENCH_SCALE}  // 1;
my %UNITS  = (wal => 'B', bytes => 'B', memory => 'B', megabytes => 'MB', thousands => 'k');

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

my %sessions;

# Each contender has a database of its own, a copy of the default one, and a session in it.
sub session
{
	my ($contender) = @_;
	return $sessions{$contender} if $sessions{$contender};
	my $database = 'contender_' . keys %sessions;
	sql("CREATE DATABASE $database TEMPLATE $ENV{PGDATABASE}");
	open2(my $from, my $to, qw(psql -XAtq -v ON_ERROR_STOP=1), $database);
	return $sessions{$contender} = { from => $from, to => $to };
}

# Runs statements in a contender's session, and returns their last line.
sub ask
{
	my ($contender, $statements) = @_;
	my $session = session($contender);
	my $answer;
	print { $session->{to} } "$statements;\n\\echo <end>\n";
	while (defined(my $line = readline $session->{from}))
	{
		chomp $line;
		return $answer if $line eq '<end>';
		$answer = $line;
	}
	die "$contender failed in: $statements\n";
}

# Takes a statement for each contender, in which :step counts from 0. They take turns at every
# step, so that a machine whose speed drifts is fair to all. Returns each one's microseconds and
# WAL bytes per item.
sub alternate
{
	my ($steps, $items_per_step, %statements) = @_;
	my @order = sort keys %statements;
	my $items = $steps * $items_per_step;
	my %totals;
	for my $step (0 .. $steps - 1)
	{
		for my $contender (@order)
		{
			my $wal     = ask($contender, 'SELECT pg_current_wal_insert_lsn()');
			my $started = time;
			ask($contender, $statements{$contender} =~ s/:step/$step/gr);
			$totals{$contender}{time} += (time - $started) * 1e6 / $items;
			$totals{$contender}{wal}  += ask($contender, "SELECT pg_current_wal_insert_lsn() - '$wal'") / $items;
		}
		push @order, shift @order;
	}
	return \%totals;
}

# Microseconds per transaction over all clients, and the 99th percentile of latency.
sub pgbench
{
	my ($script, $clients, $synchronous) = @_;
	my $logs = File::Temp->newdir;
	local $ENV{PGOPTIONS} = "-c synchronous_commit=$synchronous";
	my @command = (
		qw(pgbench -n -M prepared -f - -l), "--log-prefix=$logs/log",
		'-T', 1, '-c', $clients, '-j', min($clients, 2));
	run(\@command, \$script, \my $output, \my $errors) or die "pgbench failed: $script\n";
	my ($rate) = $output =~ /^tps = ([\d.]+)/m;

	local @ARGV = glob "$logs/log*";
	my @latencies = sort { $a <=> $b } map { (split)[2] } <<>>;
	return { time => 1e6 / $rate, p99 => $latencies[ 0.99 * $#latencies ] };
}

# Repeats a round, which returns figures by contender. Returns a list of them for each.
sub rounds
{
	my ($round) = @_;
	my %samples;
	for (1 .. $ROUNDS)
	{
		my $figures = $round->();
		push @{ $samples{$_} }, $figures->{$_} for keys %$figures;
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
		unit    => $UNITS{$metric} // 'µs',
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
