# The code of docs/frameworks/django.md works in Django on both editions, and the naive code doesn't.
use strict;
use warnings;

use PythonPage qw(make_project make_database python headed check_client %WRAPPER %ONCE %CHARGE);
use Test::More;
use TestNode qw(init_node);

my %views = (
	%WRAPPER,
	'anonymous user' => '403, 0 written',
	'view marks a rollback' => '400, 0 written, then 201, 1 written',
	'cookies' => '1 0',
	'upload' => 'scan scan 422 422, 1 written',
	'naive upload' => 'RawPostDataException');

my %both_editions = (
	'superuser' => 'off',
	(map { headed("ATOMIC_REQUESTS=$_", %views) } qw(False True)),
	%ONCE, %CHARGE,
	'charge under ATOMIC_REQUESTS' => 'RuntimeError RuntimeError RuntimeError, 0 charged',
	'naive charge under ATOMIC_REQUESTS' => 'ID009 ID009 ID009, 3 charged',
	'charge in a non-atomic view' => '201 201 201, 1 charged, 1 written',
	'charge under the wrapper' => 'RuntimeError, 0 charged',
	'charge with autocommit off' => 'RuntimeError, 0 charged');

my %editions = (
	extension => {
		'keyed twice' => '1 1 500',
		'keyed with another amount' => 'ID001 500',
		'keyed, four at once' => '1 1 1 1 500',
		'keyed on no row' => '0 9 0 0',
		'keyed across a relation' => '0A000',
		'keyed delete that cascades' => '0A000',
		'keyed with the time and no request' => '1 ID001'
	},
	plain => { 'keyed' => '42883' });

my $node = init_node('django');
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE owner LOGIN; CREATE ROLE shop LOGIN CREATEDB');
$ENV{DJANGO_SETTINGS_MODULE} = 'settings';

for my $edition (sort keys %editions)
{
	my $project = make_project('django', $edition);
	my $migrator = make_database($node, $edition, $edition);
	my $test = sub { (python($project, 'shop', qw(-m django test --noinput), map { "shop.tests.$_" } @_))[1] };

	my ($migrated, $output) = python($project, $migrator, qw(-m django migrate));
	ok($migrated, "$edition: $migrator migrates") or diag($output);
	check_client($project, $edition, %both_editions, %{ $editions{$edition} });

	if ($edition eq 'extension')
	{
		like($test->('Cleared'), qr/permission denied to create extension/, 'the test runner needs a template');
		$node->safe_psql('postgres', 'CREATE DATABASE shop_template IS_TEMPLATE true');
		$node->safe_psql('shop_template', "CREATE EXTENSION idempotency; SELECT idempotency.grant_access('shop')");
	}
	local $ENV{TEST_TEMPLATE} = $edition eq 'extension' ? 'shop_template' : '';

	like($test->(qw(RolledBack Cleared)), qr/^Ran 4 tests .*\n\nOK$/m, "$edition: tests can use the same keys");
	like(
		$test->('Naive'),
		qr/^FAIL: test_second .* \(201, 0, 0\) != \(201, 1, 500\).*^FAILED \(failures=1\)/ms,
		"$edition: in a bare TransactionTestCase, the second test gets a replay and no rows");
}

done_testing();
