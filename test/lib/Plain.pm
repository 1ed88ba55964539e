# Databases that have the plain-SQL edition.
package Plain;

use strict;
use warnings;

use Exporter                qw(import);
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(plain_script install_plain move_to_extension);

# The installing script, freshly built.
sub plain_script
{
	my ($version) = slurp_file('idempotency.control') =~ /^default_version = '(.*)'/m;
	my $file = "idempotency-sql--$version.sql";

	# The tests that run beside this one share the checkout.
	system('flock', 'Makefile', qw(make --silent plain)) == 0 or die "cannot build $file\n";
	return $file;
}

# Creates a database, and installs the edition as its owner, who is no superuser.
sub install_plain
{
	my ($node, $database) = @_;

	$node->safe_psql('postgres', "CREATE ROLE ${database}_owner; CREATE DATABASE $database OWNER ${database}_owner");
	$node->safe_psql($database,  "SET ROLE ${database}_owner;\n" . slurp_file(plain_script()));
	return;
}

sub move_to_extension
{
	my ($node, $database) = @_;
	return $node->safe_psql($database, slurp_file('src/plain/move.sql'));
}

1;
