# A connection that stays open, cheap enough for many thousands of queries, and safe after a fork.
package Session;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Open2 qw(open2);

sub new
{
	my ($class, $node) = @_;
	my $pid = open2(my $from, my $to, $node->installed_command('psql'),
		'-XAtq', '-v', 'VERBOSITY=terse', '-d', $node->connstr('postgres'));
	my $self = bless { pid => $pid, from => $from, to => $to }, $class;

	$self->{backend} = $self->query('SET search_path = public, idempotency; SELECT pg_backend_pid()');
	return $self;
}

sub backend { return shift->{backend} }

# Starts a statement, without waiting for it.
sub start
{
	my ($self, $sql) = @_;

	print { $self->{to} } "$sql;\n\\echo <end> :SQLSTATE\n";
	return;
}

# The started statement's rows, with "|" between columns, or its SQLSTATE if it failed.
sub outcome
{
	my ($self) = @_;
	my @rows;

	while (defined(my $line = readline $self->{from}))
	{
		chomp $line;
		if ($line =~ /^<end> (\w+)$/)
		{
			$self->{failed} = $1 ne '00000';
			return $self->{failed} ? $1 : join "\n", @rows;
		}
		push @rows, $line;
	}
	croak 'psql has exited';
}

sub attempt
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->outcome;
}

# Like attempt, but dies if the statement fails.
sub query
{
	my ($self, $sql) = @_;
	my $answer = $self->attempt($sql);

	croak "SQLSTATE $answer from: $sql" if $self->{failed};
	return $answer;
}

sub quit
{
	my ($self) = @_;

	close $self->{to};
	waitpid $self->{pid}, 0;
	return;
}

1;
