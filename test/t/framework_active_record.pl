# The code of docs/frameworks/active-record.md runs in Rails, on both editions, and its traps are real.
use strict;
use warnings;

use Manual                  qw(code_blocks);
use Plain                   qw(plain_script);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs                qw(use_database output_of run_program);
use Shop                    qw(copy_shop files_in write_files check_lines);
use Test::More;
use TestNode    qw(start_node);
use WrappedShop qw(create_database check_wrapper);

my $page = 'docs/frameworks/active-record.md';
my @blocks = code_blocks($page, 'ruby');
my %files = files_in(@blocks);
my ($plain_line) = grep { !/^#/ } @blocks;
my ($model, $initializer, $helper) = qw(app/models/idempotency.rb config/initializers/idempotency.rb test/test_helper.rb);
my %changes = (
	extension => {},
	plain => {
		$model => $files{$model} =~ s/db\.enable_extension.*\n/$plain_line/r,
		'db/idempotency-sql.sql' => slurp_file(plain_script())
	});

# What the application's role gets without the initializer: 42501 is no grant, and 3F000 no schema.
my %bare_loads = (
	extension => { 'schema.rb' => '42501', 'structure.sql' => '42501', 'structure.sql with a search path' => '3F000' },
	plain => { 'schema.rb' => '3F000', 'structure.sql' => '42501', 'structure.sql with a search path' => '3F000' });

my %both = (
	'once, six at a time' => '1 500',
	'once with another amount' => 'ID001 500',
	'once with no wallet, then with one' => 'RecordNotFound true 505',
	'once that fails in an outer transaction' => 'null "missing"',
	'once through select_value' => 'true true',
	'once through find_by_sql' => 'true true',
	'once through query' => 'true false',
	'a read after a write through select_value' => '0 true 0',
	'a read after a write through query' => '1 true 2',
	'an escaped zero as jsonb' => '22P05',
	'half a pair as jsonb' => '22P02',
	'a lease in a transaction that fails' => 'RecordNotFound "missing"',
	'half a pair in params, then a whole one' => '400 400 201',
	'a failed action in an outer transaction' => '[400,0]',
	'a rollback in the action, joined' => '201 1',
	'a rollback in the action, savepoint' => '201 0');
my %only = (
	plain => { 'keyed' => '0 42883 42883 0' },
	extension => {
		'keyed' => '0 1 1 500',
		'keyed, six at a time' => '[1,1,1,1,1,1] 501',
		'keyed with another amount' => 'ID001',
		'keyed with no wallet, then with one' => 'ID006 1',
		'keyed with a time and no request' => '3 ID001',
		'keyed with limit, update and destroy_all' => '0A000 0A000 0A000 502',
		'keyed delete_all' => '1 1 2',
		'keyed insert' => '[[1000,true]] [[1000,false]]',
		'take through select_all' => '"m-1" "m-1" "m-1"',
		'take through query' => '"m-2" "m-3" "m-4"'
	});

# Debian's packages are visible only to Debian's interpreter.
my $ruby = '/usr/bin/ruby';
$ENV{RAILS_ENV} = 'test';

my $version = output_of($ruby, '-e', 'require "rails/version"; puts Rails.version.to_f');
like(slurp_file($page), qr/in Rails \Q$version\E\b/, 'the page names the version that runs');

my $node = start_node('rails');
$node->safe_psql('postgres', 'CREATE ROLE shop LOGIN');

for my $edition (qw(extension plain))
{
	my $shop = copy_shop('test/frameworks/rails');
	my @as_owner = ('env', '-C', $shop, 'PGUSER=' . create_database($node, $edition), $ruby);
	my @as_shop = ('env', '-C', $shop, 'PGUSER=shop', $ruby);
	my $loads = $bare_loads{$edition};

	use_database($node->port, $edition);
	write_files($shop, %files, %{ $changes{$edition} }, $initializer => '');
	check_lines("$edition, without the initializer", output_of(@as_owner, qw(script/schemas.rb bare)), migration => 't', %$loads);

	write_files($shop, %files{$initializer});
	check_lines($edition, output_of(@as_owner, 'script/schemas.rb'), map { $_ => 't' } 'db:test:prepare', keys %$loads);
	$node->safe_psql($edition, "GRANT ALL ON ALL $_ IN SCHEMA public TO shop") for qw(TABLES SEQUENCES);

	check_wrapper($node, $edition, @as_shop, 'script/server.rb');
	check_lines($edition, output_of(@as_shop, 'script/calls.rb', $edition), %both, %{ $only{$edition} });

	my @runner = (@as_shop, qw(bin/rails test test/orders_test.rb));
	like(output_of(@runner), qr/^5 runs, \d+ assertions, 0 failures, 0 errors/m, "$edition: tests can use the same key");

	$node->safe_psql($edition, "SELECT idempotency.forget_scope('http')");
	write_files($shop, $helper => $files{$helper} =~ s/.*forget_scope.*//r);
	like(
		(run_program(@runner))[1],
		qr/^TruncatingTest.*^the order is missing.*^5 runs, \d+ assertions, 1 failures, 0 errors/ms,
		"$edition: with truncation alone, the second gets a replay and no row");
}

done_testing();
