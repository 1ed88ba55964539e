# One UPDATE under a key, from pgbench clients.
use strict;
use warnings;

use Bench      qw(sql pgbench rounds record);
use Statements qw(one_round_trip);

sql('INSERT INTO baseline.accounts SELECT generate_series(1, 100000), 0');

# pgbench has no strings, so every contender makes the same random UUID from a number.
my $key     = 'md5(:n::text)::uuid::text';
my $request = q{jsonb_build_object('account', :id::integer, 'cents', 1)};
my $result  = q{jsonb_build_object('balance', :balance::bigint)};
my %script  = one_round_trip($key);
my $bare    = $script{'bare UPDATE'} =~ s/;$//r;
%script = (
	%script,
	'insert first' => <<"SQL",
BEGIN;
SELECT baseline.insert_first_claim('top-ups', $key, $request);
$bare \\gset
SELECT baseline.insert_first_complete('top-ups', $key, $result);
COMMIT;
SQL
	'lock first' => <<"SQL",
BEGIN;
SELECT baseline.lock_first_claim('top-ups', $key, $request);
$bare \\gset
SELECT baseline.lock_first_complete('top-ups', $key, $request, $result);
COMMIT;
SQL
);
my @patterns = ('insert first', 'lock first');

# Runs each script for a second in every round, in an order that rotates.
sub race
{
	my ($clients, $synchronous, $scripts, $reset) = @_;
	my @order = sort keys %$scripts;
	return rounds(
		sub {
			my %figures;
			push @order, shift @order;
			for my $name (@order)
			{
				sql($reset) if $reset;
				$figures{$name} = pgbench($scripts->{$name}, $clients, $synchronous);
			}
			return \%figures;
		});
}

$_ = "\\set n random(1, 4000000000000000000)\n\\set id random(1, 100000)\n$_" for values %script;
my @updates = (\%script, 'CALL bench.empty(); TRUNCATE baseline.seen; VACUUM ANALYZE baseline.accounts');

my $samples = race(1, 'off', @updates);
my @keyed   = ($samples, ours => 'keyed');
record('A keyed UPDATE, 1 client, asynchronous commit', @keyed, others => ['function']);
record('The same, beside a `WITH` that stores only the key', @keyed, others => ['WITH']);
record('The same, beside no key at all', @keyed, others => ['bare UPDATE']);

my @execute = ($samples, ours => 'execute');
record(
	'`execute`, 1 client, asynchronous commit', @execute,
	others   => \@patterns,
	at_least => 1.8,
	chart    => 'execute, over a socket');
record('The same, beside no key at all', @execute, others => ['bare UPDATE'], at_least => 0.7);

for my $clients (1, 4, 32)
{
	$samples = race($clients, 'on', @updates);
	@keyed   = ($samples, ours => 'keyed');
	my $who = $clients == 1 ? '1 client' : "$clients clients";
	record("A keyed UPDATE, $who, synchronous commit", @keyed, others => [qw(function WITH)]);
	record('The same, beside no key at all', @keyed, others => ['bare UPDATE']);

	@execute = ($samples, ours => 'execute');
	record("`execute`, $who, synchronous commit", @execute, others => \@patterns);
	record('The same, beside no key at all', @execute, others => ['bare UPDATE']);
	record('The same, p99 latency', @execute, others => \@patterns, metric => 'p99', cost => 1);
}

# Each replays in one statement, which is the baseline's best case.
sql(<<'SQL');
SELECT idempotency.once('hot', 'k', '{"a": 1}');
SELECT baseline.lock_first_complete('hot', 'k', '{"a": 1}', '1');
SQL
my %replay = (
	'ours'         => 'idempotency.claim',
	'insert first' => 'baseline.insert_first_claim',
	'lock first'   => 'baseline.lock_first_claim');
$_ = qq{SELECT * FROM $_('hot', 'k', '{"a": 1}');} for values %replay;
record('One hot key, replayed by 32 clients', race(32, 'on', \%replay), others => \@patterns);

1;
