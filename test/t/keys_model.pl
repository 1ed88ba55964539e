# Random claims, savepoints and rollbacks, under changing policies, must give the answers of a simple
# model, both to the session that makes them and to a second one. Set SEED to try other sequences.
use strict;
use warnings;

use List::Util qw(any first);
use Random::Dice qw(pick);
use Test::More;
use TestNode qw(start_node);

my $STEPS = 3000;
my @KEYS  = ('a' .. 'd');
my $node  = start_node('model', conf => "search_path = 'public, idempotency'");

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION dblink;
	CREATE FUNCTION probe(scope text, key text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		IF NOT once(scope, key, wait => '0') THEN
			RETURN 'done';
		END IF;
		RAISE SQLSTATE 'FREE0';
	EXCEPTION
		WHEN SQLSTATE 'FREE0' THEN RETURN 'free';
		WHEN SQLSTATE 'ID002' THEN RETURN 'busy';
	END $$;
	SQL

# The model: a stack of maps from key to record. The bottom one is what has been committed, the
# next is the transaction's view, and each savepoint adds another. Records are never modified.
# Their times are in hours, and the clock and the policy change only between transactions.
my (@stack, @script, @expected, $parent, $scope, $serial, $now, %policy, %seen);

sub state_of { my ($key) = @_; return $stack[-1]{$key} ? $stack[-1]{$key}{state} : 'missing' }

sub is_finished { my ($key) = @_; return state_of($key) =~ /completed|failed/ }

# Even a call that changes nothing may keep the key's row locked, so it makes a new record too.
sub change
{
	my ($key, %changes) = @_;

	$stack[-1]{$key} = { %{ $stack[-1]{$key} // { state => 'missing' } }, %changes };
	return;
}

sub hours { my ($hours) = @_; return defined $hours ? "'$hours hours'" : 'NULL' }

sub expect
{
	my ($sql, $pattern) = @_;
	push @script,   "$sql;";
	push @expected, [ $sql, $pattern ];
	return;
}

sub expect_error
{
	my ($sql, $sqlstate) = @_;
	push @script,   "SAVEPOINT failing; $sql;\n\\echo :SQLSTATE\nROLLBACK TO failing; RELEASE failing;";
	push @expected, [ $sql, $sqlstate ];
	return;
}

sub take
{
	my ($key, $function) = @_;
	my $request = pick(1, 1, 1, 2);
	my $stored  = $stack[-1]{$key};
	my $ttl     = pick(undef, undef, 3);
	my $sql     = "SELECT $function('$scope', '$key', '$request', ttl => " . hours($ttl) . ')';

	$seen{ "$function " . state_of($key) } = 1;
	if (state_of($key) eq 'missing')
	{
		$stack[-1]{$key} = {
			state       => $function eq 'once' ? 'completed' : 'held',
			request     => $request,
			result      => '',
			kept        => $policy{keep_request} ? $request : '',
			ends        => $now + ($ttl // $policy{ttl} // 168),
			failed_ends => $now + ($ttl // $policy{failure_ttl} // $policy{ttl} // 168),
			spent_ttl   => $policy{spent_ttl} // 0
		};
		return expect($sql, $function eq 'once' ? 't' : '\(t,,,f\)');
	}
	return expect_error($sql, 'ID002') if $stored->{state} eq 'held';
	return expect_error($sql, 'ID001') if $stored->{request} != $request;
	return expect($sql, 'f')           if $function eq 'once';
	return expect_error($sql, 'ID010') if $stored->{state} eq 'spent';
	return expect($sql, "\\(f,$stored->{result},," . ($stored->{state} eq 'failed' ? 't\)' : 'f\)'));
}

sub finish
{
	my ($key, $function) = @_;
	my $result = $function eq 'release' ? '' : ++$serial;
	my $sql    = "SELECT $function('$scope', '$key'" . ($result ? ", '$result')" : ')');
	my %state  = (complete => 'completed', fail => 'failed', release => 'missing');

	return expect_error($sql, 'ID003') if state_of($key) ne 'held';
	change($key, state => $state{$function}, result => $result);
	change($key, ends => $stack[-1]{$key}{failed_ends}) if $function eq 'fail';
	return expect($sql, $result);
}

sub forget
{
	my ($key) = @_;
	my ($sql, $state) = ("SELECT forget('$scope', '$key')", state_of($key));

	return expect_error($sql, 'ID002') if $state eq 'held';
	$stack[-1]{$key} = { state => 'missing' };
	return expect($sql, $state eq 'missing' ? 'f' : 't');
}

sub forget_scope
{
	my $sql   = "SELECT forget_scope('$parent')";
	my $count = grep { state_of($_) ne 'missing' } @KEYS;

	# Whether it meets an open claim depends on whether that has a row yet.
	return if any { state_of($_) eq 'held' } @KEYS;
	$seen{'forget_scope of several'} = 1 if $count > 1;
	$stack[-1]{$_} = { state => 'missing' } for @KEYS;
	return expect($sql, $count);
}

sub redact
{
	my ($key) = @_;
	my ($sql, $state) = ("SELECT redact('$scope', '$key')", state_of($key));
	my $erases = $state ne 'missing' && !$stack[-1]{$key}{redacted};

	$seen{"redact $state"} = 1;
	return expect_error($sql, 'ID002') if $state eq 'held';
	change($key, $erases ? (state => 'spent', redacted => 1) : ());
	expect($sql, $erases ? 't' : 'f');
	return expect(stored_values("key = '$key'"), 0);
}

sub stored_values
{
	my ($condition) = @_;
	return "SELECT count(*) FROM keys WHERE scope = '$scope' AND num_nonnulls(result, kept_request) > 0 AND $condition";
}

sub set_ttl
{
	my ($key) = @_;
	my ($ttl, $stored) = (pick(1, 9), $stack[-1]{$key});
	my $sql = "SELECT set_ttl('$scope', '$key', '$ttl hours')";

	$seen{ 'set_ttl ' . state_of($key) } = 1;
	return expect_error($sql, 'ID002') if state_of($key) eq 'held';
	change($key, is_finished($key) ? (ends => $now + $ttl, spent_ttl => $stored->{spent_ttl} || $policy{spent_ttl} // 0) : ());
	return expect($sql, is_finished($key) ? 't' : 'f');
}

sub look
{
	my ($key) = @_;
	my ($state, $stored) = (state_of($key), $stack[-1]{$key});
	my ($shown, $kept) = ('missing,,', '');

	($shown, $kept) = ("$state,$stored->{result}," . ($stored->{ends} - $now), $stored->{kept}) if is_finished($key);
	$shown = 'spent,,' . ($stored->{ends} + $stored->{spent_ttl} - $now) if $state eq 'spent';
	expect("SELECT (state, result, pg_temp.hours(expires_at)) FROM lookup('$scope', '$key')", "\\($shown\\)");
	return expect(
		"SELECT (i->>'state', i->'result', pg_temp.hours((i->>'expires_at')::timestamptz), i->'request', "
		  . "(i->>'held_by')::integer = pg_backend_pid()) FROM inspect('$scope', '$key') i",
		"\\($shown,$kept," . ($state eq 'held' ? 't' : 't?') . '\)');
}

sub views
{
	my (%count, @failures);

	for my $key (grep { state_of($_) !~ /missing|held/ } @KEYS)
	{
		$count{ state_of($key) }++;
		push @failures, "$key $stack[-1]{$key}{result} $stack[-1]{$key}{kept} failed" if state_of($key) eq 'failed';
	}
	expect("SELECT string_agg(state || keys, ' ' ORDER BY state) FROM stats WHERE scope = '$scope' AND state <> 'expired'",
		join ' ', map { $_ . $count{$_} } sort keys %count);
	return expect(
		"SELECT string_agg(format('%s %s %s %s', key, result, request, reason), ',' ORDER BY key) "
		  . "FROM failures WHERE scope = '$scope'",
		join ',', @failures);
}

# The model knows nothing of it, since it changes no answer.
sub purge { return expect("SELECT * FROM dblink('other', 'CALL purge()') AS (removed bigint)", '\d+') }

sub configure
{
	%policy = (ttl => pick(undef, 2, 5), failure_ttl => pick(undef, 1, 7), spent_ttl => pick(undef, 4, 400));
	my $spans = join ', ', map { "$_ => " . hours($policy{$_}) } sort keys %policy;

	$policy{keep_request} = pick(0, 1);
	push @script, "SELECT configure('$parent', $spans, keep_request => '$policy{keep_request}') \\gset";
	return;
}

sub pass_time
{
	my $hours = pick(1, 2, 3, 5, 200);

	$now += $hours;
	push @script, "CALL pg_temp.pass('$scope', '$hours hours');";
	for my $key (grep { $stack[0]{$_} && $now >= $stack[0]{$_}{ends} } @KEYS)
	{
		change($key, state => 'spent');
		delete $stack[0]{$key} if $now >= $stack[0]{$key}{ends} + $stack[0]{$key}{spent_ttl};
		$seen{ 'aged to ' . state_of($key) } = 1;
	}
	return if rand() < 0.7;

	# With no key in use, purge leaves nothing that has expired, and no outcome of a spent key.
	purge();
	expect("SELECT count(*) FROM keys WHERE scope = '$scope'", scalar keys %{ $stack[0] });
	return expect(stored_values("(lookup(scope, key)).state = 'spent'"), 0);
}

# A new key stays busy while a rollback could bring it back. It may stay so once it is given up
# for good, and so may an old key that is being forgotten.
sub probe
{
	my ($key)     = @_;
	my $committed = $stack[0]{$key};
	my @changes   = grep { $_ && $_ != ($committed // 0) } map { $_->{$key} } @stack;
	my $answer    = $committed ? 'done' : 'free';

	$answer .= '|busy' if @changes;
	$answer = 'busy' if !$committed && any { $_->{state} ne 'missing' } @changes;
	return expect(
		"SELECT * FROM dblink('other', \$\$SELECT probe('$scope', '$key')\$\$) AS (answer text)",
		$answer);
}

sub begin
{
	push @stack,  { %{ $stack[0] } };
	push @script, 'BEGIN;';

	# Locks that are kept for an outer claim use up the allowance, so that rows keep the later keys.
	push @script, <<~'SQL' if rand() < 0.3;
		DO $$ BEGIN
			PERFORM claim('ballast', i::text) FROM generate_series(1, 100) i;
			BEGIN
				PERFORM release('ballast', i::text) FROM generate_series(1, 100) i;
			EXCEPTION WHEN division_by_zero THEN
			END;
		END $$;
		SQL
	return;
}

sub end
{
	my ($command) = @_;

	if ($command eq 'COMMIT' && rand() < 0.8)
	{
		finish($_, pick(qw(complete fail release))) for grep { state_of($_) eq 'held' } @KEYS;
	}
	my $unfinished = $command eq 'COMMIT' && any { state_of($_) eq 'held' } @KEYS;
	my %kept       = map { $_ => $stack[-1]{$_} } grep { state_of($_) ne 'missing' } @KEYS;

	push @script, "$command;\n\\echo :SQLSTATE";
	push @expected, [ $command, $unfinished ? 'ID009' : '00000' ];
	@stack = ($command eq 'COMMIT' && !$unfinished ? \%kept : $stack[0]);
	return;
}

sub savepoint
{
	my ($command) = @_;

	if ($command eq 'SAVEPOINT' || @stack == 2)
	{
		push @script, 'SAVEPOINT s' . @stack . ';';
		push @stack, { %{ $stack[-1] } };
		return;
	}
	my $level = 2 + int rand(@stack - 2);
	my $top   = (splice @stack, $level)[-1];

	push @script, "$command s$level;";
	if ($command eq 'RELEASE') { $stack[-1] = $top }
	else                       { push @stack, { %{ $stack[-1] } } }
	return;
}

my @actions = (
	(sub { take($_[0], pick(qw(claim claim claim once))) }) x 6,
	(sub { finish($_[0], pick(qw(complete fail release release))) }) x 5,
	(sub { savepoint(pick('SAVEPOINT', 'SAVEPOINT', 'RELEASE', 'ROLLBACK TO', 'ROLLBACK TO')) }) x 6,
	(\&probe) x 4,
	(\&forget) x 2,
	(\&look) x 3,
	\&views, \&purge, \&redact, \&set_ttl, \&forget_scope,
	(   sub {
			end(pick(qw(COMMIT COMMIT ROLLBACK)));
			configure() if rand() < 0.3;
			pass_time() if rand() < 0.7;
			begin();
		}
	) x 2);

for my $force_spi (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$force_spi";
	my $seed = $ENV{SEED} // 1;

	srand $seed;
	($parent, $scope, $now, @stack) = ("model $force_spi", "model $force_spi/tenant", 0, {});
	%policy = @expected = ();
	@script = split /\n/, <<~'SQL';
		\i test/lib/work.sql
		\set ECHO none
		\pset tuples_only on
		\pset null ''
		SET search_path = public, idempotency;
		SQL
	expect("SELECT once('${parent}2', 'a')", 't');
	my $connection = $node->connstr('postgres') . " user=postgres options='$ENV{PGOPTIONS}'";
	expect("SELECT dblink_connect('other', \$\$$connection\$\$)", 'OK');
	begin();
	pick(@actions)->(pick(@KEYS)) for 1 .. $STEPS;
	end('ROLLBACK');
	expect("SELECT once('${parent}2', 'a')", 'f');

	my (undef, $out, $err) = $node->psql('postgres', join("\n", @script), on_error_stop => 0);
	my @lines = split /\n/, $out =~ s/\A.*^\\set ECHO none\n//msr, -1;
	my $wrong = first { ($lines[$_] // 'no answer') !~ /\A(?:$expected[$_][1])\z/ } 0 .. $#expected;

	is($wrong, undef, "force_spi $force_spi, seed $seed: " . @expected . ' answers match')
	  or diag("$expected[$wrong][0]\ngave '$lines[$wrong]', not '$expected[$wrong][1]'");
	unlike($err, qr/WARNING/, "force_spi $force_spi: no warning about a lock or a resource");
}

my @wanted = ('claim spent', 'once spent', 'aged to spent', 'aged to missing', 'forget_scope of several',
	map { ("redact $_", "set_ttl $_") } qw(missing held completed failed spent));
is(join(', ', grep { !$seen{$_} } @wanted), '', 'the steps met keys in every state');

done_testing();
