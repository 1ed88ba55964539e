# Runs the same checks on the extension and on the plain-SQL edition.
package Editions;

use strict;
use warnings;

use Exporter qw(import);
use Plain    qw(install_plain);
use Session;
use Test::More;

our @EXPORT_OK = qw(on_both_editions);

# Calls check->(connect, database) as a subtest for each edition, in a database of its own. connect
# returns a new Session, as the edition's owner or else as the user that it is given.
sub on_both_editions
{
	my ($node, $check) = @_;
	my %owners = (extension => 'postgres', plain => 'plain_owner');

	$node->safe_psql('postgres',  'CREATE DATABASE extension');
	$node->safe_psql('extension', 'CREATE EXTENSION idempotency');
	install_plain($node, 'plain');
	$node->safe_psql('postgres', 'ALTER ROLE plain_owner LOGIN');

	for my $database (sort keys %owners)
	{
		my $connect = sub {
			my ($user) = @_;
			my $session = Session->new($node, database => $database, user => $user // $owners{$database});

			# A page's code must not rely on the search_path that Session sets.
			$session->query('RESET search_path');
			return $session;
		};
		subtest $database => $check, $connect, $database;
	}
	return;
}

1;
