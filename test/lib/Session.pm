# A connection that stays open, cheap enough for many thousands of queries, and safe after a fork.
package Session;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Open3 qw(open3);
use PostgreSQL::Test::Utils ();
use Test::More;

my $END = '-- end of answer --';

# Options: user, database, and timeout, the seconds to wait for each answer.
sub new
{
	my ($class, $node, %options) = @_;
	my @psql = (
		$node->installed_command('psql'), '-XAtq', '--set=VERBOSITY=verbose',
		'--username=' . ($options{user} // 'postgres'),
		'--dbname=' . $node->connstr($options{database} // 'postgres'));

	# Standard error shares the pipe, so that errors keep their place among the rows.
	my $pid  = open3(my $to, my $from, undef, @psql);
	my $self = bless { pid => $pid, owner => $$, from => $from, to => $to }, $class;

	$self->{timeout} = $options{timeout} // $PostgreSQL::Test::Utils::timeout_default;
	$self->{backend} = $self->query('SET search_path = public, idempotency; SELECT pg_backend_pid()');
	return $self;
}

sub backend { return shift->{backend} }

# Sends statements, without waiting for them. Follow it with outcome or transcript.
sub start
{
	my ($self, $sql) = @_;

	local $SIG{PIPE} = 'IGNORE';
	print { $self->{to} } "$sql;\n\\echo $END\n";
	return;
}

sub read_output
{
	my ($self) = @_;

	local $/ = "$END\n";
	local $SIG{ALRM} = sub { croak "psql did not answer in $self->{timeout} seconds" };
	alarm $self->{timeout};
	my $output = readline($self->{from}) // q{};
	alarm 0;
	chomp $output or croak "psql has exited: $output";
	return $output;
}

# Returns a line for each row and each message of the server, and keeps the messages.
sub read_answer
{
	my ($self) = @_;
	my $output = $self->read_output;
	my @lines;

	@$self{qw(sqlstate messages)} = (undef, q{});
	while ($output =~ /\G(?:([A-Z]+):  (\w{5}): ([^\n]*)(.*?)^LOCATION:)?([^\n]*)\n/msg)
	{
		my ($level, $sqlstate, $message, $fields, $row) = ($1, $2, $3, $4, $5);

		if (!defined $level)
		{
			push @lines, { row => $row };
			next;
		}
		$self->{sqlstate} = $sqlstate if $level eq 'ERROR';
		$self->{messages} .= join(': ', "$level $sqlstate $message", $fields =~ /^DETAIL:  (.*)/m) . "\n";
		push @lines, { message => $level eq 'ERROR' ? $sqlstate : "$level: $message" };
	}
	return @lines;
}

# The SQLSTATE of the last answer's last error, if it had one.
sub sqlstate { return shift->{sqlstate} }

# The last answer's errors and notices, each as a line "LEVEL SQLSTATE message: detail".
sub messages { return shift->{messages} }

# Waits for the rows, with "|" between columns. If a statement failed, returns only the SQLSTATE.
sub outcome
{
	my ($self) = @_;
	my @rows = map { $_->{row} // () } $self->read_answer;

	return $self->sqlstate // join "\n", @rows;
}

# Waits for the rows, notices and SQLSTATEs of a whole script, and joins them with spaces.
sub transcript
{
	my ($self) = @_;

	return join q{ }, grep { length } map { $_->{row} // $_->{message} } $self->read_answer;
}

# start, then outcome.
sub attempt
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->outcome;
}

# Like attempt, but dies if a statement fails.
sub query
{
	my ($self, $sql) = @_;
	my $rows = $self->attempt($sql);

	croak $self->messages . "from: $sql" if $self->sqlstate;
	return $rows;
}

# start, then transcript.
sub ask
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->transcript;
}

# Asserts that the statements raise one error, and that "SQLSTATE message: detail" starts as given.
sub fails_with
{
	my ($self, $sql, $error, $name) = @_;

	$self->attempt($sql);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($self->messages, qr/\AERROR $error.*\n\z/, $name);
}

# Closing the pipe would not end psql while a forked process has a copy of it.
sub quit
{
	my ($self) = @_;

	$self->start("\\quit\n");
	waitpid delete $self->{pid}, 0;
	return;
}

# A forked process must leave its parent's sessions open.
sub DESTROY
{
	my ($self) = @_;

	return if !$self->{pid} || $self->{owner} != $$;
	local $? = 0;
	kill KILL => $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

1;
