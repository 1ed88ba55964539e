# Citus clusters for TAP tests. A test that asks for one is skipped where Citus is not installed.
package TestCitus;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TestNode qw(init_node);

our @EXPORT_OK = qw(start_cluster add_worker value_on key_on);

# Returns a coordinator and two workers, with the extension created but not distributed. Options:
#   libraries  shared_preload_libraries
#   conf       more lines for every node's postgresql.conf
sub start_cluster
{
	my (%options) = @_;
	my ($shared)  = run_command([qw(pg_config --sharedir)]);
	plan skip_all => 'Citus is not installed' if !-e "$shared/extension/citus.control";

	my $coordinator = init_node('coordinator', conf => <<~"CONF" . ($options{conf} // q{}));
		shared_preload_libraries = '@{[ $options{libraries} // 'citus' ]}'
		citus.enable_statistics_collection = off
		citus.local_hostname = '127.0.0.1'
		citus.node_conninfo = 'sslmode=disable'
		citus.shard_count = 6
		citus.recover_2pc_interval = -1
		citus.node_connection_timeout = 120s
		max_connections = 100
		max_wal_senders = 10
		wal_level = logical
		search_path = 'public, idempotency'
		CONF

	$coordinator->backup_fs_cold('blank');
	$coordinator->start;
	$coordinator->safe_psql('postgres', 'CREATE EXTENSION citus');
	$coordinator->safe_psql('postgres',
		"SELECT citus_set_coordinator_host('127.0.0.1', @{[ $coordinator->port ]})");

	my @workers = map { add_worker($coordinator, "worker$_") } 1, 2;
	$coordinator->safe_psql('postgres', 'CREATE EXTENSION idempotency');
	return ($coordinator, @workers);
}

sub add_worker
{
	my ($coordinator, $name) = @_;
	my $worker = PostgreSQL::Test::Cluster->new($name);

	$worker->init_from_backup($coordinator, 'blank');
	$worker->start;
	$worker->safe_psql('postgres', 'CREATE EXTENSION citus');
	$coordinator->safe_psql('postgres', "SELECT citus_add_node('127.0.0.1', @{[ $worker->port ]})");
	return $worker;
}

# A value of an expression of n, that a distributed table would keep on this worker.
sub value_on
{
	my ($worker, $table, $expression) = @_;
	return $worker->safe_psql('postgres', <<~"SQL") || die "$table has no shard there\n";
		SELECT $expression FROM generate_series(1, 200) AS n
		WHERE get_shard_id_for_distribution_column('$table', $expression) IN
		      (SELECT shardid FROM pg_dist_placement JOIN pg_dist_local_group USING (groupid))
		ORDER BY n LIMIT 1
		SQL
}

# A key that lies on this worker. It does so in every scope.
sub key_on
{
	my ($worker) = @_;
	return value_on($worker, 'idempotency.keys', q{'k' || n});
}

1;
