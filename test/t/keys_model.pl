# Random claims, savepoints and rollbacks must give the answers of a simple model, both to the
# session that makes them and to a second one. Set SEED to try other sequences.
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
my (@stack, @script, @expected, $scope, $serial);

sub state_of { my ($key) = @_; return $stack[-1]{$key} ? $stack[-1]{$key}{state} : 'missing' }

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
	my $sql     = "SELECT $function('$scope', '$key', '$request')";

	if (state_of($key) eq 'missing')
	{
		$stack[-1]{$key} = {
			state   => $function eq 'once' ? 'completed' : 'held',
			request => $request,
			result  => ''
		};
		return expect($sql, $function eq 'once' ? 't' : '\(t,,,f\)');
	}
	return expect_error($sql, 'ID002') if $stored->{state} eq 'held';
	return expect_error($sql, 'ID001') if $stored->{request} != $request;
	return expect($sql, 'f')           if $function eq 'once';
	return expect($sql, "\\(f,$stored->{result},," . ($stored->{state} eq 'failed' ? 't\)' : 'f\)'));
}

sub finish
{
	my ($key, $function) = @_;
	my $result = $function eq 'release' ? '' : ++$serial;
	my $sql    = "SELECT $function('$scope', '$key'" . ($result ? ", '$result')" : ')');
	my %state  = (complete => 'completed', fail => 'failed', release => 'missing');

	return expect_error($sql, 'ID003') if state_of($key) ne 'held';
	$stack[-1]{$key} = { %{ $stack[-1]{$key} }, state => $state{$function}, result => $result };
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
	(\&forget) x 3,
	sub { end(pick(qw(COMMIT COMMIT ROLLBACK))); begin() });

for my $force_spi (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$force_spi";
	my $seed = $ENV{SEED} // 1;

	srand $seed;
	($scope, @stack) = ("model $force_spi", {});
	@script = @expected = ();
	my $connection = $node->connstr('postgres') . " user=postgres options='$ENV{PGOPTIONS}'";
	expect("SELECT dblink_connect('other', \$\$$connection\$\$)", 'OK');
	begin();
	pick(@actions)->(pick(@KEYS)) for 1 .. $STEPS;
	end('ROLLBACK');

	my (undef, $out, $err) = $node->psql('postgres', join("\n", @script), on_error_stop => 0);
	my @lines = split /\n/, $out, -1;
	my $wrong = first { ($lines[$_] // 'no answer') !~ /\A(?:$expected[$_][1])\z/ } 0 .. $#expected;

	is($wrong, undef, "force_spi $force_spi, seed $seed: " . @expected . ' answers match')
	  or diag("$expected[$wrong][0]\ngave '$lines[$wrong]', not '$expected[$wrong][1]'");
	unlike($err, qr/WARNING/, "force_spi $force_spi: no warning about a lock or a resource");
}

done_testing();
