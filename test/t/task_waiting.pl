# A take that waits for a task, and holds nothing up meanwhile.
use strict;
use warnings;

use Test::More;

use Session;
use TestNode qw(start_node);

my $node = start_node('waiting');
my ($worker, $other) = map { Session->new($node) } 1 .. 2;
my $pid = $worker->backend;

sub start_take
{
	my ($queue, $more) = @_;

	$worker->start("SELECT key FROM take('$queue', '1 hour', 9, '1 hour'" . ($more ? ", $more)" : ')'));
	return $node->poll_query_until('postgres',
		"SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
}

is($worker->query("SELECT count(*), clock_timestamp() >= now() + '200 ms' FROM take('new', '1 hour', 1, '200 ms')"),
	'0|t', 'an empty queue is waited on until the timeout');

ok(start_take('new'), 'a waiting take shows a wait event');
$other->query("SELECT submit('new', 'a')");
is($worker->outcome, 'a', 'it gets a task that is submitted meanwhile');

$other->query("SELECT submit('new', 'b', run_at => now() + '100 ms')");
is($worker->query("SELECT key FROM take('new', '1 hour', 9, '1 hour')"), 'b', 'or one that comes due');

$other->query("SELECT submit('new', 'c')");
start_take('new', 'max_running => 2');
is($other->query("SELECT count(*) FROM take('new', '1 hour', max_running => 2)"), 0, 'it keeps no quota lock');
$other->query("SELECT cancel('new', 'a')");
is($worker->outcome, 'c', 'and gets a task when the quota has room');

# One lane waits behind a forgotten task, and one behind a stopped one, neither in the worker's band.
$other->query(<<~'SQL');
	SELECT submit('lanes', 'forgotten', lane => 'a'), submit('lanes', 'a', lane => 'a');
	SELECT submit('lanes', 'stopped', priority => 95, deadline => '1 microsecond', lane => 'b'),
		submit('lanes', 'b', lane => 'b');
	SELECT submit('lanes', 'late', priority => 95, deadline => '1 microsecond');
	SELECT forget('lanes', 'forgotten')
	SQL
start_take('lanes', 'min_priority => 90');
is($other->query("SELECT backend_xid IS NULL FROM pg_stat_activity WHERE pid = $pid"), 't', 'it has written nothing');
is($other->query("SELECT string_agg(state, ' ') FROM lookup_batch('lanes', '{stopped,late}')"),
	'failed failed', 'stopped tasks show as failed');
is($other->query("SELECT string_agg(key, ' ') FROM take('lanes', '1 hour', 9)"), 'a b', 'another worker gets the rest');

$other->query("SELECT pg_cancel_backend($pid)");
is($worker->outcome, '57014', 'it answers a cancel');
like($worker->messages, qr/due to user request/, 'and says so');

$_->quit for $worker, $other;
done_testing();
