# Whether any task or lease function gets dearer with ten times the backlog, or ten times the calls.
use strict;
use warnings;
use feature 'state';

use Bench      qw(ask rounds record scaled);
use File::Path qw(make_path);
use FindBin    qw($Bin);

my @backlogs = ('waiting', 'delayed', 'running', 'lapsed', 'stopped', 'one long lane', 'one stopped lane',
	'many lanes', 'many stopped lanes');
my @modes = ('alone', 'in one statement', 'in one transaction');
my %sizes = (small => scaled(2000), large => scaled(20_000));

# The life of the measured tasks. A step that starts with "-" only prepares the next.
sub steps
{
	my ($backlog) = @_;
	my $in_backlog = $backlog =~ /lane$/ ? q{'1'} : $backlog =~ /lanes$/ ? q{'own'} : 'NULL';
	my $free       = $backlog =~ /lane/  ? q{'own'} : 'NULL';
	my $in_turn    = $backlog =~ /lane$/ ? q{'new'} : $free;

	return (
		[ 'submit', $in_backlog ], qw(reschedule cancel retry forget),
		[ '-submit', $free ], qw(take_key renew checkpoint release -take_key report -take_key fail -retry),
		qw(-take_key complete await -forget lease abandon),
		[ '-submit', $in_turn ], 'take and complete', '-forget',
		[ '-submit', $free ], 'take with max_running', 'take');
}

sub calls
{
	my ($name, $mode, $backlog, $size) = @_;

	return 5  if $name =~ /max_running/ || ($mode eq 'alone' && $backlog =~ /stopped/ && $name =~ /^take(?!_)/);
	return 50 if $mode eq 'alone';
	return int($sizes{$size} / 10) || 1;
}

# In microseconds. Many of the steps are too short for the clock on a busy machine.
sub processor_time
{
	my ($size) = @_;
	state %backends;

	local @ARGV = '/proc/' . ($backends{$size} //= ask($size, 'SELECT pg_backend_pid()')) . '/schedstat';
	my ($line) = <<>>;
	return (split ' ', $line)[0] / 1000;
}

# The two sizes take turns at every step. Returns each one's time under "function|mode|backlog|size".
sub measure
{
	my ($backlog, $mode) = @_;
	my %times;

	ask($_, "CALL bench.fill_backlog('$backlog', $sizes{$_})") for keys %sizes;
	for my $step (steps($backlog))
	{
		my ($name, $lanes) = ref $step ? @$step : ($step, 'NULL');
		my $prepares = $name =~ s/^-//;

		for my $size (keys %sizes)
		{
			my $calls  = calls($name, $mode, $backlog, $size);
			my $fences = ask($size, "VACUUM (INDEX_CLEANUP ON) idempotency._work; SELECT bench.fences($calls)");
			my $before = processor_time($size);

			ask($size, "CALL bench.task_calls('$name', '$mode', '$fences', $lanes)");
			$times{"$name|$mode|$backlog|$size"} = { time => (processor_time($size) - $before) / $calls }
			  if !$prepares;
		}
	}
	return %times;
}

my $samples = rounds(
	sub {
		my %times;
		for my $backlog (@backlogs) { %times = (%times, measure($backlog, $_)) for @modes }
		return \%times;
	});

# Every case goes into a file, and the worst of each function into the table.
my (%worst, $all);
for my $case (sort map { /(.*)\|large$/ } keys %$samples)
{
	my ($name, $mode, $backlog) = split /\|/, $case;
	my $row = record(
		'`' . ($name =~ s/ (and|with) /` $1 `/r) . "` $mode, backlog: $backlog",
		{ ours => $samples->{"$case|large"}, 'a tenth of the backlog' => $samples->{"$case|small"} },
		others => ['a tenth of the backlog'],
		$name =~ /max_running/ ? (cost => 1) : (at_most => 2));

	pop @Bench::ROWS;
	$all .= Report::table_row($row);
	$worst{$name} = $row if $row->{ratio} > ($worst{$name}{ratio} // 0);
}
push @Bench::ROWS, @worst{ sort keys %worst };

make_path("$Bin/../../results/bench");
open my $file, '>', "$Bin/../../results/bench/task_growth.md" or die "task_growth.md: $!\n";
print {$file} Report::table_header(), $all;
close $file or die "task_growth.md: $!\n";

1;
