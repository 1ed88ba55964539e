# Keys that the last release's own library wrote work before an update, after it, in a session
# that stays open across it, and after a dump and restore.
use strict;
use warnings;

use Catalog qw($RELEASED $NEWEST version);
use PostgreSQL::Test::Utils qw(command_ok);
use Released qw(with_released_library install_new_library);
use Session;
use Specimens qw(create_tables add_specimens check_specimens check_specimens_through);
use Test::More;
use TestNode qw(start_node);

my $UPDATE = 'ALTER EXTENSION idempotency UPDATE';

my $node = with_released_library(sub { start_node('node') });
create_tables($node);
my $known = add_specimens($node);

# The letters are those of store/rows.h. A placeholder is never committed.
is($node->safe_psql('postgres', <<~'SQL'), "cfiu|klntx\nflprtu", 'every state, origin and stage is there');
	SELECT string_agg(DISTINCT state::text, ''), string_agg(DISTINCT origin::text, '') FROM idempotency.keys;
	SELECT string_agg(DISTINCT stage::text, '') FROM idempotency._work;
	SQL

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
command_ok([ 'pg_dump', '--format=custom', "--file=$dump", $node->connstr('postgres') ], 'dump');
install_new_library($node);

# The checks use the specimens up, so each round has a database of its own.
sub copy_database
{
	my ($name) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $name TEMPLATE postgres");
	return $name;
}

# Returns a new session, and a function for check_specimens_through that prepares each query once.
sub preparing_session
{
	my ($database, $force_spi) = @_;
	my $session = Session->new($node, database => $database);
	my %names;

	is($session->ask(<<~"SQL"), $database, "$database: connected");
		\\set ON_ERROR_ROLLBACK on
		SET plan_cache_mode = force_generic_plan;
		SET idempotency.force_spi = $force_spi;
		SELECT current_database()
		SQL
	my $ask = sub {
		my ($setup, $query) = @_;
		if (!$names{$query})
		{
			$names{$query} = 'query_' . keys %names;
			$setup .= " PREPARE $names{$query} AS $query;";
		}
		return $session->ask("$setup EXECUTE $names{$query}; RESET ROLE");
	};
	return ($session, $ask);
}

check_specimens($node, copy_database('before'), $known, 'before the update');
is(version($node, 'before'), $RELEASED, 'that was the released catalog');

$node->safe_psql(copy_database('after'), $UPDATE);
is(version($node, 'after'), $NEWEST, 'the update reaches the newest version');
check_specimens($node, 'after', $known, 'after the update');

for my $force_spi (qw(off on))
{
	my $database = copy_database("spi_$force_spi");
	my ($session, $ask) = preparing_session($database, $force_spi);

	# Whatever the session caches about either catalog is out of date in the next round.
	is($session->ask("BEGIN; $UPDATE"), q{}, "$database: the session starts an update");
	check_specimens_through($ask, $known, "$database, inside its own update");
	$session->ask('ROLLBACK; BEGIN');
	check_specimens_through($ask, $known, "$database, with that rolled back");
	$session->ask('ROLLBACK');

	is(version($node, $database), $RELEASED, "$database: the catalog is still the released one");
	$node->safe_psql($database, $UPDATE);
	check_specimens_through($ask, $known, "$database, after another session's update");
}

$node->safe_psql('postgres', 'CREATE DATABASE restored');
command_ok([ 'pg_restore', '--exit-on-error', '--dbname=' . $node->connstr('restored'), $dump ], 'restore');
is(version($node, 'restored'), $NEWEST, 'a restore installs the newest version');
check_specimens($node, 'restored', $known, 'restored');

done_testing();
