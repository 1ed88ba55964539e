# Random calls on leases and tasks, with their oracles. No lease runs out while a test runs, and
# each task has its own queue, so no answer depends on the time.
#
# In odd.keys, "fence" says what the latest fence is good for: 'held' while its lease lives, then
# the function that ended it, or nothing.
package Random::LeaseCalls;

use strict;
use warnings;

use Exporter qw(import);

use Random::Dice qw(chance pick);
use Random::KeyCalls qw(any_key);
use Random::RowCalls qw(put_call);
use Random::Twin qw(raise);

our @EXPORT_OK = qw(lease_call task_call);

# Keeps the fence that "call" returns, and answers with the attempt and its steps.
sub granting
{
	my ($key, $call) = @_;
	return "WITH g AS (SELECT * FROM idempotency.$call), kept AS (INSERT INTO odd.grants SELECT '$key', fence FROM g "
	  . 'WHERE fence IS NOT NULL ON CONFLICT (key) DO UPDATE SET fence = excluded.fence) '
	  . 'SELECT max(concat(attempt, steps)) FROM g';
}

sub grant
{
	my ($twin, $key, $known) = @_;

	$twin->set_key($key, state => 'running', fence => 'held', attempt => $known->{attempt} + 1);
	return $known->{attempt} + 1 . $known->{steps};
}

sub finish
{
	my ($twin, $key, $known, $function, $result) = @_;
	my $keeps_steps = $function eq 'fail' && $key =~ /task/;

	raise('ID010') if $known->{state} eq 'spent' && $known->{fence} =~ /complete|fail/;
	return $known->{result} if $known->{fence} eq $function;
	raise('ID003') if $known->{fence} ne 'held';
	$twin->set_key(
		$key,
		state => $function eq 'fail' ? 'failed' : 'completed',
		fence => $function,
		result => $result,
		steps => $keeps_steps ? $known->{steps} : '{}');
	return $result;
}

# Each function's query, and its oracle, which takes the twin, the key, what is known of it, and <n>.
my %functions = (
	lease => [
		granting('<name>', q{lease(<scope>, <key>, '1 day')}),
		sub {
			my ($twin, $key, $known) = @_;
			raise('ID002') if $known->{state} eq 'running';
			raise('ID004') if $known->{state} eq 'unknown';
			raise('ID010') if $known->{state} eq 'spent';
			return $known->{state} =~ /missing|lapsed/ ? grant($twin, $key, $known) : q{};
		} ],
	take_key => [
		granting('<name>', q{take_key(<scope>, <key>, '1 day')}),
		sub { my ($twin, $key, $known) = @_; $known->{state} =~ /queued|lapsed/ ? grant($twin, $key, $known) : q{} } ],
	doubt => [
		q{SELECT idempotency.release(<scope>, <key>, <fence>, outcome_unknown => true)::text},
		sub {
			my ($twin, $key, $known) = @_;
			raise('ID003') if $known->{fence} !~ /held|release/;
			$twin->set_key($key, state => 'unknown') if $known->{fence} eq 'held';
			return q{};
		} ],
	settle => [
		granting('<name>', q{take_key(<scope>, <key>, '1 day', settle => true)}),
		sub {
			my ($twin, $key, $known) = @_;
			return $known->{state} eq 'unknown' ? grant($twin, $key, { %$known, attempt => $known->{attempt} - 1 }) : q{};
		} ],
	abandon => [
		'SELECT idempotency.abandon(<scope>, <key>, <fence>)::text',
		sub {
			my ($twin, $key, $known) = @_;
			raise('ID003') if $known->{fence} ne 'held';
			$twin->ask("DELETE FROM odd.keys WHERE key = '$key'");
			return 'true';
		} ],
	renew => [
		q{SELECT preempted::text FROM idempotency.renew(<scope>, <key>, <fence>, '2 days')},
		sub {
			my ($twin, $key, $known) = @_;
			raise('ID003') if $known->{fence} ne 'held';
			$twin->set_key($key, state => 'running');
			return 'false';
		} ],
	checkpoint => [
		q{SELECT idempotency.checkpoint(<scope>, <key>, <fence>, 'step', '<n>')::text},
		sub {
			my ($twin, $key, $known, $n) = @_;
			raise('ID003') if $known->{fence} ne 'held';
			return $1 if $known->{steps} =~ /(\d+)/;
			$twin->set_key($key, steps => qq[{"step": $n}]);
			return $n;
		} ],
	complete => [
		q{SELECT idempotency.complete(<scope>, <key>, '<n>', <fence>)::text},
		sub { my ($twin, $key, $known, $n) = @_; finish($twin, $key, $known, 'complete', $n) } ],
	fail => [
		q{SELECT idempotency.fail(<scope>, <key>, '<n>', <fence>)::text},
		sub { my ($twin, $key, $known, $n) = @_; finish($twin, $key, $known, 'fail', $n) } ],
	release => [
		q{SELECT idempotency.release(<scope>, <key>, <fence>, '0', outcome_unknown => false)::text},
		sub {
			my ($twin, $key, $known) = @_;
			raise('ID003') if $known->{fence} !~ /held|release/;
			$twin->set_key($key, state => $key =~ /task/ ? 'queued' : 'lapsed', fence => 'release');
			return q{};
		} ],
	submit => [
		q{SELECT concat(submitted, state) FROM idempotency.submit(<scope>, <key>, max_attempts => 1000, }
		  . q{stop_when => '{"done": 1}', queue => <scope> || <key>)},
		sub {
			my ($twin, $key, $known) = @_;
			return "f$known->{state}" if $known->{state} ne 'missing';
			$twin->set_key($key, state => 'queued');
			return 'tqueued';
		} ],
	take => [
		granting('<name>', q{take(CASE WHEN <key> = '' THEN '' ELSE <scope> || <key> END, '1 day')}),
		sub { my ($twin, $key, $known) = @_; $known->{state} eq 'queued' ? grant($twin, $key, $known) : q{} } ],
	report => [
		q{SELECT idempotency.report(<scope>, <key>, <fence>, '{"done": <n>}', '0')},
		sub {
			my ($twin, $key, $known, $n) = @_;
			raise('ID010') if $known->{state} eq 'spent' && $known->{fence} =~ /complete|fail/;
			return 'completed' if $known->{fence} eq 'complete';
			raise('ID003') if $known->{fence} ne 'held';
			if ($n == 1) { finish($twin, $key, $known, 'complete', '{"done": 1}') }
			else { $twin->set_key($key, state => 'queued', fence => 'release') }
			return $n == 1 ? 'completed' : 'queued';
		} ],
	cancel => [
		'SELECT idempotency.cancel(<scope>, <key>)::text',
		sub {
			my ($twin, $key, $known) = @_;
			return 'false' if $known->{state} !~ /queued|running/;
			$twin->set_key($key, state => 'failed', fence => undef);
			return 'true';
		} ],
	reschedule => [
		q{SELECT idempotency.reschedule(<scope>, <key>, <n>, '2001-01-0<n>')::text},
		sub { my (undef, undef, $known) = @_; $known->{state} eq 'queued' ? 'true' : 'false' } ],
	retry => [
		'SELECT idempotency.retry(<scope>, <key>)::text',
		sub {
			my ($twin, $key, $known) = @_;
			return 'false' if $known->{state} ne 'failed';
			$twin->set_key($key, state => 'queued', fence => undef, attempt => 0);
			return 'true';
		} ],
);

sub call
{
	my ($twin, $key, $function) = @_;
	my ($sql, $oracle) = @{ $functions{$function} };
	my $n = pick(1, 2, 3);
	my $stale = $sql =~ /<fence>/ && chance(0.1);
	my $fence = $stale ? 1 : "coalesce((SELECT fence FROM odd.grants WHERE key = '$key'), 1)";

	# The work of a lease commits with its outcome.
	my $work = $function eq 'complete' && put_call($twin);

	$sql = $sql =~ s/<key>/'$key'/gr =~ s/<name>/$key/gr =~ s/<fence>/$fence/r =~ s/<n>/$n/gr;
	return {
		sql => $work ? "SELECT concat(($work->{sql}), ($sql))" : $sql,
		several => $work && $work->{several},
		oracle => sub {
			my $answer = $work ? $work->{oracle}->() : q{};

			$twin->enter($function);
			my $known = $twin->key($key);

			$known->{fence} = q{} if $stale;
			return $answer . $oracle->($twin, $key, $known, $n);
		} };
}

# Mostly a call that moves the key on from its state, and otherwise any. Some of the "unfenced"
# functions can fail only for the empty key, so that key is kept for them.
sub next_call
{
	my ($twin, $kind, $moves, $unfenced, @more) = @_;
	my $key = any_key($kind, 2);

	return call($twin, $key, pick(@$unfenced)) if $key eq q{};
	my $move = $moves->{ $twin->key($key)->{state} };
	my @any = (@$unfenced, @more, qw(renew checkpoint complete fail release take_key abandon));

	return call($twin, $key, $move && chance(0.7) ? $move : pick(@any));
}

sub lease_call
{
	my %moves = (missing => 'lease', lapsed => 'lease', unknown => 'settle', running => pick(qw(doubt doubt renew checkpoint complete)));

	return next_call(shift, 'lease', \%moves, [qw(lease take_key settle)], 'doubt');
}

sub task_call
{
	return next_call(shift, 'task', { missing => 'submit', queued => 'take', failed => 'retry' },
		[qw(submit take cancel retry reschedule)], qw(report report cancel));
}

1;
