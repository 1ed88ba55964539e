# Any order of calls on a lease or a task, under any policy, gives the answers of a simple model.
# After each call, lookup, inspect and the views must show the model's key.
# TEST_SEED picks other moves, and MODEL_MOVES says how many.
use strict;
use warnings;

use List::Util qw(max min);
use Storable qw(dclone);
use Test::More;

use Random::Dice qw(chance pick);
use Session;
use TestNode qw(start_node);
use Workers qw(test_seed);

my $node = start_node('model');
my ($db, $scope);

# Times are in hours. Deadlines are odd and all other spans even, because the microseconds
# between two calls would decide a tie.
my ($LEASE, $DEADLINE, $DEFAULT_TTL) = (2, 9, 168);

# A key is undef, or has:
#   state, request, run, attempt, steps, fence, holder, error, result, reason
#   task, stop (on_lapse), max_attempts, ttl, failure_ttl, spent_ttl    as it was given them
#   until (undef once released), due, deadline, unknown_at, ends (its ttl)    times
#   doubtful (unknown once it lapses), settling, granted (ever), kept (its request), uncommitted, redacted
my ($key, $policy, $now, @fences, %runs, @undo, %seen);
my $values = 0;

sub state_is { my @states = @_; return scalar grep { $_ eq ($key ? $key->{state} : 'missing') } @states }
sub finished { return state_is(qw(completed failed)) }
sub passed { my ($time) = @_; return defined $key->{$time} && $now >= $key->{$time} }
sub hours { my ($hours) = @_; return defined $hours ? "'$hours hours'" : 'NULL' }
sub row { my @columns = @_; return join '|', grep { defined } @columns }

# Errors are caught in the server, so that a transaction survives them.
sub call
{
	my ($sql) = @_;

	return $db->query("SELECT answer(\$q\$SELECT $sql\$q\$)");
}

sub some_fence { return $key && $key->{fence} && chance(0.85) ? $key->{fence} : pick(1, @fences[ -3 .. -1 ]) }

sub is_latest { my ($fence) = @_; return $key && $fence == ($key->{fence} // 0) }

sub holds
{
	my ($fence) = @_;

	return is_latest($fence) && (state_is('unknown') || state_is(qw(running lapsed queued)) && $key->{until});
}

sub steps_text
{
	my $steps = $key->{steps};

	return '{' . join(', ', map { qq("$_": $steps->{$_}) } sort keys %{$steps}) . '}';
}

sub lifetime
{
	my ($ttl) = @_;

	return (
		ttl => $ttl // $policy->{ttl} // $DEFAULT_TTL,
		failure_ttl => $ttl // $policy->{failure_ttl} // $policy->{ttl} // $DEFAULT_TTL,
		spent_ttl => $policy->{spent_ttl} // 0);
}

sub change { my %changes = @_; @{$key}{ keys %changes } = values %changes; return }

sub start_retry_clock { return change(unknown_at => $policy->{retry_for} && $now + $policy->{retry_for}) }

sub end_as
{
	my ($state, $result, $reason) = @_;

	change(state => $state, result => $result, reason => $reason, until => undef);
	change(ends => $now + $key->{ $state eq 'failed' ? 'failure_ttl' : 'ttl' });
	return if $key->{task} && $state eq 'failed';
	change(holder => undef, error => undef);
	change(kept => 0, steps => {}) unless $policy->{keep_request};
	return;
}

sub stop
{
	my ($reason) = @_;

	end_as('failed', sprintf('{"last": %s, "stopped": "%s"}', $key->{error} // 'null', $reason), $reason);
	return change(fence => undef);
}

sub spend
{
	return change(state => 'spent', kept => 0, steps => {}, map { $_ => undef } qw(result attempt holder error));
}

sub go_idle
{
	change(state => $key->{doubtful} ? 'unknown' : $key->{task} ? 'queued' : 'lapsed');
	return change(ends => $key->{unknown_at} ? undef : $now + $key->{ttl});
}

# What the clock does to a key.
sub age
{
	go_idle() if state_is('running') && passed('until');
	change(state => 'unknown') if state_is(qw(lapsed queued)) && passed('unknown_at');
	stop('deadline') if state_is('queued') && passed('deadline');
	stop('max_attempts') if state_is('queued') && $key->{attempt} >= $key->{max_attempts};
	spend() if state_is(qw(completed failed lapsed)) && passed('ends');
	undef $key if state_is('spent') && $now >= $key->{ends} + $key->{spent_ttl};
	return;
}

# Takes an answer that ends with a run and a fence, and returns how the model's ends.
sub grant
{
	my ($got, %changes) = @_;
	my ($run, $fence) = $got =~ /([^|]+)\|(\d+)$/ or return 'a grant';

	return 'a higher fence' if $fence <= $fences[-1];
	return 'a new run' if !$key->{run} && $runs{$run}++;
	push @fences, $fence;
	$key->{run} //= $run;
	change(state => 'running', fence => $fence, until => $now + $LEASE, due => $now, holder => undef, granted => 1);
	change(attempt => $key->{attempt} + 1, doubtful => $key->{stop}, settling => 0, %changes);
	start_retry_clock() unless $key->{unknown_at};
	return grant_text();
}

sub grant_text { return row($key->{attempt}, steps_text(), @{$key}{qw(run fence)}) }

# Each move returns the answer that it got, and the model's.
sub lease
{
	my ($request, $on_lapse) = (pick(1, 1, 1, 1, 2), pick(qw(retry retry stop)));
	my ($ttl, $holder) = (pick(undef, undef, 12), pick(qw(ann bob)));
	my $got = call("concat_ws('|', claimed, result, failed, attempt, steps, run_id, fence) FROM lease('$scope', "
		  . "'k', '$LEASE hours', '$request', ttl => ${\ hours($ttl)}, on_lapse => '$on_lapse', holder => '$holder')");

	return ($got, 'ID001') if $key && $key->{request} != $request;
	return ($got, 'ID010') if state_is('spent');
	return ($got, row('f', $key->{result}, state_is('failed') ? 't' : 'f', $key->{run})) if finished();
	return ($got, 'ID004') if state_is('unknown');
	return ($got, 't|f|' . grant_text()) if state_is('running') && $holder eq ($key->{holder} // '');
	return ($got, 'ID002') if state_is('running') || $key && !passed('due');

	$key //= { request => $request, attempt => 0, steps => {}, stop => $on_lapse eq 'stop' };
	$key->{kept} ||= $policy->{keep_request};
	return ($got, 't|f|' . grant($got, lifetime($ttl), holder => $holder, uncommitted => scalar @undo));
}

sub submit
{
	my ($request, $on_lapse, $ttl) = (pick(1, 1, 1, 1, 2), pick(qw(retry retry stop)), pick(undef, undef, 12));
	my ($attempts, $deadline, $delay) = (pick(1, 2, 9), pick(undef, $DEADLINE), pick(0, 0, 2));
	my $got = call("concat_ws('|', submitted, state, result, run_id) FROM submit('$scope', 'k', '$request', "
		  . "run_at => clock_timestamp() + '$delay hours', max_attempts => $attempts, on_lapse => '$on_lapse', "
		  . "deadline => ${\ hours($deadline)}, ttl => ${\ hours($ttl)}, stop_when => '{\"ok\": true}')");

	return ($got, $key->{request} == $request ? row('f', @{$key}{qw(state result run)}) : 'ID001') if $key;
	my ($run) = $got =~ /([^|]+)$/;

	$key = { task => 1, state => 'queued', request => $request, kept => 1, run => $run, attempt => 0, steps => {} };
	change(lifetime($ttl), stop => $on_lapse eq 'stop', max_attempts => $attempts, due => $now + $delay);
	change(deadline => $deadline && $key->{due} + $deadline);
	return ($got, $runs{$run}++ ? 'a new run' : "t|queued|$run");
}

sub taking
{
	my ($function, $granted, %changes) = @_;
	my $got = call("concat_ws('|', key, request, priority, attempt, steps, run_id, fence) FROM $function");

	return ($got, '') unless $granted;
	return ($got, row('k', kept_request(), $key->{task} ? 50 : undef, grant($got, %changes)));
}

sub kept_request { return $key->{kept} ? $key->{request} : undef }

sub take { return taking("take('$scope', '$LEASE hours')", state_is('queued') && passed('due')) }

sub take_key { return taking("take_key('$scope', 'k', '$LEASE hours')", state_is(qw(queued lapsed))) }

sub settle
{
	return taking("take_key('$scope', 'k', '$LEASE hours', settle => true)", state_is('unknown'),
		$key ? (attempt => $key->{attempt}, doubtful => 1, settling => 1) : ());
}

sub renew
{
	my $fence = some_fence();
	my $got = call("preempted FROM renew('$scope', 'k', $fence, '$LEASE hours')");

	return ($got, 'ID003') unless holds($fence);
	my $limit = $key->{deadline} && max($key->{deadline}, $key->{until} // 0);

	change(state => 'running', until => min($now + $LEASE, $limit // ()), due => $now);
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
	my ($fence, $unknown, $delay) = (some_fence(), pick(qw(NULL NULL true false false false)), pick(0, 0, 2));
	my $error = ++$values;
	my $got = call("release('$scope', 'k', $fence, '$delay hours', '$error', outcome_unknown => $unknown)");

	return ($got, is_latest($fence) && state_is(qw(lapsed queued)) ? '' : 'ID003') unless holds($fence);
	return ($got, '') if !$key->{until} && $unknown ne 'false';
	start_retry_clock() if $unknown eq 'false' && ($key->{doubtful} || state_is('unknown'));
	change(doubtful => $unknown eq 'true') if $unknown ne 'NULL';
	change(settling => 0) if $unknown eq 'false';
	change(until => undef, due => $now + $delay, error => $error);
	go_idle();
	return ($got, '');
}

sub finish
{
	my ($function, $state) = @_;
	my ($fence, $value) = (some_fence(), sprintf '{"n": %d, "ok": true}', ++$values);
	my $reports = $function eq 'report';
	my $got = call("$function('$scope', 'k', fence => $fence, result => '$value')");

	return ($got, 'ID010') if state_is('spent') && $key->{finisher} && is_latest($fence);
	return ($got, $reports ? $state : $key->{result}) if state_is($state) && is_latest($fence);
	return ($got, 'ID003') unless holds($fence);
	return ($got, 'ID009') if $key->{uncommitted};
	end_as($state, $value, 'failed');
	change(finisher => 1);
	return ($got, $reports ? $state : $value);
}

# A report that misses stop_when. Only a settler's leaves the doubt standing.
sub poll
{
	my ($fence, $value) = (some_fence(), ++$values);
	my $got = call("report('$scope', 'k', $fence, '$value', '0')");

	return ($got, 'ID010') if state_is('spent') && $key->{finisher} && is_latest($fence);
	return ($got, state_is('completed') && is_latest($fence) ? 'completed' : 'ID003') unless holds($fence);
	change(doubtful => $key->{settling}, until => undef, due => $now, error => $value);
	go_idle();
	age();
	return ($got, $key->{state});
}

sub abandon
{
	my $fence = some_fence();
	my $got = call("abandon('$scope', 'k', $fence)");

	return ($got, 'ID003') unless holds($fence);
	undef $key;
	return ($got, 'true');
}

sub cancel
{
	my $got = call("cancel('$scope', 'k')");

	return ($got, 'false') unless state_is('queued') || state_is('running') && !$key->{settling};
	stop('cancelled');
	return ($got, 'true');
}

sub reschedule
{
	my ($delay, $request) = (pick(undef, 0, 2, 4), pick(undef, undef, 1, 1, 2));
	my $got = call("reschedule('$scope', 'k', run_at => clock_timestamp() + ${\ hours($delay)}::interval, "
		  . 'request => ' . ($request ? "'$request'" : 'NULL') . ')');

	return ($got, 'false') if !state_is('queued') || $key->{granted} && $request && $request != $key->{request};
	change(request => $request) if $request;
	return ($got, 'true') unless defined $delay;
	change(due => $now + $delay, until => undef);
	change(deadline => $key->{due} + $DEADLINE) if $key->{deadline} && !$key->{granted};
	return ($got, 'true');
}

sub retry
{
	my $got = call("retry('$scope', 'k')");

	return ($got, 'false') unless state_is('failed');
	change(state => 'queued', attempt => 0, due => $now, doubtful => 0);
	change(deadline => $key->{deadline} && $now + $DEADLINE, map { $_ => undef } qw(result fence finisher));
	start_retry_clock() if $key->{unknown_at};
	return ($got, 'true');
}

sub redact
{
	my $got = call("redact('$scope', 'k')");

	return ($got, 'false') if !$key || $key->{redacted};
	return ($got, 'ID002') unless finished() || state_is('spent');
	spend();
	change(redacted => 1, run => undef);
	return ($got . leftovers(), 'true');
}

sub set_ttl
{
	my $ttl = pick(2, 40);
	my $got = call("set_ttl('$scope', 'k', '$ttl hours')");

	return ($got, 'false') unless finished();
	change(ends => $now + $ttl, spent_ttl => $key->{spent_ttl} || $policy->{spent_ttl} // 0);
	return ($got, 'true');
}

sub forget
{
	my ($sql, @answers) = @_;
	my $expected = $answers[ $key ? 1 : 0 ];

	undef $key;
	return (call($sql), $expected);
}

# What the tables still hold of a spent key's outcome.
sub leftovers
{
	return $db->query("SELECT concat(result, kept_request, kept_steps) FROM keys WHERE scope = '$scope' "
		  . "UNION ALL SELECT 'a work row' FROM _work WHERE scope = '$scope'");
}

# It deletes what has expired and frees what is spent, and no answer changes, down to the times.
sub purge
{
	my $answers = "SELECT inspect('$scope', 'k'), lookup('$scope', 'k'), "
	  . "(SELECT s FROM stats s WHERE scope = '$scope' AND state <> 'expired')";
	my $expired = "SELECT count(*) FROM stats WHERE state = 'expired'";
	my $before = $db->query("$answers; $expired");
	my $removed = $db->query('CALL purge()');

	return (row($db->query($answers) . "\n$removed", $db->query($expired), state_is('spent') ? leftovers() : ''),
		"$before|0|");
}

sub configure
{
	my %new = (
		ttl => pick(undef, 6, 20),
		failure_ttl => pick(undef, 4, 30),
		spent_ttl => pick(undef, 10, 300),
		retry_for => pick(undef, undef, 2, 6));
	my $keep = chance(0.5);
	my $arguments = join ', ', (map { "$_ => " . hours($new{$_}) } grep { $new{$_} } sort keys %new),
	  $keep ? 'keep_request => true' : ();
	my $changed = $arguments ne ($policy->{arguments} // '');

	$policy = { %new, keep_request => $keep, arguments => $arguments };
	return (call("configure('${\ parent()}'" . ($arguments && ", $arguments") . ')'), $changed ? 'true' : 'false');
}

sub parent { return $scope =~ s{/.*}{}r }

sub pass_time
{
	my ($hours) = @_;

	$db->query("CALL pg_temp.pass('$scope', '$hours hours')");
	for (1 .. $hours) { $now++; age() }
	return;
}

sub begin
{
	$db->query(@undo ? 'SAVEPOINT s' : 'BEGIN');
	push @undo, dclone([ $key, $policy, $now ]);
	return;
}

sub rollback
{
	return unless @undo;
	($key, $policy, $now) = @{ pop @undo };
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

# What the function "shown" should give.
sub modelled
{
	return 'lookup missing; inspect missing' unless $key;
	my ($state, $result, $run, $attempt) = @{$key}{qw(state result run attempt)};
	my $ends = state_is('spent') ? $key->{ends} + $key->{spent_ttl} : $key->{ends};
	my $left = defined $ends && !state_is(qw(running queued unknown)) ? $ends - $now : undef;
	my @summary = ($state, $result, $run, $left);
	my @details = (kept_request(), $attempt || undef, %{ $key->{steps} } ? steps_text() : undef, @{$key}{qw(holder error)});
	my @shown = ('lookup ' . row(@summary), 'inspect ' . row(@summary, @details), "stats $state|1");

	push @shown, 'pending ' . row($state, $run, kept_request(), $attempt, steps_text(), @{$key}{qw(holder error)})
	  if state_is(qw(running lapsed queued unknown));
	push @shown,
	  'failures ' . row($key->{reason}, $result, $run, kept_request(), $attempt, steps_text(), $key->{task} && $scope)
	  if state_is('failed');
	return join '; ', @shown;
}

my %moves = (
	lease => \&lease,
	submit => \&submit,
	take => \&take,
	take_key => \&take_key,
	settle => \&settle,
	renew => \&renew,
	checkpoint => \&checkpoint,
	release => \&release,
	complete => sub { finish('complete', 'completed') },
	fail => sub { finish('fail', 'failed') },
	report => sub { finish('report', 'completed') },
	poll => \&poll,
	abandon => \&abandon,
	cancel => \&cancel,
	retry => \&retry,
	reschedule => \&reschedule,
	redact => \&redact,
	set_ttl => \&set_ttl,
	forget => sub { forget("forget('$scope', 'k')", 'false', 'true') },
	forget_scope => sub { forget("forget_scope('${\ parent()}')", 0, 1) },
	purge => \&purge,
	configure => \&configure,
	wait => sub { pass_time(pick(2, 2, 2, 4, 4, 10, 20, 200)) },
	begin => \&begin,
	rollback => \&rollback,
	commit => \&commit);
my %not_for = (lease => qr/^(?:submit|take|report|poll|cancel|retry)$/, task => qr/^lease$/);

# Half of the moves are chosen for the key's state, or few keys would get far.
my %apt = (
	missing => [qw(lease lease submit submit configure)],
	queued => [qw(take take take_key reschedule wait)],
	lapsed => [qw(lease take_key wait wait)],
	running => [qw(checkpoint checkpoint release release wait wait wait complete fail poll)],
	unknown => [qw(settle settle release)],
	completed => [qw(wait wait wait set_ttl redact)],
	failed => [qw(wait wait wait set_ttl redact retry retry)],
	spent => [qw(wait wait purge)]);
my @any = sort(keys %moves, qw(lease lease submit release complete commit commit));

# Returns the moves that led to the first disagreement, or ''.
sub play
{
	my ($kind, $count) = @_;
	my @history;

	for (1 .. $count)
	{
		my $before = $key ? $key->{state} : 'missing';
		my $move = pick(grep { !/$not_for{$kind}/ } chance(0.5) ? @{ $apt{$before} } : @any);
		my ($got, $expected) = map { $_ // '' } ($moves{$move}->(), undef, undef);

		age();
		my ($shown, $modelled) = ($db->query("SELECT shown('$scope')"), modelled());

		$seen{ "$kind $move: $before to " . ($key ? $key->{state} : 'missing') } = 1;
		$seen{"$kind fails: $key->{reason}"} = 1 if state_is('failed');
		push @history, "$move at $now: $got; " . $shown =~ s/;.*//r;
		shift @history if @history > 12;
		return join "\n", @history, "model: $expected", $shown, $modelled, 'policy: ' . ($policy->{arguments} // 'none')
		  if $got ne $expected || $shown ne $modelled;
	}
	return '';
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION answer(query text, OUT answer text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE query INTO answer;
	EXCEPTION WHEN OTHERS THEN
		answer := SQLSTATE;
	END $$;

	CREATE FUNCTION shown(name text) RETURNS text LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
	BEGIN
		RETURN concat_ws('; ',
			(SELECT 'lookup ' || concat_ws('|', state, result, run_id, pg_temp.hours(expires_at)) FROM lookup(name, 'k')),
			(SELECT 'inspect ' || concat_ws('|', i->>'state', i->'result', i->>'run_id',
			                                pg_temp.hours((i->>'expires_at')::timestamptz), i->'request', i->'attempt',
			                                i->'steps', i->>'holder', i->'last_error') FROM inspect(name, 'k') i),
			(SELECT 'stats ' || concat_ws('|', state, keys) FROM stats WHERE scope = name AND state <> 'expired'),
			(SELECT 'pending ' || concat_ws('|', state, run_id, request, attempt, steps, holder, last_error)
			 FROM pending WHERE scope = name),
			(SELECT 'failures ' || concat_ws('|', reason, result, run_id, request, attempt, steps, queue)
			 FROM failures WHERE scope = name));
	END $$;
	SQL

srand test_seed();
for my $spi (qw(off on))
{
	for my $kind (qw(lease task))
	{
		($db, $scope, $key, $policy, $now, @fences) = (Session->new($node), "$kind $spi/tenant", undef, {}, 0, 1, 1, 1);
		$db->query(<<~"SQL");
			\\i test/lib/work.sql
			\\set ECHO none
			\\pset tuples_only on
			\\pset null ''
			SET search_path = public, idempotency;
			SET idempotency.force_spi = $spi
			SQL
		is(play($kind, $ENV{MODEL_MOVES} // ($spi eq 'on' ? 600 : 2000)),
			'', "every move on a $kind agrees with the model, with force_spi $spi");
		commit();
		$db->quit;
	}
}

my @wanted = (
	(map { ("lease $_", "task $_") }
		'wait: running to unknown', 'wait: completed to spent', 'wait: failed to spent', 'wait: spent to missing',
		'settle: unknown to running', 'abandon: running to missing', 'redact: completed to spent',
		'purge: spent to spent', 'set_ttl: completed to completed', 'fails: failed'),
	(map { "lease $_" } 'wait: lapsed to unknown', 'wait: lapsed to spent', 'take_key: lapsed to running'),
	(map { "task $_" } 'wait: queued to unknown', 'take_key: queued to running', 'retry: failed to queued',
		'reschedule: queued to queued'),
	(map { "task fails: $_" } qw(max_attempts deadline cancelled)));
is(join(', ', grep { !$seen{$_} } @wanted), '', 'the moves reached every transition that a policy adds');

done_testing();
