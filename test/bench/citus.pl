# Usage: citus.pl SINGLE_PORT COORDINATOR_PORT WORKER_PORT...
# The measures of test/bench/citus, which starts the servers.
use strict;
use warnings;

use FindBin qw($Bin);
use lib $Bin;

use Bench qw(sql rounds record scaled);
use IPC::Run qw(run);
use List::Util qw(sum);
use Time::HiRes qw(time);

my ($single, $coordinator, @workers) = @ARGV;

sub on
{
	my ($port, $action, @arguments) = @_;
	local $ENV{PGPORT} = $port;
	return $action->(@arguments);
}

on($_, \&sql, 'CREATE EXTENSION citus') for $coordinator, @workers;
on($coordinator, \&sql, join ';', "SELECT citus_set_coordinator_host('127.0.0.1', $coordinator)",
	map { "SELECT citus_add_node('127.0.0.1', $_)" } @workers);
on($_, \&sql, <<~'SQL') for $single, $coordinator;
	CREATE EXTENSION idempotency;
	CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL);
	INSERT INTO accounts SELECT generate_series(1, 10000), 0;
	SELECT idempotency.once('replays', n::text) FROM generate_series(1, 1000) AS n;
	SQL
on($coordinator, \&sql, <<~'SQL');
	SET client_min_messages = warning;
	SELECT idempotency.distribute(), create_distributed_table('accounts', 'id');
	SQL

# Seconds of processor time used by some servers, their exited processes included.
sub processor_time
{
	my (@ports) = @_;
	my $ticks = 0;
	for my $port (@ports)
	{
		my $stats = on($port, \&sql, <<~'SQL');
			SELECT pg_read_file(format('/proc/%s/stat', pid), 0, 1000, true)
			FROM (SELECT pid FROM pg_stat_activity UNION
			      SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::integer) AS processes
			SQL
		$ticks += sum((split q{ }, s/.*\) //r)[ 11 .. 14 ]) for grep { length } split /\n/, $stats;
	}
	return $ticks / 100;
}

# Wall-clock and processor microseconds for each of the items that $action handles.
sub measure
{
	my ($ports, $items, $action) = @_;
	my $before  = processor_time(@$ports);
	my $started = time;
	on($ports->[0], $action);
	my $elapsed = time - $started;
	my $used    = processor_time(@$ports) - $before;
	return { time => 1e6 * $elapsed / $items, cpu => 1e6 * $used / $items };
}

# $run takes a number of items. The single server makes more calls, to outlast a clock tick.
sub compare
{
	my ($title, $items, $run, $prepare) = @_;
	my $turn = sub {
		my ($ports, $count) = @_;
		on($ports->[0], $prepare, $count) if $prepare;
		return measure($ports, $count, sub { $run->($count) });
	};
	my $samples = rounds(
		sub {
			return {
				ours   => $turn->([ $coordinator, @workers ], scaled($items)),
				single => $turn->([$single],                  scaled($items * ($prepare ? 1 : 5)))
			};
		});
	my @rows =
	  map { record($title, $samples, others => ['single'], cost => 1, metric => $_) } qw(time cpu);
	printf "| %s | %.1f (%.1f to %.1f) | %.1f (%.1f to %.1f) | %.0f µs |\n", $title,
	  (map { @$_{qw(ratio low high)} } @rows), $rows[1]{our_cost};
	return;
}

sub compare_call
{
	my ($title, $statement) = @_;
	my $script = "\\set n random(1, 4000000000000000000)\n\\set id random(1, 1000)\n$statement;";
	return compare(
		$title, 1000,
		sub {
			run([ qw(pgbench -n -M prepared -f - -t), @_ ], \$script, \my $out, \my $errors)
			  or die "pgbench failed: $statement\n";
		});
}

my $key    = 'md5(:n::text)::uuid::text';
my $update = 'UPDATE accounts SET balance = balance + 5 WHERE id = %s RETURNING balance';

STDOUT->autoflush;
print "| Call | Time, as a multiple of one server's | Processor time, likewise | Processor time on Citus |\n";
print "|---|---|---|---|\n";
compare_call('A bare `UPDATE`, with no key', sprintf $update, ':id');
compare_call('`execute` of that `UPDATE`',
	sprintf "SELECT * FROM idempotency.execute('top-ups', $key, '$update', jsonb_build_array(:id::integer))", '$1');
compare_call('`once`',   "SELECT idempotency.once('mail', $key)");
compare_call('A replay', q{SELECT idempotency.once('replays', :id::text)});
compare(
	'`purge`, for each key',
	50_000,
	sub { sql('SET client_min_messages = warning; CALL idempotency.purge()') },
	sub {
		sql(<<~"SQL");
			INSERT INTO idempotency.keys (scope, key, state, expires_at)
			SELECT 'expired', gen_random_uuid(), 'c', now() FROM generate_series(1, $_[0]);
			VACUUM ANALYZE idempotency.keys
			SQL
	});
