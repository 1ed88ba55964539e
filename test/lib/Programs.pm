# Client programs for TAP tests. Those left running are killed when the test ends.
package Programs;

use strict;
use warnings;

use Cwd qw(abs_path);
use Exporter qw(import);
use IPC::Run ();
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw($PYTHON use_database run_program output_of start_program start_service
  kill_program wait_until);

# Debian's packages are visible only to Debian's interpreter.
our $PYTHON = '/usr/bin/python3';

$ENV{NODE_PATH} = abs_path('docs/examples/node_modules');

my $PATIENCE = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 180;
my @started;

# Makes later programs connect over TCP, as an application does.
sub use_database
{
	my ($port, $database) = @_;
	@ENV{qw(PGHOST PGPORT PGDATABASE)} = ('127.0.0.1', $port, $database);
	return;
}

# Returns whether it succeeded, and its output with standard error.
sub run_program
{
	my @command = @_;
	my $output;
	my $succeeded =
	  IPC::Run::run(\@command, '<', \undef, '>&', \$output, IPC::Run::timeout(3 * $PATIENCE));

	chomp $output;
	return ($succeeded, $output);
}

# Dies unless it succeeds.
sub output_of
{
	my @command = @_;
	my ($succeeded, $output) = run_program(@command);

	die "@command failed:\n$output\n" unless $succeeded;
	return $output;
}

sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PATIENCE;

	until ($condition->())
	{
		die "timed out waiting until $what\n" if time > $deadline;
		sleep 0.05;
	}
	return;
}

# Its standard error goes to the test's log.
sub start_program
{
	my @command = @_;
	my $program = { output => '' };

	$program->{harness} = IPC::Run::start(\@command, '<', \undef, '>', \$program->{output});
	push @started, $program;
	return $program;
}

# For a program that takes a port, and prints the URL that it listens on.
sub start_service
{
	my @command = @_;
	my $program = start_program(@command, 0);

	wait_until(
		"@command listens",
		sub {
			$program->{harness}->pumpable or die "@command has exited\n";
			$program->{harness}->pump_nb;
			($program->{url}) = $program->{output} =~ m{(http://\S+)\n};
		});
	return $program;
}

sub kill_program
{
	my ($program) = @_;
	my $harness = delete $program->{harness} or return;

	$harness->signal('KILL') if $harness->pumpable;
	$harness->finish;
	return;
}

END
{
	local $? = $?;
	kill_program($_) for @started;
}

1;
