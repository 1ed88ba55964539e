# Worker processes that are killed, and started again until their work is done.
package Workers;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use POSIX qw(SIGKILL WNOHANG _exit);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

use Session;

our @EXPORT_OK = qw(run_workers crash_point test_seed);

# The seed for a random test: TEST_SEED, or a fixed one.
sub test_seed { return $ENV{TEST_SEED} // 20_260_701 }

# Kills the calling worker with this probability.
sub crash_point
{
	my ($chance) = @_;

	kill KILL => $$ if rand() < $chance;
	return;
}

sub spawn
{
	my ($node, $work, $number, $seed) = @_;
	my $pid = fork // croak "fork: $!";

	return $pid if $pid;
	srand $seed;
	my $done = eval { $work->(Session->new($node), $number); 1 };
	print {*STDERR} $@ unless $done;

	# exit would run the END block that stops the server.
	_exit($done ? 0 : 1);
}

# Runs work->(session, number) in "count" processes, until each has returned. With kill_every,
# also kills one at random that often, in seconds, up to max_kills times. Returns how many were
# killed, by itself or at a crash_point, and dies if one of them does.
sub run_workers
{
	my ($node, %options) = @_;
	my $seed = test_seed();
	my $give_up = time + $PostgreSQL::Test::Utils::timeout_default;
	my ($killed, $shots, $failure) = (0, 0);
	my $last_shot = time;
	my %numbers = map { spawn($node, $options{work}, $_, $seed++) => $_ } 1 .. $options{count};

	while (%numbers && !$failure)
	{
		sleep 0.01;
		for my $pid (keys %numbers)
		{
			next if waitpid($pid, WNOHANG) == 0;
			my ($number, $status) = (delete $numbers{$pid}, $?);

			if ($status == SIGKILL)
			{
				$killed++;
				$numbers{ spawn($node, $options{work}, $number, $seed++) } = $number;
			}
			elsif ($status != 0) { $failure = "worker $number failed" }
		}
		if (%numbers && $shots < ($options{max_kills} // 0) && time > $last_shot + $options{kill_every})
		{
			kill KILL => (keys %numbers)[ rand keys %numbers ];
			($shots, $last_shot) = ($shots + 1, time);
		}
		$failure = 'the workers did not finish' if time > $give_up;
	}
	kill KILL => keys %numbers;
	croak $failure if $failure;
	return $killed;
}

1;
