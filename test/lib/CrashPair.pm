# A primary with a synchronous standby, and the ways in which they fail.
package CrashPair;

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Programs qw(wait_until);
use TestNode qw(start_node start_standby crash_process);

sub new
{
	my ($class, $conf) = @_;
	my $self = bless { standbys => 0 }, $class;

	$self->{primary} = start_node('crash', preload => 1, allows_streaming => 1, conf => $conf . <<~'CONF');
		restart_after_crash = on
		wal_keep_size = 128MB
		wal_retrieve_retry_interval = 20ms
		CONF
	$self->{primary}->append_conf('postgresql.conf', "synchronous_standby_names = '*'");
	$self->{primary}->reload;
	$self->add_standby;
	return $self;
}

sub primary { return shift->{primary} }

sub ask
{
	my ($self, $sql) = @_;
	return $self->primary->safe_psql('postgres', $sql);
}

sub add_standby
{
	my ($self) = @_;

	$self->{standby} = start_standby('crash_' . ++$self->{standbys}, $self->primary);
	wait_until('the standby is synchronous',
		sub { $self->ask("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'") });
	return;
}

sub kill_backend
{
	my ($self, $pid) = @_;
	return crash_process($self->primary, $pid);
}

sub shut_down
{
	my ($self) = @_;

	$self->primary->stop('immediate');
	$self->primary->start;
	return;
}

sub is_running
{
	my ($pid) = @_;
	return (eval { slurp_file("/proc/$pid/stat") } // ') Z') !~ /\) Z/;
}

sub kill_postmaster
{
	my ($self) = @_;
	my $node = $self->primary;
	my $pids = $self->ask('SELECT pid FROM pg_stat_activity');
	my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	$node->kill9;
	wait_until('the server is gone', sub { !grep { is_running($_) } $postmaster, split ' ', $pids });

	# The postmaster may linger unreaped, and then its lock files would look live.
	unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	wait_until('the server starts', sub { $node->start(fail_ok => 1) });
	return;
}

# The standby is down while "meanwhile" runs, so the primary dies with commits that the standby never got.
sub fail_over
{
	my ($self, $meanwhile) = @_;
	my ($old,  $new)       = @$self{qw(primary standby)};

	$new->stop('immediate');
	$meanwhile->();
	$old->stop('immediate');
	$old->clean_node;
	$new->start;
	$new->promote;
	$self->{primary} = $new;
	$self->add_standby;
	return;
}

1;
