# The manual's ways to change a setting work for an ordinary role, on a server that does not preload.
use strict;
use warnings;

use Manual qw(code_blocks);
use PostgreSQL::Test::Utils qw(slurp_file);
use Session;
use Test::More;
use TestNode qw(start_node);

my $node = start_node('settings');
my ($for_role) = grep { /ALTER ROLE/ } code_blocks('docs/reference/administration.md', 'sql');
my $for_database = $for_role =~ s/ROLE CURRENT_USER/DATABASE postgres/r;
my ($for_tests) = slurp_file('docs/drivers.md') =~ /`(SET idempotency\..*?)`/;

# Runs SQL in a new session, and returns its last line.
sub run_as
{
	my ($role, $sql) = @_;
	return (split /\n/, Session->new($node, user => $role)->query($sql))[-1];
}

sub days_kept
{
	my ($role, $key) = @_;
	return run_as($role, <<~"SQL");
		SELECT idempotency.once('ttl', '$key');
		SELECT round(extract(epoch FROM expires_at - now()) / 86400) FROM idempotency.lookup('ttl', '$key');
		SQL
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE ROLE app LOGIN;
	CREATE ROLE proprietor LOGIN;
	ALTER DATABASE postgres OWNER TO proprietor;
	SELECT idempotency.grant_access('app'), idempotency.grant_access('proprietor');
	SQL

Session->new($node, user => 'app')->fails_with($for_role =~ s/^SELECT.*\n//mr,
	qr/42501 permission denied to set parameter/, 'ALTER ROLE is refused before the first call');
run_as('app', $for_role);
is(days_kept('app', 'role'), 30, 'after a call, a role stores its ttl');
is(days_kept('proprietor', 'other role'), 7, 'which no other role gets');

Session->new($node, user => 'proprietor')->fails_with($for_database =~ s/^SELECT.*\n//mr,
	qr/42501 permission denied to set parameter/, 'ALTER DATABASE is refused before the first call');
run_as('proprietor', $for_database);
is(days_kept('proprietor', 'database'), 30, "after a call, its owner stores a database's ttl");

is(run_as('app', <<~"SQL"), 1, 'a plain SET needs no call first');
	$for_tests;
	SELECT idempotency.complete('tests', 'k', '1', fence) FROM idempotency.lease('tests', 'k', '1 hour');
	SQL

done_testing();
