# docs/examples/change_feed.py follows a real slot in another database, and is killed at random.
use strict;
use warnings;

use Examples qw(start_example_node);
use Manual qw(code_blocks);
use Programs qw($PYTHON output_of start_program kill_program wait_until);
use Session;
use Test::More;
use TestNode qw(ask await_true);
use Time::HiRes qw(sleep);
use Workers qw(test_seed);

srand test_seed();
my $node = start_example_node(conf => "wal_level = logical\nmax_wal_senders = 2\nmax_replication_slots = 4");
my @consumer = ($PYTHON, 'docs/examples/change_feed.py', 'sales', q{dbname=source options='-cdatestyle=SQL,DMY'});

ask('CREATE DATABASE source TEMPLATE postgres', 'template1');
my ($source, $slow) = map { Session->new($node, database => 'source') } 1, 2;
$source->query(map { /<<'SQL'\n(.*PUBLICATION.*)^SQL$/ms } code_blocks('docs/examples/README.md', 'sh'));
$source->query(<<~'SQL');
	SELECT pg_copy_logical_replication_slot('sales', 'start');
	CREATE TABLE ever_sold (LIKE sales);
	CREATE SEQUENCE ids;
	CREATE FUNCTION sell(count integer) RETURNS void LANGUAGE sql AS $$
		WITH sold AS (INSERT INTO sales SELECT nextval('ids'), date '2026-07-01' + n % 5, random() * 10000
		              FROM generate_series(1, count) AS n RETURNING *)
		INSERT INTO ever_sold TABLE sold $$
	SQL

# The slow transaction writes first and commits last. Long notes are stored out of line.
sub trade
{
	$slow->query('BEGIN; SELECT sell(5)');
	$source->query('SELECT sell(' . (1 + int rand 30) . ')') for 1 .. 25;
	$source->query(<<~'SQL');
		BEGIN; SELECT sell(3); ROLLBACK;
		UPDATE sales SET note = (SELECT string_agg(md5(n::text), 'é') FROM generate_series(1, 200) n) WHERE id % 211 = 0;
		UPDATE sales SET id = -id WHERE id % 211 = 0 OR id % 97 = 0;
		UPDATE sales SET cents = cents + 1 WHERE id % 89 = 0;
		DELETE FROM sales WHERE id % 13 = 0
		SQL
	$slow->query('COMMIT');
	return;
}

sub check_tables
{
	my ($when) = @_;
	my $rows = 'SELECT id, day, cents, md5(note) FROM %s ORDER BY id';

	ok(ask(sprintf $rows, 'sales_mirror') eq $source->query(sprintf $rows, 'sales'), "$when: the mirror is the source");
	is(ask('SELECT * FROM daily_sales ORDER BY day'),
		$source->query('SELECT day, count(*), sum(cents), min(cents), max(cents) FROM ever_sold GROUP BY 1 ORDER BY 1'),
		"$when: each sale is counted once");
	return;
}

my $watcher = Session->new($node);
my $position = 'SELECT max(position) FROM streams';
my $cut_short = 0;

for (1 .. 6)
{
	trade();
	my $before = $watcher->query($position);
	my $doomed = start_program(@consumer);

	wait_until('a batch is committed', sub { $watcher->query($position) ne $before });
	sleep rand 0.03;
	kill_program($doomed);
	await_true($node, 'NOT bool_or(active) FROM pg_replication_slots');
	$cut_short += $source->query(q{SELECT count(*) > 0 FROM pg_logical_slot_peek_binary_changes(
		'sales', NULL, 1, 'proto_version', '1', 'publication_names', 'sales')}) eq 't';
}
output_of(@consumer);
note "$cut_short runs were cut short";
check_tables('after kills');

# A slot can go back, as it does when its server crashes. Here it goes all the way.
$source->query(q{SELECT pg_drop_replication_slot('sales'); SELECT pg_copy_logical_replication_slot('start', 'sales')});
trade();
output_of(@consumer);
check_tables('after everything came again');
is(ask('SELECT count(*) FROM keys'), 2, 'nothing is stored for an event');

my $written = $source->query('CREATE TABLE other AS SELECT 1; SELECT pg_current_wal_flush_lsn()');
output_of(@consumer);
is(ask("SELECT confirmed_flush_lsn >= '$written' FROM pg_replication_slots WHERE slot_name = 'sales'"),
	't', 'the slot lets go of the changes of other tables');

done_testing();
