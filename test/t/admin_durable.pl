# A replay of an asynchronous commit is as durable as a write.
use strict;
use warnings;

use Test::More;
use TestNode qw(start_node crash_process ask);

my $node = start_node(
	'durable',
	conf => <<~'CONF');
	autovacuum = off
	bgwriter_lru_maxpages = 0
	restart_after_crash = on
	search_path = 'public, idempotency'
	wal_writer_delay = 10s
	CONF

sub commit_unflushed
{
	my ($sql) = @_;
	ask("SET synchronous_commit = off; $sql");
	return ask('SELECT pg_current_wal_insert_lsn()');
}

sub flushed { my ($lsn) = @_; return ask("SELECT pg_current_wal_flush_lsn() >= '$lsn'") }

ask('CREATE TABLE totals (id integer PRIMARY KEY, total bigint)');

# With the WAL writer paused, only a commit flushes.
my $idle_writer = "FROM pg_stat_activity WHERE wait_event = 'WalWriterMain'";
$node->poll_query_until('postgres', "SELECT count(*) = 1 $idle_writer") or die;
my $writer = ask("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
kill 'STOP', $writer;

my %calls = (
	once       => q{SELECT once(@, 'once')},
	once_batch => q{SELECT once_batch(@, '{a,b}')},
	execute    => q{SELECT execute(@, 'execute', 'SELECT 1')},
	increment  => q{SELECT increment(@, 'increment', 'totals', '{"id": 1}', '{"total": 1}')},
	lease      => q{SELECT lease(@, 'lease', '1 hour', holder => 'me')},
	submit     => q{SELECT submit(@, 'submit')},
	advance    => q{SELECT advance(@, 'advance', 1)},
	increment_stream =>
	  q{SELECT increment_stream(@, 'stream', 'totals', '[{"position": 1, "match": {"id": 1}, "deltas": {"total": 1}}]')},
	savepoint  => q{BEGIN; SAVEPOINT s; SELECT once(@, 'savepoint'); COMMIT},
);
for my $spi (qw(off on))
{
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$spi";
	for my $name (sort keys %calls)
	{
		my $call   = $calls{$name} =~ s/@/'$spi'/r;
		my $commit = commit_unflushed($call);

		ask("SET synchronous_commit = off; $call");
		my $before = flushed($commit);
		ask($call);
		is($before . flushed($commit), 'ft', "force_spi $spi: replaying $name flushes its commit");
	}
}

# A later write to the page lets the row's hint bit be set before its commit is flushed.
my $commit = commit_unflushed(q{SELECT once('s', 'hinted')});
commit_unflushed(q{SELECT once('s', 'neighbour'); SELECT count(*) FROM keys});
is(flushed($commit) . ask(q{SELECT once('s', 'hinted')}) . flushed($commit),
	'fft', 'a hint bit is not taken for durability');

$commit = commit_unflushed(q{SELECT once('s', 'frozen')});
commit_unflushed(q{SELECT once('s', 'beside'); VACUUM (FREEZE, TRUNCATE off) keys});
is(ask(q{SELECT once('s', 'frozen')}) . flushed($commit), 'ft', 'nor is a frozen row');

commit_unflushed(q{SELECT once('s', 'replayed')});
is(ask(q{BEGIN; SELECT once('s', 'replayed'), txid_current_if_assigned(); COMMIT}),
	'f|', 'the replay takes no transaction id');
commit_unflushed(q{SELECT once('s', 'never replayed')});

crash_process($node, $writer);
is(ask(q{SELECT state FROM lookup('s', 'replayed')}), 'completed', 'a replayed key survives a crash');
is(ask(q{SELECT state FROM lookup('s', 'never replayed')}), 'missing', 'which loses the other');

done_testing();
