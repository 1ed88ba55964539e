# A mock outside system on loopback. Each call has an effect, unless it repeats an idempotency key.
# With the option "memory", it forgets a key that many seconds after the key's effect.
package Provider;

use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::INET;
use POSIX qw(_exit);
use Time::HiRes qw(time);

sub serve
{
	my ($listener, $parent, $memory) = @_;
	my (@effects, %by_key);

	local $SIG{PIPE} = 'IGNORE';
	while (getppid == $parent)
	{
		my $client = $listener->accept or next;
		my ($job, $key, $not_after) = split ' ', readline($client) // '';
		my $now = time;

		next unless defined $job;
		if ($job eq '?')
		{
			print {$client} "@effects\n";
			next;
		}
		if ($not_after && $now > $not_after)
		{
			print {$client} "late\n";
			next;
		}
		my $known = length $key ? $by_key{$key} : undef;

		$known = { receipt => push(@effects, $job), at => $now } if !$known || $memory && $now > $known->{at} + $memory;
		$by_key{$key} = $known if length $key;
		print {$client} "$known->{receipt}\n";
	}
	return;
}

sub new
{
	my ($class, %options) = @_;
	my $parent = $$;
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 64, Timeout => 1)
	  or croak "listen: $!";
	my $pid = fork // croak "fork: $!";

	if ($pid == 0)
	{
		serve($listener, $parent, $options{memory});
		_exit(0);
	}
	return bless { pid => $pid, port => $listener->sockport }, $class;
}

# Returns the effect's receipt, a number. "sent" runs between the request and the reply.
# A request with a key that arrives after the Unix time "not_after" has no effect, and returns 'late'.
sub call
{
	my ($self, $job, %options) = @_;
	my $socket = IO::Socket::INET->new("127.0.0.1:$self->{port}") or croak "connect: $!";

	print {$socket} join(' ', $job, grep { defined } @options{qw(key not_after)}), "\n";
	$options{sent}->() if $options{sent};
	chomp(my $reply = readline $socket);
	return $reply;
}

# The job of each effect, in the order of their receipts.
sub effects { return split ' ', shift->call('?') }

# Stops it, and returns its effects.
sub finish
{
	my ($self) = @_;
	my @effects = $self->effects;

	kill KILL => $self->{pid};
	waitpid $self->{pid}, 0;
	return @effects;
}

1;
