# Whether any task or lease function gets dearer with ten times the backlog, or ten times the calls.
use strict;
use warnings;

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
		[ '-submit', $free ], 'take', '-forget',
		[ '-submit', $free ], 'take with max_running');
}

# The two sizes take turns at every step. Returns each one's time under "function|mode|backlog|size".
sub measure
{
	my ($backlog, $mode) = @_;
	my %times;

	ask($_, "CALL bench.fill_backlog('$backlog', $sizes{$_}); VACUUM idempotency._work") for keys %sizes;
	for my $step (steps($backlog))
	{
		my ($name, $lanes) = ref $step ? @$step : ($step, 'NULL');
		my $prepares = $name =~ s/^-//;

		for my $size (keys %sizes)
		{
			my $calls = $mode eq 'alone' || $name =~ /max_running/ ? 20 : int($sizes{$size} / 10) || 1;

			$calls = 5 if $calls == 20 && $backlog =~ /stopped/ && $name =~ /^take(?!_)/;
			ask($size, 'VACUUM (INDEX_CLEANUP ON) idempotency._work') if $name =~ /^take(?!_)/;
			my $time = ask($size, "CALL bench.time_calls('$name', '$mode', $calls, $lanes)");
			$times{"$name|$mode|$backlog|$size"} = { time => $time } if !$prepares;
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
		'`' . ($name =~ s/ (and|with) /` $1 `/r) . "` $mode, beside $backlog",
		{ ours => $samples->{"$case|large"}, 'a tenth' => $samples->{"$case|small"} },
		others => ['a tenth'],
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
