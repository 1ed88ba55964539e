# Makes a project from the Python of a page in docs/frameworks, and checks what it does.
package PythonPage;

use strict;
use warnings;

use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Copy     qw(copy);
use File::Path     qw(make_path);
use Manual         qw(code_blocks);
use Plain          qw(plain_script);
use PostgreSQL::Test::Utils qw(append_to_file);
use Programs                qw($PYTHON output_of run_program use_database);
use Provider;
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

# A block that starts with a file's name becomes that file. The one with no name is the plain edition's INSTALL.
sub make_project
{
	my ($framework, $edition) = @_;
	my $project = PostgreSQL::Test::Utils::tempdir();
	my @blocks = code_blocks("docs/frameworks/$framework.md", 'python');
	my ($plain_install) = grep { !/\A# / } @blocks;

	output_of('cp', '-R', 'test/frameworks/python/.', "test/frameworks/$framework/.", $project);
	for my $block (@blocks)
	{
		my ($name) = $block =~ /\A# (\S+)\n/ or next;
		my $file = "$project/$name";

		make_path(dirname($file));
		if ($edition eq 'plain' && $block =~ s/^INSTALL = .*\n/$plain_install/m)
		{
			copy(plain_script(), dirname($file)) or die "cannot copy the plain edition: $!";
		}
		append_to_file($file, $block);
	}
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
	my %seen = $output =~ /^(.*?): (.*)$/mg;

	$provider->finish;
	note("$name: version $seen{version}") if $seen{version};
	ok($succeeded, "$name: the client runs to its end") or diag($output);
	is($seen{$_}, $expected{$_}, "$name: $_") for sort keys %expected;
	return;
}

1;
