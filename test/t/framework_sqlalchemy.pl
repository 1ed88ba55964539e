# The code of docs/frameworks/sqlalchemy.md works with both drivers on both editions, and the naive code doesn't.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use PythonPage qw(make_project make_database python check_client %WRAPPER %ONCE %CHARGE);
use Shop qw(write_files);
use Test::More;
use TestNode qw(init_node);

my %everywhere = (
	'superuser' => 'off',
	%WRAPPER, %ONCE, %CHARGE,
	'handler commits' => 'ID009, 0 written, missing',
	'handler rolls back' => 'InvalidRequestError, 0 written, missing',
	'handler fails at flush' => '23514, 0 written, missing',
	'commit hooks after a request and a refusal' => '201 422, 1, 1 written',
	'charge after a query' => 'RuntimeError, 0 charged',
	'charge on a connection' => 'RuntimeError, 0 charged',
	'naive charge on a connection' => 'ID009 ID009 ID009, 3 charged');

my %editions = (
	extension => {
		'keyed twice' => '500 500 500',
		'keyed with another amount' => 'ID001 500',
		'keyed, four at once' => '500 500 500 500 500',
		'keyed rowcount' => '2 2 1 1',
		'loaded object after a repeat' => '500 500',
		'naive loaded object after a repeat' => '2 1',
		'batch with a key for each' => '1 1',
		'naive batch with one key' => '1 0'
	},
	plain => { 'keyed' => '42883' });

my %drivers = (
	psycopg2 => { 'a string as the duration' => 'accepted' },
	asyncpg => { 'a string as the duration' => '22000' });

my @migrate = qw(-m alembic.config upgrade head);
my @pytest = qw(-m pytest --tb=short);

sub alter
{
	my ($project, $file, $old, $new) = @_;
	my $source = slurp_file("$project/$file");

	$source =~ s/$old/$new/ or die "$file lacks $old\n";
	return write_files($project, $file => $source);
}

my $node = init_node('sqlalchemy');
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE owner LOGIN; CREATE ROLE shop LOGIN');

for my $edition (sort keys %editions)
{
	my $project = make_project('sqlalchemy', $edition);

	for my $driver (sort keys %drivers)
	{
		local $ENV{DRIVER} = $driver;
		my $name = "${edition}_$driver";
		my $migrator = make_database($node, $name, $edition);
		my ($migrated, $output) = python($project, $migrator, @migrate);

		ok($migrated, "$name: $migrator migrates") or diag($output);
		check_client($project, $name, driver => $driver, %everywhere, %{ $editions{$edition} }, %{ $drivers{$driver} });
	}

	like((python($project, 'shop', @pytest))[1], qr/= 2 passed/, "$edition: tests can use the same keys");
	alter($project, 'conftest.py', qr/.*forget_scope.*/, '');
	like(
		(python($project, 'shop', @pytest))[1],
		qr/assert \(201, 0, 0\) == \(201, 1, 500\).*^FAILED \S+\[second\].* 1 failed, 1 passed/ms,
		"$edition: if only the tables are emptied, the second test gets a replay and no rows");
}

my $project = make_project('sqlalchemy', 'plain');
$ENV{DRIVER} = 'psycopg2';
alter($project, 'migrations/versions/idempotency.py', qr/op\.get_bind.*/, 'op.execute(INSTALL)');
like(
	(python($project, make_database($node, 'naive', 'plain'), @migrate))[1],
	qr/A value is required for bind parameter/,
	"op.execute can't run the plain edition's file");

done_testing();
