# The commands in docs/backups.md that dump, restore and publish the keys lose none of them.
use strict;
use warnings;

use Manual qw(code_blocks);
use PostgreSQL::Test::Utils;
use Programs qw(use_database run_program);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('dumps', allows_streaming => 'logical');
my $directory = PostgreSQL::Test::Utils::tempdir();
my @recipes = code_blocks('docs/backups.md', 'sh');
my @publishers = grep { /PUBLICATION/ } code_blocks('docs/backups.md', 'pgsql');
my ($own_index) = grep { /CREATE INDEX/ } code_blocks('docs/reference/views.md', 'sql');

my $all_rows = 'TABLE idempotency.keys ORDER BY key; TABLE idempotency._work ORDER BY key';
my $indexes = "SELECT count(*) FROM pg_index WHERE indrelid = 'idempotency.keys'::regclass";
my $published = q{
	SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables
	WHERE pubname = 'shop_changes'};

# Adds 5 to a table under a key, as the application. Returns whether it did, and the table's total.
sub pay
{
	my ($database, $table, $key) = @_;
	return $node->safe_psql($database, <<~"SQL");
		SET ROLE billing;
		SELECT applied FROM idempotency.increment('$table', '$key', '$table', '{"id": 7}', '{"cents": 5}');
		SELECT sum(cents) FROM $table;
		SQL
}

# Runs shell commands that fill shop_copy, and returns their output if one fails.
sub copy_with
{
	my ($commands) = @_;

	$node->safe_psql('postgres', 'DROP DATABASE IF EXISTS shop_copy; CREATE DATABASE shop_copy');
	my ($succeeded, $output) = run_program('sh', '-ec', "cd '$directory'\n$commands");
	return $succeeded ? '' : "failed: $output";
}

use_database($node->port, 'postgres');
$node->safe_psql('postgres', 'CREATE ROLE billing; CREATE DATABASE shop');
$node->safe_psql('shop', <<~"SQL");
	CREATE EXTENSION idempotency;
	CREATE SCHEMA sales;
	CREATE TABLE wallets (id integer PRIMARY KEY, cents bigint);
	CREATE TABLE sales.orders (LIKE wallets INCLUDING ALL);
	GRANT USAGE ON SCHEMA sales TO billing;
	GRANT ALL ON wallets, sales.orders TO billing;
	SELECT idempotency.grant_access('billing'), idempotency.submit('mail', 'receipt');
	$own_index
	SQL
pay('shop', $_, "old $_") for qw(wallets sales.orders);

is(scalar(grep { /^pg_dump/ } @recipes), 3, 'the page has three ways to dump');
is($node->safe_psql('shop', $indexes), 2, 'the original has an index of its own on the keys');
for my $recipe (@recipes)
{
	my ($name) = $recipe =~ /--file=(\S+)/;
	my $table = $recipe =~ /--schema=sales/ ? 'sales.orders' : 'wallets';

	is(copy_with($recipe), '', "$name: the commands succeed");
	is( $node->safe_psql('shop_copy', $all_rows),
		$node->safe_psql('shop', $all_rows), "$name: every key and task is there");
	is(pay('shop_copy', $table, "old $table"), "f\n5", "$name: a retry replays");
	is(pay('shop_copy', $table, 'new'), "t\n10", "$name: a new request runs");
	is($node->safe_psql('shop_copy', $indexes), 1, "$name: the added index is left out");
}

my ($one_table) = grep { /--table/ } @recipes;
like(
	copy_with($one_table =~ s/^.*CREATE EXTENSION.*\n//mr),
	qr/schema "idempotency" does not exist/,
	'a restore of one table stops if the extension was not created first');
is($node->safe_psql('shop_copy', "SELECT to_regclass('wallets') IS NULL"),
	't', 'and leaves no work without its keys');

is(scalar @publishers, 2, 'the page has two ways to add the keys to a publication');
for my $statement (@publishers)
{
	my $by_schema = $statement =~ /IN SCHEMA/;
	my $name = $by_schema ? 'published by schema' : 'published by name';
	next if $by_schema && $node->pg_version < 15;

	$node->safe_psql('shop', "CREATE PUBLICATION shop_changes FOR TABLE wallets; $statement");
	is(copy_with($recipes[0]), '', "$name: a dump is restored");

	my $restored = $node->safe_psql('shop_copy', $published);
	note("$name: the restored publication has $restored");
	$node->safe_psql('shop_copy', $statement) if !$by_schema && $restored eq 'wallets';
	is( $node->safe_psql('shop_copy', $published),
		'_grants _lane_checks _policies _work keys wallets', "$name: the copy publishes all our tables");
	$node->safe_psql('shop', 'DROP PUBLICATION shop_changes');
}

$node->safe_psql('shop', 'CREATE PUBLICATION shop_changes FOR ALL TABLES');
is(copy_with($recipes[0]), '', 'all tables published: a dump is restored');
is( $node->safe_psql('shop_copy', $published),
	'_grants _lane_checks _policies _work keys orders wallets', 'all tables published: so they are in the copy');

done_testing();
