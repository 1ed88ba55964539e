# Makes a project from the Python of a page in docs/frameworks, and checks what it does.
package PythonPage;

use strict;
use warnings;

use Exporter       qw(import);
use File::Basename qw(dirname);
use Manual         qw(code_blocks);
use Plain          qw(plain_script);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs                qw($PYTHON run_program use_database);
use Provider;
use Shop qw(copy_shop files_in write_files check_lines);
use Test::More;

our @EXPORT_OK = qw(make_project make_database python headed check_client %WRAPPER %ONCE %CHARGE);

# FRAMEWORK_PYTHON names an interpreter that has other versions of the frameworks.
my $python = $ENV{FRAMEWORK_PYTHON} // $PYTHON;

# What the checks in test/frameworks/python/checks.py must print, with any framework.
our %WRAPPER = (
	'first request and repeat' => '201 201, same answer, 1 written',
	'the same key from another user' => '201, 1 written',
	'another body' => '422, 0 written',
	'another query string' => '422, 0 written',
	'redacted key' => '410, 0 written',
	'missing and invalid keys' => '400 400 400 400 400 400, 0 written',
	'longest key' => '201, 1 written',
	'final refusal' => '402 402, same answer, 1 written',
	'handler raises' => 'ZeroDivisionError, 0 written, then 201, 1 written',
	'handler answers 503' => '503, 0 written, then 201, 1 written',
	'another error from claim' => 'ID004, 0 written',
	'eight at once' => '201 409 409 409 409 409 409 409, 1 written',
	'eight repeats at once' => '201 201 201 201 201 201 201 201, 0 written',
	(map { ("handler's own $_" => "$_, 0 written, then 201, 1 written") } qw(ID001 ID002 ID010)),
	(   map { ("body with $_" => '201 201 422, echoed twice, 1 written') }
		  ('an escaped zero', 'half a pair', 'no JSON', 'nothing')),
	'naive request as jsonb' => '22P05 22P02',
	'naive response as jsonb' => '22P05 22P02');

our %ONCE = (
	'once twice' => '500',
	'once with another amount' => 'ID001 500',
	'once, four at once' => '500',
	'once after failed work' => '23514 missing');

our %CHARGE = (
	'charge twice' => 'same receipt, 1 charged, 1 written',
	'charge for another user' => '1 charged, 1 written',
	'charge with another amount' => 'ID001, 0 charged, 0 written',
	'duplicate during the call' => 'ID002, 1 charged, 1 written',
	'reply lost' => 'TimeoutError, 1 charged, 1 written',
	'holder replaced during the call' => 'ID003, 1 charged, 1 written',
	'payment not stored' => '23514 running');

# The page's one block with no file name is the plain edition's INSTALL.
sub make_project
{
	my ($framework, $edition) = @_;
	my $project = copy_shop('test/frameworks/python', "test/frameworks/$framework");
	my @blocks = code_blocks("docs/frameworks/$framework.md", 'python');
	my %files = files_in(@blocks);

	if ($edition eq 'plain')
	{
		my ($install) = grep { !/\A# / } @blocks;
		my ($migration) = grep { m{migrations/} } keys %files;
		my $script = plain_script();

		$files{$migration} =~ s/^INSTALL = .*\n/$install/m;
		$files{ dirname($migration) . "/$script" } = slurp_file($script);
	}
	write_files($project, %files);
	return $project;
}

# Returns the role that is to migrate it. The role "shop" may use the tables that this one creates.
sub make_database
{
	my ($node, $database, $edition) = @_;
	my $migrator = $edition eq 'plain' ? 'owner' : 'postgres';

	$node->safe_psql('postgres', "CREATE DATABASE $database OWNER owner");
	$node->safe_psql($database,
		"ALTER DEFAULT PRIVILEGES FOR ROLE $migrator IN SCHEMA public GRANT ALL ON $_ TO shop")
	  for qw(TABLES SEQUENCES);
	use_database($node->port, $database);
	return $migrator;
}

# Returns whether it succeeded, and its output.
sub python
{
	my ($project, $role, @arguments) = @_;
	return run_program('env', '-C', $project, "PGUSER=$role", $python, @arguments);
}

sub headed
{
	my ($heading, %checks) = @_;
	return map { ("$heading, $_" => $checks{$_}) } keys %checks;
}

# Runs the project's client.py as "shop", beside a provider. It prints one "check: outcome" a line.
sub check_client
{
	my ($project, $name, %expected) = @_;
	my $provider = Provider->new;
	local $ENV{PROVIDER_PORT} = $provider->{port};
	my ($succeeded, $output) = python($project, 'shop', 'client.py');

	$provider->finish;
	note("$name: version $_") for $output =~ /^version: (.*)/m;
	ok($succeeded, "$name: the client runs to its end") or diag($output);
	check_lines($name, $output, %expected);
	return;
}

1;
