# Keys, policies and grants survive a dump and restore, logical replication and pg_upgrade.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(command_ok slurp_file);
use Session;
use Specimens qw(create_tables add_specimens check_specimens);
use Test::More;
use TestNode qw(init_node start_node);

my $source = start_node('source', allows_streaming => 'logical');
my $copy   = start_node('copy', preload => 1, conf => "idempotency.purge_interval = '1000 years'");
create_tables($_) for $source, $copy;

# Its rows have types whose OIDs, and so whose binary forms, differ on another server.
$_->safe_psql('postgres', <<~'SQL') for $source, $copy;
	CREATE TYPE mood AS ENUM ('glad');
	CREATE TABLE notes (at timestamptz, moods mood[], total totals, ratio float8);
	SQL

sub send_keyed
{
	my ($node, $database) = @_;
	return $node->safe_psql($database, <<~'SQL');
		INSERT INTO notes VALUES (now(), '{glad}', (1, 2), random())
		RETURNING *, tableoid::regclass, idempotency.keyed('keyed', 'k')
		SQL
}

# The roles are made in another order on each server, so the dropped one's OID is a live one's there.
$source->safe_psql('postgres', 'CREATE ROLE dropped; CREATE ROLE tenant');
$copy->safe_psql('postgres', 'CREATE ROLE tenant; CREATE ROLE dropped');

sub check_scopes
{
	my ($node, $database, $name) = @_;
	my $session = Session->new($node, database => $database);

	return is($session->ask(<<~'SQL'), 'tenant|shop/own shop/own|spent ID010 42501 t 05:00:00', "$name: scopes");
		SELECT grantee, scope FROM access;
		SET ROLE tenant;
		SELECT scope, state FROM stats;
		SELECT claim('shop/own', 'late');
		SELECT lookup('shop/other', 'k');
		SELECT once('shop/own', 'new');
		SELECT (shown ->> 'expires_at')::timestamptz - (shown ->> 'finished_at')::timestamptz FROM inspect('shop/own', 'new') AS shown;
		SQL
}

my $publisher = $source->connstr('postgres');
$source->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
$source->safe_psql('postgres', "SELECT idempotency.once('early', 'k', ttl => '1us')");
$copy->safe_psql('postgres',
	"CREATE SUBSCRIPTION follower CONNECTION \$\$$publisher\$\$ PUBLICATION everything");
$copy->wait_for_subscription_sync($source, 'follower');

is($source->safe_psql('postgres', 'CALL idempotency.purge()'), 1, 'a published table is purged');
my $replay = send_keyed($source, 'postgres') =~ s/t$/f/r;
my $subscriber = Session->new($copy);
$subscriber->query(q{SELECT grant_scope('tenant', 'shop/mark'); DELETE FROM _grants; SELECT lookup('shop', 'k', '1')});
$source->safe_psql('postgres', <<~'SQL');
	SET search_path = idempotency;
	SELECT grant_scope('tenant', 'shop/own'), grant_scope('dropped', 'shop/other');
	SELECT configure('shop', ttl => '5 hours', spent_ttl => '1000 years');
	SELECT once('shop/own', 'late', ttl => '1 us'), once('shop/other', 'k');
	DROP OWNED BY dropped;
	DROP ROLE dropped;
	SQL
my $known = add_specimens($source);
$source->wait_for_catchup('follower');
is($subscriber->ask(q{BEGIN; SELECT once('shop', 'k'); SELECT expires_at < now() + '1 day' FROM lookup('shop', 'k'); ROLLBACK}),
	't t', "a policy reaches the subscriber's open sessions");
$subscriber->quit;

my $directory = PostgreSQL::Test::Utils::tempdir();
for my $format (qw(plain custom))
{
	my $file   = "$directory/$format";
	my $target = '--dbname=' . $copy->connstr($format);
	my @restore =
	  $format eq 'plain'
	  ? ('psql', '--no-psqlrc', '--set=ON_ERROR_STOP=1', "--file=$file")
	  : ('pg_restore', '--exit-on-error', '--jobs=3', $file);

	$copy->safe_psql('postgres', "CREATE DATABASE $format");
	command_ok([ 'pg_dump', "--format=$format", "--file=$file", $publisher ], "$format: dump");
	command_ok([ @restore, $target ], "$format: restore");
	check_specimens($copy, $format, $known, $format);
	is(send_keyed($copy, $format), $replay, "$format: a keyed statement replays");
	check_scopes($copy, $format, $format);
}

# Here the schema comes without the grants' rows, and another tenant's keys come later.
$copy->safe_psql('postgres', 'CREATE DATABASE empty');
command_ok([ 'pg_restore', '--schema-only', '--dbname=' . $copy->connstr('empty'), "$directory/custom" ], 'schema only');
is(Session->new($copy, database => 'empty')->ask(<<~'SQL'), 't t 0 42501', 'the tenant then sees nothing');
	SELECT once('shop/other', 'k');
	SELECT once('shop/own', 'k');
	SET ROLE tenant;
	SELECT count(*) FROM stats;
	SELECT lookup('shop/own', 'k');
	SQL

# A server that lacks the tenants' roles can still take the keys.
command_ok([ 'pg_dump', '--exclude-table-data=idempotency._grants', "--file=$directory/roleless", '--no-acl', $publisher ],
	'a dump without the grants');
unlike(slurp_file("$directory/roleless"), qr/\btenant\b/, 'names no tenant');

# Two rounds of the worker, seen in another database, leave the subscriber's expired key alone.
$copy->append_conf('postgresql.conf', "idempotency.purge_interval = '1s'");
$copy->reload;
for (1 .. 2)
{
	$copy->safe_psql('plain', "SELECT idempotency.once('brief', 'k', ttl => '1us')");
	$copy->poll_query_until('plain', "SELECT count(*) = 0 FROM idempotency.keys WHERE scope = 'brief'")
	  or die;
}
check_specimens($copy, 'postgres', $known, 'subscriber');
$copy->safe_psql('postgres', 'DROP SUBSCRIPTION follower');

# The digest depends on the characters, and not on the database's encoding.
$copy->safe_psql('postgres', "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'");
$copy->safe_psql('latin',    'CREATE EXTENSION idempotency');
my $digests = <<~'SQL';
	SET client_encoding = 'UTF8';
	SET search_path = public, idempotency;
	CREATE TABLE "größe" ("clé" text PRIMARY KEY, n integer);
	SELECT FROM once('encoding', 'once', '{"abc": 1, "éé": ["ü"], "zz": {"ñ": "ß", "ab": 2}}'),
	            execute('encoding', 'execute', 'SELECT $1 || ''é''', '["ü"]'),
	            increment('encoding', 'increment', '"größe"', '{"clé": "ü"}', '{"n": 1}');
	SELECT key, digest FROM keys WHERE scope = 'encoding' ORDER BY key;
	SQL
my $in_utf8 = $copy->safe_psql('plain', $digests);
like($in_utf8, qr/(\|[0-9a-f-]{36}\b.*){3}/s, 'three requests have digests');
is($copy->safe_psql('latin', $digests), $in_utf8, 'which are the same in LATIN1');
$copy->stop;

# Without a newer server, this still moves the files to a new cluster of the same version.
my $new = init_node(
	'new',
	install_path => $ENV{UPGRADE_INSTALL},
	preload      => 1,
	extra        => [ $ENV{UPGRADE_INSTALL} ? '--no-data-checksums' : () ]);

# Recent minor releases of 15 mark every column with pg_attver, and pg_upgrade of an earlier-built
# 18 then fails on any table. Without the marks, the cluster is like one made before them.
$source->safe_psql('postgres',
	"UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text LIKE '{pg_attver=%'")
  if $ENV{UPGRADE_INSTALL};
$source->stop;
chdir $directory or die "cannot enter $directory: $!";
$new->command_ok(
	[
		'pg_upgrade', '--socketdir=' . $new->host,
		'--old-bindir=' . $source->config_data('--bindir'),
		'--new-bindir=' . $new->config_data('--bindir'),
		'--old-datadir=' . $source->data_dir, '--new-datadir=' . $new->data_dir,
		'--old-port=' . $source->port, '--new-port=' . $new->port,
		$new->pg_version >= 15 ? '--no-sync' : ()
	],
	'pg_upgrade to ' . $new->pg_version);
note(slurp_file($_)) for glob $new->data_dir . '/pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log';
chdir '/' or die "cannot leave $directory: $!";
$new->start;
check_specimens($new, 'postgres', $known, 'upgraded');
is(send_keyed($new, 'postgres'), $replay, 'upgraded: a keyed statement replays');
check_scopes($new, 'postgres', 'upgraded');

done_testing();
