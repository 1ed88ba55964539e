# The code of docs/frameworks/prisma.md runs in Prisma, on both editions, and its traps are real.
use strict;
use warnings;

use Cwd                     qw(abs_path);
use Manual                  qw(code_blocks);
use Plain                   qw(plain_script);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs                qw(use_database output_of run_program);
use Shop                    qw(copy_shop files_in write_files check_lines);
use Test::More;
use TestNode    qw(start_node);
use WrappedShop qw(create_database check_wrapper);

my $page = 'docs/frameworks/prisma.md';
my %files = files_in(code_blocks($page, 'js'));
my ($migration) = code_blocks($page, 'pgsql');
my %migrations = (extension => $migration, plain => $migration =~ s/.*/slurp_file(plain_script())/er);

my %both = (
	'once, six at a time' => '["done"] 500',
	'once with another amount' => 'ID001 500',
	'once with no wallet, then with one' => 'P2025 done 505',
	'execute' => '[{"cents":7}] [{"cents":7}] 7',
	'an escaped zero as jsonb' => '22P05',
	'half a pair as jsonb' => '22P02',
	'a write outside tx' => 'RangeError RangeError 2',
	'a lease in a transaction that fails' => 'RangeError "missing"',
	'a fence' => '"bigint" TypeError',
	'void from $queryRaw' => 'void "lapsed"',
	'void from $executeRaw' => '1 "lapsed"',
	'arrays as jsonb' => '22P02 {} [1,7]',
	'the code of an error' => '"P2010"');
my %only = (
	plain => { 'keyed, six at a time' => '["42883"] 0' },
	extension => {
		'keyed, six at a time' => '[500] 500',
		'keyed after a later write' => '{"id":2,"cents":501} {"id":2,"cents":500} 501',
		'keyed with another amount' => 'ID001',
		'keyed with no wallet, then with one' => 'ID006 {"id":2,"cents":502}',
		'keyed row count' => '3 3 503',
		'regclass' => 'regclass "wallets"',
		'a priority with no type, as bigint, and cast' => 'true 42883 true'
	});

my $node = start_node('prisma');
$node->safe_psql('postgres', 'CREATE ROLE shop LOGIN');

my $shop = copy_shop('test/frameworks/prisma');
my @in_shop = ('env', '-C', $shop, 'PGUSER=shop');
symlink abs_path('test/frameworks/prisma/node_modules'), "$shop/node_modules" or die "cannot link: $!\n";

# These settings and --no-hints keep the CLI off the network.
@ENV{qw(CHECKPOINT_DISABLE PRISMA_HIDE_UPDATE_MESSAGE PRISMA_GENERATE_SKIP_AUTOINSTALL)} = (1, 1, 1);
output_of(@in_shop, qw(node_modules/.bin/prisma generate --no-hints));

my ($version) = slurp_file("$shop/node_modules/prisma/package.json") =~ /"version": "(\d+\.\d+)/;
like(slurp_file($page), qr/in Prisma \Q$version\E\b/, 'the page names the version that runs');

for my $edition (qw(extension plain))
{
	my $owner = create_database($node, $edition);

	# "prisma migrate" needs an engine that npm doesn't have, so psql runs the migration.
	$node->safe_psql($edition, "SET ROLE $owner;\n$migrations{$edition}" . slurp_file("$shop/tables.sql"));
	use_database($node->port, $edition);
	write_files($shop, %files);

	check_wrapper($node, $edition, @in_shop, qw(node server.js));
	check_lines($edition, output_of(@in_shop, qw(node calls.js), $edition), %both, %{ $only{$edition} });

	my @runner = (@in_shop, qw(node --test --test-reporter=tap orders.test.js));
	like(output_of(@runner), qr/^# pass 2$/m, "$edition: two tests can use the same keys");

	$node->safe_psql($edition, "SELECT idempotency.forget_scope(s) FROM unnest('{http,charges}'::text[]) s");
	write_files($shop, 'setup.js' => $files{'setup.js'} =~ s/.*forget_scope.*//r);
	like(
		(run_program(@runner))[1],
		qr/^\s*ok 1 - first.*not ok 2 - second.*the order is missing/ms,
		"$edition: with truncation alone, the second gets a replay and no row");
}

done_testing();
