# A connection for whole scripts, whose answers include every error. Session.pm runs one statement.
package PsqlSession;

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;

my $END = '-- end of answer --';

sub new
{
	my ($class, $node, $user) = @_;
	my $self    = bless { in => q{}, out => q{} }, $class;
	my @command = (
		$node->installed_command('psql'), '-XAtq', '--set=VERBOSITY=sqlstate',
		'--username=' . ($user // 'postgres'), '--dbname=' . $node->connstr('postgres'));

	$self->{timer} = IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default);
	$self->{psql} =
	  IPC::Run::start(\@command, '<', \$self->{in}, '>', \$self->{out}, '2>&1', $self->{timer});
	return $self;
}

# Sends statements, without waiting for them.
sub begin
{
	my ($self, $sql) = @_;
	$self->{in} .= "$sql;\n\\echo $END\n";
	$self->{timer}->start;
	$self->{psql}->pump_nb while length $self->{in};
	return $self;
}

# Waits for what was sent. Returns its lines, where an error is its SQLSTATE, joined by spaces.
sub answer
{
	my ($self) = @_;
	$self->{timer}->start;
	$self->{psql}->pump while $self->{out} !~ /$END\n/ && $self->{psql}->pumpable;

	my $answer = $self->{out} =~ s/$END\n//r =~ s/^.*?ERROR:\s+//mgr;
	$self->{out} = q{};
	return join q{ }, grep { length } split /\n/, $answer;
}

sub ask
{
	my ($self, $sql) = @_;
	return $self->begin($sql)->answer;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@) = (0, q{});
	$self->{psql}->kill_kill(grace => 1) if ${^GLOBAL_PHASE} ne 'DESTRUCT';
	return;
}

1;
