# The plain-SQL edition, beside the hand-written pattern that it is built on and beside the extension.
use strict;
use warnings;

use Bench   qw(ask alternate rounds record scaled);
use FindBin qw($Bin);

# Each loop makes the same call in any edition.
my %loops = (
	execute   => q{answer := idempotency.execute('refunds', r.key, 'UPDATE bench.total SET n = n + $1 WHERE id = 1', '[1]');},
	increment => q{answer := idempotency.increment('refunds', r.key, 'bench.total', '{"id": 1}', '{"n": 1}');},
	put       => q{answer := idempotency.put('bench.total', jsonb_build_object('id', r.request -> 'order', 'n', 1));});

for my $contender ('plain SQL', 'the extension')
{
	ask($contender, 'CREATE TABLE bench.total (id integer PRIMARY KEY, n bigint)');
	ask($contender, "CALL bench.define_loop('plain $_', \$body\$ $loops{$_} \$body\$)") for keys %loops;
}
system('make', '--silent', '-C', "$Bin/../..", 'plain') == 0 or die "make plain failed\n";
ask('plain SQL', <<~"SQL");
	SET client_min_messages = warning;
	SELECT 'idempotency-sql--' || extversion || '.sql' AS file FROM pg_extension WHERE extname = 'idempotency' \\gset
	DROP SCHEMA idempotency CASCADE;
	\\cd '$Bin/../..'
	\\i :file
	CREATE OR REPLACE PROCEDURE bench.empty() LANGUAGE sql AS 'TRUNCATE idempotency.keys, idempotency._work'
	SQL

# Returns the figures of first requests, with those of their replays.
sub time_calls
{
	my ($chunks, $size, %loop_of) = @_;
	my %calls = map { $_ => qq{CALL bench."$loop_of{$_}"(:step)} } keys %loop_of;

	ask($_, "CALL bench.empty(); CALL bench.prepare($chunks, $size)") for keys %calls;
	my $figures = alternate($chunks, $size, %calls);
	my $replays = alternate($chunks, $size, %calls);
	$figures->{$_}{replay} = $replays->{$_}{time} for keys %calls;
	return $figures;
}

my @ours    = (ours => 'plain SQL', cost => 1);
my $samples = rounds(
	sub { time_calls(scaled(50), 1000, 'plain SQL' => 'ours', 'the extension' => 'ours', 'insert first' => 'insert first') });
record('Plain SQL: `claim` + `complete`', $samples, @ours, others => ['insert first'], at_most => 2.5);
record('Plain SQL: `claim` + `complete`', $samples, @ours, others => ['the extension']);
record('Plain SQL: replay',               $samples, @ours, others => [$_], metric => 'replay')
  for 'insert first', 'the extension';

# PL/pgSQL sets each expression up again in every transaction, and the edition has many more than the pattern.
my %committing = (
	'plain SQL' => q{answer := idempotency.claim('refunds', r.key, r.request);
		IF answer.claimed THEN stored := idempotency.complete('refunds', r.key, r.result); END IF;},
	'insert first' => q{IF baseline.insert_first_claim('refunds', r.key, r.request) IS NULL THEN
		stored := baseline.insert_first_complete('refunds', r.key, r.result); END IF;});
ask($_, "CALL bench.define_loop('committing', \$body\$ $committing{$_} COMMIT; \$body\$)")
  for keys %committing;
$samples = rounds(sub { time_calls(scaled(20), 500, map { $_ => 'committing' } keys %committing) });
record('Plain SQL: `claim` + `complete`, a transaction for each key', $samples, @ours, others => ['insert first']);

for my $name (sort keys %loops)
{
	$samples = rounds(
		sub {
			ask($_, 'TRUNCATE bench.total; INSERT INTO bench.total VALUES (1, 0)') for 'plain SQL', 'the extension';
			return time_calls(scaled(10), 100, map { $_ => "plain $name" } 'plain SQL', 'the extension');
		});
	record("Plain SQL: `$name`", $samples, @ours, others => ['the extension']);
}

1;
