# An update reads no page of "keys" and rewrites none, so the number of keys can't make it slower.
use strict;
use warnings;

use Catalog qw($RELEASED $NEWEST version same_lines);
use Session;
use Test::More;
use TestNode qw(init_node);

my $node = init_node('node', conf => 'autovacuum = off');
$node->start;
$node->safe_psql('postgres', <<~"SQL");
	CREATE EXTENSION idempotency VERSION '$RELEASED';
	SELECT count(idempotency.once('s', n::text)) FROM generate_series(1, 1000) AS n;

	-- The table, its TOAST table and their indexes.
	CREATE VIEW storage AS
	WITH tables AS (
	    SELECT unnest(ARRAY[oid, reltoastrelid]) AS id FROM pg_class WHERE oid = 'idempotency.keys'::regclass)
	SELECT id FROM tables UNION SELECT indexrelid FROM pg_index JOIN tables ON indrelid = id;
	SQL

my $files = 'SELECT id::regclass, pg_relation_filenode(id) FROM storage';
my $work  = 'SELECT sum(pg_stat_get_xact_numscans(id)), sum(pg_stat_get_xact_blocks_fetched(id)) FROM storage';

# A new session, because these counters also hold what earlier transactions have not yet reported.
my $session = Session->new($node);
my @before  = split q{ }, $session->ask($files);

is($session->ask("BEGIN; ALTER EXTENSION idempotency UPDATE; $work"), '0|0', 'no scan, and no page fetched');
like($session->ask("SELECT FROM idempotency.keys WHERE result = '1'; $work; COMMIT"),
	qr/^1\|[1-9]\d*$/, 'though the same counters do show a scan');
is(version($node, 'postgres'), $NEWEST, 'the update reaches the newest version');
same_lines([ split q{ }, $session->ask($files) ], \@before, 'no file is rewritten, and no index is added');

done_testing();
