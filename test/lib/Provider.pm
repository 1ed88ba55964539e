# A mock outside system on loopback. Each call has an effect, unless it repeats an idempotency key.
package Provider;

use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::INET;
use POSIX qw(_exit);

sub serve
{
	my ($listener, $parent) = @_;
	my (@effects, %by_key);

	local $SIG{PIPE} = 'IGNORE';
	while (getppid == $parent)
	{
		my $client = $listener->accept or next;
		my ($job, $key) = split ' ', readline($client) // '';

		next unless defined $job;
		if ($job eq '?')
		{
			print {$client} "@effects\n";
			next;
		}
		my $receipt = length $key ? $by_key{$key} //= push @effects, $job : push @effects, $job;
		print {$client} "$receipt\n";
	}
	return;
}

sub new
{
	my ($class) = @_;
	my $parent = $$;
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 64, Timeout => 1)
	  or croak "listen: $!";
	my $pid = fork // croak "fork: $!";

	if ($pid == 0)
	{
		serve($listener, $parent);
		_exit(0);
	}
	return bless { pid => $pid, port => $listener->sockport }, $class;
}

# Returns the effect's receipt, a number. "sent" runs between the request and the reply.
sub call
{
	my ($self, $job, %options) = @_;
	my $socket = IO::Socket::INET->new("127.0.0.1:$self->{port}") or croak "connect: $!";

	print {$socket} "$job ", $options{key} // '', "\n";
	$options{sent}->() if $options{sent};
	chomp(my $reply = readline $socket);
	return $reply;
}

# Stops it, and returns the job of each effect, in the order of their receipts.
sub finish
{
	my ($self) = @_;
	my @effects = split ' ', $self->call('?');

	kill KILL => $self->{pid};
	waitpid $self->{pid}, 0;
	return @effects;
}

1;
