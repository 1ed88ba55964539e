# An updated database has the same objects and privileges as a new one.
use strict;
use warnings;

use Catalog qw($RELEASED $NEWEST definitions privileges same_lines);
use PostgreSQL::Test::Utils qw(command_ok);
use Released qw(with_released_library install_new_library);
use Test::More;
use TestNode qw(start_node);

my $GRANT_ACCESS = q{SELECT idempotency.grant_access('writer'), idempotency.grant_access('reader', true);};

# What the owner did after CREATE EXTENSION.
my %HISTORIES = (
	untouched => q{},
	granted   => $GRANT_ACCESS,
	by_hand   => $GRANT_ACCESS . <<~'SQL',
		GRANT USAGE ON SCHEMA idempotency TO support;
		GRANT SELECT ON idempotency.stats TO support WITH GRANT OPTION;
		GRANT SELECT (scope, key) ON idempotency.pending, idempotency.keys TO support;
		REVOKE EXECUTE ON FUNCTION idempotency.forget FROM PUBLIC;
		REVOKE EXECUTE ON PROCEDURE idempotency.purge FROM PUBLIC;
		GRANT EXECUTE ON FUNCTION idempotency.forget TO support;
		SQL
);

my $node = with_released_library(sub { start_node('node') });
$node->safe_psql('postgres', 'CREATE ROLE writer; CREATE ROLE reader; CREATE ROLE support');

sub install
{
	my ($database, $version, $history) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, "CREATE EXTENSION idempotency VERSION '$version'; $history");
	return $database;
}

sub check_same
{
	my ($database, $model) = @_;
	same_lines(definitions($node, $database), definitions($node, $model), "$database: objects");
	same_lines(privileges($node, $database),  privileges($node, $model),  "$database: privileges");
	return;
}

sub released_script_digest
{
	return $node->safe_psql('postgres', <<~"SQL");
		SELECT sha256(pg_read_binary_file(setting || '/extension/idempotency--$RELEASED.sql'))
		FROM pg_config WHERE name = 'SHAREDIR'
		SQL
}

my $as_built = released_script_digest();
install("updated_$_", $RELEASED, $HISTORIES{$_}) for keys %HISTORIES;
install_new_library($node);
is(released_script_digest(), $as_built, "the $RELEASED script is installed as that release built it");

for my $history (sort keys %HISTORIES)
{
	$node->safe_psql("updated_$history", 'ALTER EXTENSION idempotency UPDATE');
	check_same("updated_$history", install("new_$history", $NEWEST, $HISTORIES{$history}));
}

install('granted_by_new_library', $RELEASED, "$GRANT_ACCESS ALTER EXTENSION idempotency UPDATE");
check_same('granted_by_new_library', 'new_granted');

# A user may have given our functions overloads of their own, such as one that takes a uuid key.
install('overloaded', $RELEASED, <<~'SQL');
	SELECT DISTINCT format('CREATE FUNCTION idempotency.%I(uuid) RETURNS uuid RETURN $1', proname)
	FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace \gexec
	SQL
is($node->psql('overloaded', 'ALTER EXTENSION idempotency UPDATE'), 0, "users' overloads are not in its way");

install('strict_defaults', $RELEASED, <<~"SQL");
	$GRANT_ACCESS
	SELECT idempotency.submit('q', 'task');
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	ALTER EXTENSION idempotency UPDATE;
	SQL
is( $node->safe_psql('strict_defaults',
		'SET ROLE reader; SELECT state FROM idempotency.pending; SELECT count(*) FROM idempotency.failures'),
	"queued\n0", 'the views stay readable where new functions are kept from PUBLIC');

# pg_dump leaves out the grants that an extension's script made, taking them for part of it.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->safe_psql('postgres', 'CREATE DATABASE restored');
command_ok([ 'pg_dump', '--format=custom', "--file=$dump", $node->connstr('updated_by_hand') ], 'dump');
command_ok([ 'pg_restore', '--exit-on-error', '--dbname=' . $node->connstr('restored'), $dump ], 'restore');
check_same('restored', 'new_by_hand');

done_testing();
