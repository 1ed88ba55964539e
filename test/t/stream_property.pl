# Consumers share three partitions with no coordination at all. They start again from any earlier
# position, cut batches anywhere, skip some, roll back and die. Two tables must still end as one
# clean pass would leave them. TEST_SEED picks other feeds.
use strict;
use warnings;

use JSON::PP;
use List::Util qw(max min shuffle);
use Session;
use Test::More;
use TestNode qw(start_node ask);
use Workers qw(run_workers crash_point test_seed);

my $EVENTS = 500;
my @HAZARDS = qw(overlapping gaps rollbacks terminations);
my $json = JSON::PP->new->canonical;
my $node = start_node('streams', conf => 'synchronous_commit = off');

srand test_seed();
my (@partitions, %clean);
for my $partition (0 .. 2)
{
	my $position = -1;

	for (1 .. $EVENTS)
	{
		my ($item, $cents) = (int rand 25, int(rand 2000) - 1000);
		my $row = $clean{$item} //= { events => 0, cents => 0, low => $cents, high => $cents };

		@$row{qw(events cents low high)} =
		  ($row->{events} + 1, $row->{cents} + $cents, min($row->{low}, $cents), max($row->{high}, $cents));
		$position += rand() < 0.8 ? 1 : 1 + int rand 1e12;
		push @{ $partitions[$partition] },
		  { position => $position, match => { item => $item }, deltas => { events => 1, cents => $cents },
			min => { low => $cents }, max => { high => $cents } };
	}
}

# Sequences count what happened in transactions that did not commit.
ask(join q{}, map { "CREATE SEQUENCE $_;" } @HAZARDS);
ask(<<~'SQL');
	CREATE TABLE whole (item integer PRIMARY KEY, events integer, cents bigint, low integer, high integer);
	CREATE TABLE by_hand (LIKE whole INCLUDING ALL);
	CREATE FUNCTION consume(part text, batch jsonb, after numeric) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		done record := increment_stream('whole', part, 'whole', batch, after);
		before numeric := advance('by hand', part, max((e->'position')::numeric), after)
		                  FROM jsonb_array_elements(batch) AS e;
	BEGIN
		PERFORM add_batch('by_hand', coalesce(jsonb_agg(e - 'position'), '[]'))
		FROM (SELECT DISTINCT e FROM jsonb_array_elements(batch) AS e WHERE (e->'position')::numeric > before) AS new;
		PERFORM nextval('overlapping') WHERE done.applied > 0 AND before > after;
	END $$;
	SQL

# How many of a partition's events are committed.
sub progress
{
	my ($session, $partition) = @_;
	my $position = $session->query("SELECT coalesce(max(position), -1) FROM streams WHERE stream = '$partition'");

	return scalar grep { $_->{position} <= $position } @{ $partitions[$partition] };
}

# Sends some events in any order, some of them twice. False after a gap.
sub deliver
{
	my ($session, $partition, $first, $last) = @_;
	my $feed = $partitions[$partition];
	my $batch = $json->encode([ shuffle map { ($_) x (rand() < 0.1 ? 2 : 1) } @$feed[ $first .. $last ] ]);
	my $after = $first > 0 ? $feed->[ $first - 1 ]{position} : -1;
	my $fate = rand;

	$session->start("BEGIN; SAVEPOINT s; SELECT consume('$partition', '$batch', $after)");
	crash_point(0.02);
	if ($session->outcome eq 'ID011')
	{
		$session->query(q{ROLLBACK TO s; SELECT nextval('gaps'); COMMIT});
		return 0;
	}
	die $session->messages, "\n" if $session->sqlstate;
	if ($fate < 0.06)
	{
		ask("SELECT nextval('terminations'), pg_terminate_backend(@{[ $session->backend ]})");
		crash_point(1);
	}
	$session->query(q{SELECT nextval('rollbacks'); } . ($fate < 0.15 ? 'ROLLBACK; BEGIN' : 'ROLLBACK TO s')) if $fate < 0.25;
	$session->start('COMMIT');
	crash_point(0.02);
	$session->outcome eq q{} or die $session->messages, "\n";
	return 1;
}

sub consume
{
	my ($session) = @_;

	while (my ($partition) = shuffle grep { progress($session, $_) < $EVENTS } 0 .. $#partitions)
	{
		my $next = progress($session, $partition);

		$next = rand() < 0.2 ? int rand $next : max(0, $next - int rand 15);
		for (0 .. rand 5)
		{
			$next += int rand 20 if rand() < 0.1;
			my $last = min($next + int rand 25, $EVENTS - 1);

			last if $next > $last || !deliver($session, $partition, $next, $last);
			$next = $last + 1;
		}
	}
	return;
}

for my $spi (qw(off on))
{
	ask("ALTER DATABASE postgres SET idempotency.force_spi = $spi; TRUNCATE whole, by_hand, keys;" . join q{},
		map { "ALTER SEQUENCE $_ RESTART;" } @HAZARDS);
	my $killed = run_workers($node, count => 5, work => \&consume);

	for my $table (qw(whole by_hand))
	{
		is_deeply(
			[ split /\n/, ask("SELECT * FROM $table ORDER BY item") ],
			[ map { join q{|}, $_, @{ $clean{$_} }{qw(events cents low high)} } sort { $a <=> $b } keys %clean ],
			"force_spi $spi: $table is as after one clean pass");
	}
	is(ask('SELECT count(*) FROM keys'), 2 * @partitions, "force_spi $spi: only the positions are stored");
	is(join(q{ }, grep { ask("SELECT is_called FROM $_") ne 't' } @HAZARDS), q{}, "force_spi $spi: every hazard came up");
	note "$killed killed, ", join ', ', map { ask("SELECT last_value FROM $_") . " $_" } @HAZARDS;
}

done_testing();
