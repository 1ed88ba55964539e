# Any order of calls on a lease gives the answers of a simple model.
use strict;
use warnings;

use Storable qw(dclone);
use Test::More;

use Random::Dice qw(pick);
use Session;
use TestNode qw(start_node);
use Workers qw(test_seed);

my $node = start_node('model');
my ($db, $scope);

# A key is undef, or has: state, request, run, attempt, steps, fence, held (not released),
# stop (on_lapse), doubtful (unknown once it lapses), delayed, uncommitted, result.
my ($key, @fences, %runs, @undo, %seen);
my $values = 0;

sub finished { return $key && $key->{state} =~ /completed|failed/ }

# Errors are caught in the server, so that a transaction survives them.
sub call
{
	my ($sql) = @_;

	return $db->query("SELECT answer(\$q\$SELECT $sql\$q\$)");
}

sub some_fence { return $key && rand() < 0.8 ? $key->{fence} : pick(1, @fences[ -3 .. -1 ]) }

sub holds
{
	my ($fence) = @_;

	return $key && !finished() && $fence == $key->{fence} && ($key->{held} || $key->{doubtful});
}

sub steps_text
{
	my $steps = $key->{steps};

	return '{' . join(', ', map { qq("$_": $steps->{$_}) } sort keys %{$steps}) . '}';
}

# Each returns the answer that it got, and the model's.
sub lease
{
	my ($request, $on_lapse) = (pick(1, 1, 1, 1, 2), pick('retry', 'stop'));
	my $got = call(
		"concat_ws('|', claimed, result, failed, attempt, steps, run_id, fence) FROM lease('$scope', "
		  . "'k', '1 hour', '$request', ttl => '1000 hours', on_lapse => '$on_lapse')");

	return ($got, 'ID001') if $key && $key->{request} != $request;
	return ($got, join '|', 'f', $key->{result}, $key->{state} eq 'failed' ? 't' : 'f', $key->{run})
	  if finished();
	return ($got, 'ID004') if $key && $key->{state} eq 'unknown';
	return ($got, 'ID002') if $key && ($key->{state} eq 'running' || $key->{delayed});

	my ($run, $fence) = $got =~ /([^|]+)\|(\d+)$/ or return ($got, 'a grant');
	return ($got, 'a higher fence') if $fence <= $fences[-1];
	return ($got, 'a new run') if !$key && $runs{$run}++;
	push @fences, $fence;
	$key //= { request => $request, run => $run, attempt => 0, steps => {}, stop => $on_lapse eq 'stop' };
	@{$key}{qw(state fence held doubtful uncommitted)} = ('running', $fence, 1, $key->{stop}, scalar @undo);
	return ($got, join '|', 't', 'f', ++$key->{attempt}, steps_text(), $key->{run}, $fence);
}

sub renew
{
	my $fence = some_fence();
	my $got = call("preempted FROM renew('$scope', 'k', $fence, '1 hour')");

	return ($got, 'ID003') unless holds($fence);
	@{$key}{qw(state held delayed)} = ('running', 1, 0);
	return ($got, 'false');
}

sub checkpoint
{
	my ($fence, $step, $value) = (some_fence(), pick(qw(a b c)), ++$values);
	my $got = call("checkpoint('$scope', 'k', $fence, '$step', '$value')");

	return ($got, holds($fence) ? $key->{steps}{$step} //= $value : 'ID003');
}

sub release
{
	my ($fence, $unknown, $delay) = (some_fence(), pick(qw(NULL NULL true false false)), pick(0, 0, 1));
	my $got = call("release('$scope', 'k', $fence, '$delay hours', outcome_unknown => $unknown)");

	return ($got, 'ID003') if !$key || finished() || $fence != $key->{fence};
	return ($got, '') unless holds($fence);
	$key->{doubtful} = $unknown eq 'true' if $unknown ne 'NULL';
	@{$key}{qw(state held delayed)} = ($key->{doubtful} ? 'unknown' : 'lapsed', 0, $delay);
	return ($got, '');
}

sub finish
{
	my ($function, $state) = @_;
	my ($fence, $value) = (some_fence(), ++$values);
	my $got = call("$function('$scope', 'k', '$value', $fence)");

	return ($got, $key->{result}) if finished() && $key->{state} eq $state && $fence == $key->{fence};
	return ($got, 'ID003') unless holds($fence);
	return ($got, 'ID009') if $key->{uncommitted};
	@{$key}{qw(state result)} = ($state, $value);
	return ($got, $value);
}

sub forget
{
	my $expected = $key ? 'true' : 'false';

	undef $key;
	return (call("forget('$scope', 'k')"), $expected);
}

# Past every lease and delay, and with "hours" past the ttl too.
sub pass_time
{
	my ($hours) = @_;

	$db->query("CALL pg_temp.pass('$scope', '$hours hours')");
	return unless $key;
	$key->{delayed} = 0;
	$key->{state} = $key->{doubtful} ? 'unknown' : 'lapsed' if $key->{state} eq 'running';
	undef $key if $hours > 1000 && $key->{state} ne 'unknown';
	return;
}

sub begin
{
	$db->query(@undo ? 'SAVEPOINT s' : 'BEGIN');
	push @undo, dclone([$key]);
	return;
}

sub rollback
{
	return unless @undo;
	($key) = @{ pop @undo };
	$db->query(@undo ? 'ROLLBACK TO s; RELEASE s' : 'ROLLBACK');
	return;
}

sub commit
{
	$db->query('COMMIT') if @undo;
	@undo = ();
	$key->{uncommitted} = 0 if $key;
	return;
}

my %moves = (
	lease => [ 8, \&lease ],
	renew => [ 2, \&renew ],
	checkpoint => [ 4, \&checkpoint ],
	release => [ 5, \&release ],
	complete => [ 1, sub { finish('complete', 'completed') } ],
	fail => [ 1, sub { finish('fail', 'failed') } ],
	forget => [ 1, \&forget ],
	lapse => [ 3, sub { pass_time(2) } ],
	expire => [ 1, sub { pass_time(2000) } ],
	begin => [ 2, \&begin ],
	rollback => [ 2, \&rollback ],
	commit => [ 2, \&commit ]);
my @deck = map { ($_) x $moves{$_}[0] } sort keys %moves;

# Returns the moves that led to the first disagreement, or ''.
sub play
{
	my ($count) = @_;
	my @history;

	for (1 .. $count)
	{
		my $move = pick(@deck);
		my $before = $key ? $key->{state} : 'missing';
		my ($got, $expected) = map { $_ // '' } ($moves{$move}[1]->(), undef, undef);
		my $state = $db->query("SELECT state FROM lookup('$scope', 'k')");
		my $modelled = $key ? $key->{state} : 'missing';

		$seen{$before}{$move} = 1;
		push @history, "$move: $got, $state (model: $expected, $modelled)";
		shift @history if @history > 15;
		return join "\n", @history if $got ne $expected || $state ne $modelled;
	}
	return '';
}

srand test_seed();
for my $spi (qw(off on))
{
	($db, $scope, $key, @fences) = (Session->new($node), "spi $spi", undef, 1, 1, 1);
	@undo = ();
	$db->query(<<~"SQL");
		\\i test/lib/work.sql
		\\set ECHO none
		\\pset tuples_only on
		\\pset null ''
		SET search_path = public, idempotency;
		SET idempotency.force_spi = $spi;
		CREATE OR REPLACE FUNCTION answer(query text, OUT answer text) LANGUAGE plpgsql AS \$\$
		BEGIN
			EXECUTE query INTO answer;
		EXCEPTION WHEN OTHERS THEN
			answer := SQLSTATE;
		END \$\$
		SQL
	is(play($spi eq 'on' ? 1000 : 3000), '', "every move agrees with the model, with force_spi $spi");
	$db->quit;
}
is(scalar(grep { keys %{$_} >= 10 } values %seen), 6, 'all six states met nearly every move');

done_testing();
