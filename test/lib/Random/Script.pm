# A session that keeps the SQL that it ran, so that psql can run it again.
package Random::Script;

use strict;
use warnings;

use Carp qw(croak);

use Session;

sub new
{
	my ($class, $node) = @_;
	return bless { session => Session->new($node), depth => 0, lines => ['SET search_path = public, idempotency'] },
	  $class;
}

sub lines { return @{ shift->{lines} } }
sub in_transaction { return shift->{depth} > 0 }
sub quit { return shift->{session}->quit }

# The statement's rows, or "ERROR" and its SQLSTATE.
sub attempt
{
	my ($self, $sql) = @_;

	push @{ $self->{lines} }, $sql;
	my $answer = $self->{session}->attempt($sql);
	return $self->{session}->sqlstate ? "ERROR $answer" : $answer;
}

# For a statement that must not fail.
sub run
{
	my ($self, $sql) = @_;
	my $answer = $self->attempt($sql);

	croak "$answer from: $sql" if $answer =~ /^ERROR/;
	return $answer;
}

# Starts a transaction, or a savepoint if there is one already.
sub begin
{
	my ($self) = @_;

	$self->run($self->{depth}++ ? 'SAVEPOINT s' : 'BEGIN');
	return;
}

sub end
{
	my ($self, $keep) = @_;

	if (--$self->{depth}) { $self->run($keep ? 'RELEASE s' : 'ROLLBACK TO s; RELEASE s') }
	else { $self->run($keep ? 'COMMIT' : 'ROLLBACK') }
	return;
}

1;
