# Servers for TAP tests: PostgreSQL::Test::Cluster nodes that have the extension.
package TestNode;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;

our @EXPORT_OK = qw(init_node start_node start_standby ask await_true await_waiters crash_process
  corruption);

my $first_node;

# Returns a node that has not been started. Options:
#   preload       load the extension through shared_preload_libraries
#   conf          more lines for postgresql.conf
#   install_path  another installation, such as $ENV{UPGRADE_INSTALL}
# Any other option, such as allows_streaming or extra, goes to the node's init().
sub init_node
{
	my ($name, %options) = @_;
	my ($preload, $conf, $install_path) = delete @options{qw(preload conf install_path)};

	# The same superuser whoever runs the tests, for the programs that they start too.
	$ENV{PGUSER} = 'postgres';
	my @initdb = ('--username=postgres', '--encoding=UTF8', '--no-locale');

	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $install_path);
	$first_node //= $node;
	$node->init(%options, extra => [ @initdb, @{ $options{extra} // [] } ]);

	# init() logs every statement and sizes a primary for ten connections: too tight for load.
	$node->append_conf('postgresql.conf', <<~'CONF');
		listen_addresses = '127.0.0.1'
		log_statement = none
		max_connections = 50
		shared_buffers = 32MB
		CONF
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'idempotency'") if $preload;
	$node->append_conf('postgresql.conf', $conf) if defined $conf;
	return $node;
}

# Returns a running node with the extension created in "postgres". Takes init_node's options.
sub start_node
{
	my ($name, %options) = @_;
	my $node = init_node($name, %options);

	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION idempotency');
	return $node;
}

# Returns a running standby of a primary that was made with allows_streaming.
sub start_standby
{
	my ($name, $primary) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name);

	$primary->backup($name);
	$standby->init_from_backup($primary, $name, has_streaming => 1);
	$standby->start;
	return $standby;
}

# Runs SQL in a new session on the test's first node, and returns its rows. Dies if it fails.
sub ask
{
	my ($sql, $database) = @_;
	return $first_node->safe_psql($database // 'postgres', "SET search_path = public, idempotency; $sql");
}

sub await_true
{
	my ($node, $condition) = @_;
	$node->poll_query_until('postgres', "SELECT $condition") or die "never true: $condition\n";
	return;
}

# Waits until this many sessions wait for a lock.
sub await_waiters
{
	my ($node, $count) = @_;
	return await_true($node, "count(*) = $count FROM pg_locks WHERE NOT granted");
}

# Kills one of the node's processes, and waits for recovery. Needs restart_after_crash.
sub crash_process
{
	my ($node, $pid) = @_;
	my $offset = -s $node->logfile;

	kill 'KILL', $pid or die "cannot kill $pid: $!";
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	return;
}

# What amcheck finds in the extension's tables and B-trees: an empty string, if all is well.
sub corruption
{
	my ($node) = @_;
	my (undef, $found, $error) = $node->psql('postgres', <<~'SQL');
		SET client_min_messages = warning;
		CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA public;
		SELECT msg FROM pg_class c, verify_heapam(c.oid, check_toast => true)
		WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'r';
		SELECT count(bt_index_parent_check(c.oid, heapallindexed => true)) AS checked
		FROM pg_class c JOIN pg_am a ON a.oid = relam
		WHERE relnamespace = 'idempotency'::regnamespace AND amname = 'btree' \gset
		SQL
	return $found . $error;
}

1;
