# A spreadsheet's export, copied into a table of text, loads alike however often it is tried.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(ask await_waiters start_node);

my $node  = start_node('csv', conf => q{work_mem = '64kB'});
my $count = 3000;

# A byte order mark, CRLF, quotes, padding, line breaks in a value, and several spellings of one value.
sub line
{
	my ($id) = @_;
	my @names = ("Item $id", qq{"Bolt, ""$id"" mm"}, qq{"two\r\nlines $id"}, "Z\xc3\xbcrich $id");
	my @prices = ("$id.5", " $id.50 ", qq{"+$id.500"}, q{""}, q{});
	my @days = ('2026-07-01', '2026/07/01', '"Jul 1, 2026"', '20260701');

	return join(q{,}, sprintf('%05d', $id), $names[ $id % 4 ], $prices[ $id % 5 ], $days[ $id % 4 ],
		(qw(TRUE no 1 f))[ $id % 4 ]) . "\r\n";
}

my $file = $node->basedir . '/export.csv';
open my $csv, '>:raw', $file or die "$file: $!\n";
print {$csv} "\xef\xbb\xbfID,Name,Price,Added,Active\r\n", map { line($_) } reverse(1 .. $count), 7;
close $csv or die "$file: $!\n";

ask(<<"SQL");
CREATE TABLE export (id text, name text, price text, added text, active text);
COPY export FROM '$file' (FORMAT csv, HEADER, ENCODING 'UTF8', FORCE_NULL (price));
CREATE TABLE right_rows AS
SELECT id, (ARRAY['Item ' || id, format('Bolt, "%s" mm', id), E'two\\r\\nlines ' || id, U&'Z\\00FCrich ' || id])[id % 4 + 1] AS name,
       (CASE WHEN id % 5 < 3 THEN id + 0.5 END)::numeric(8, 2) AS price, date '2026-07-01' AS added, id % 2 = 0 AS active
FROM generate_series(1, $count) id;
CREATE TABLE items (LIKE right_rows, PRIMARY KEY (id));
CREATE TABLE old_rows AS SELECT generate_series(2, $count + 20, 2) AS id, 'old' AS name;
SQL

my $load = q{SELECT * FROM idempotency.sync('items', 'TABLE export', delete_within => 'true')};
my $loaded = '1500|1500|0|1|10';
my $repeated = "0|0|$count|1|0";

sub contents { return ask("SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM $_[0] t") }
sub start_again { return ask('TRUNCATE items; INSERT INTO items TABLE old_rows') }

start_again();
my $before = contents('items');
is(ask($load), $loaded, 'the first load');
is(contents('items'), contents('right_rows'), '... stores the right values');
is(ask($load), $repeated, 'the second changes nothing');
is(contents('items'), contents('right_rows'), '... and leaves them');

# A lock on a row in the middle stops the load once it has deleted, inserted, and updated half.
start_again();
my ($holder, $loader) = map { Session->new($node) } 1 .. 2;
my $size = ask(q{SELECT pg_relation_size('items')});
$holder->query('BEGIN; SELECT FROM items WHERE id = 1500 FOR UPDATE');
$loader->start($load);
await_waiters($node, 1);
cmp_ok(ask(q{SELECT pg_relation_size('items')}), '>', $size, 'a load is half-way');
is(ask('SELECT pg_terminate_backend(' . $loader->backend . ', 60000)'), 't', '... and is killed');
$holder->query('COMMIT');
is(contents('items'), $before, '... which leaves nothing');
is(ask($load), $loaded, 'the next does it all');
is(contents('items'), contents('right_rows'), '... and ends in the same state');

start_again();
ask(q{UPDATE export SET price = '1,50' WHERE id = '00002'});
$holder->fails_with($load, '22P02 column "price" in row \{"id": 2\}: invalid input syntax for type numeric: "1,50"',
	'a value that cannot be read is named with its row');
is(contents('items'), $before, '... and nothing is written');

done_testing();
