# The policy "notify": what is sent, and a worker that waits with LISTEN.
use strict;
use warnings;

use Programs qw($PYTHON use_database start_program wait_until);
use Session;
use Test::More;
use TestNode qw(start_node);

my $node = start_node('notify', conf => 'max_prepared_transactions = 1');
my ($db, $listener) = map { Session->new($node) } 1 .. 2;

$db->query(<<~'SQL');
	SELECT configure('mail', notify => true), configure('mail/quiet', ttl => '1 day');
	CREATE FUNCTION fence(name text) RETURNS bigint LANGUAGE sql AS 'SELECT fence FROM pending WHERE key = name';
	CREATE ROLE tenant LOGIN;
	SELECT grant_scope('tenant', 'mail/acme');
	SQL
$listener->query('LISTEN idempotency_tasks; LISTEN idempotency_results; LISTEN done');

# What a listener hears of some statements. Notifications arrive in the order of their commits.
sub sends
{
	my ($sql, $expected, $name) = @_;
	my $heard = '';

	$db->query("$sql; NOTIFY done");
	$heard .= $listener->query('SELECT') until $heard =~ /"done"/;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join(' ', $heard =~ /"idempotency_(\w+)"(?: with payload "(.*?)")? received/g), $expected, $name);
}

my ($queued, $finished) = ('tasks mail', 'results mail');

sends("SELECT submit('mail/acme/7', 'a'), submit('mail', 'b')", $queued, 'submit notifies once, with the configured scope');
sends("SELECT submit('mail', 'b'), take('mail', '1 hour')", '', 'a repeat and a take send nothing');
sends("SELECT submit('mail/quiet', 'c'), submit('mail2', 'c')", '', 'nor do scopes without the policy');
sends("SELECT renew('mail', 'b', fence('b'), '1 hour'), checkpoint('mail', 'b', fence('b'), 's')", '', 'nor a running task');
sends("SELECT release('mail', 'b', fence('b'))", $queued, 'release');
sends("SELECT reschedule('mail', 'b', run_at => now())", $queued, 'reschedule');
sends("SELECT report(scope, key, fence, '1') FROM take_key('mail', 'b', '1 hour')", $queued, 'a report that goes on');
sends("SELECT cancel('mail', 'b')", $finished, 'cancel');
sends("SELECT retry('mail', 'b')", $queued, 'retry');
sends("SELECT fail(scope, key, '1', fence) FROM take_key('mail', 'b', '1 hour')", $finished, 'fail');
sends("SELECT lease('mail', 'l', '1 hour'); SELECT release('mail', 'l', fence('l')), lease('mail', 'l', '1 hour')",
	'', 'a lease is no task');
sends("SELECT complete('mail', 'l', '1', fence('l'))", $finished, 'but its end is a result');
sends("SELECT once('mail', 'o')", '', "a claim's is not");

sends("SELECT submit('mail', 'last', max_attempts => 1), submit('mail', 'goal', stop_when => '{\"a\": 1}')", $queued, 'two more');
sends("SELECT release(scope, key, fence) FROM take_key('mail', 'last', '1 hour')", $finished, 'the last attempt');
sends("SELECT report(scope, key, fence, '{\"a\": 1}') FROM take_key('mail', 'goal', '1 hour')", $finished, 'a goal');
sends("SELECT submit('mail', k, lane => 'l', max_attempts => 1) FROM unnest('{first,next}'::text[]) AS k", $queued, 'a lane');
sends("SELECT forget('mail', 'first')", $queued, 'its next task is announced when it can run');
sends("SELECT submit('mail', 'third', lane => 'l')", $queued, 'a third task');
sends("SELECT take_key('mail', 'next', '1 us'); SELECT take('mail', '1 hour', 9)", '', 'a task that time has stopped sends nothing');
sends("SELECT complete('mail', 'third', '1', fence('third'))",
	"$queued $finished", "a lane's last task notifies workers too, as another may join before it commits");
sends("SELECT submit('other', 'p', queue => 'mix', lane => 'l'), submit('mail', 'q', queue => 'mix', lane => 'l')",
	$queued, 'two scopes share a lane');
sends("SELECT cancel('other', 'p')", $queued, "the next task's own policy announces it");

sends("BEGIN; SELECT submit('mail', 'x'); ROLLBACK", '', 'a rollback sends nothing');
sends("BEGIN; SELECT submit('mail', 'x'); SAVEPOINT s; SELECT submit('mail', 'y'), cancel('mail', 'x'); ROLLBACK TO s; COMMIT",
	$queued, 'a savepoint takes back only its own');
sends("BEGIN; SAVEPOINT s; SELECT submit('mail', 'y'); ROLLBACK TO s; SELECT submit('mail', 'y'); RELEASE s; COMMIT",
	$queued, 'and hides no later one');
sends("BEGIN; SELECT submit('mail', 'z'); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'", '', 'a prepared transaction sends nothing');
is($db->query("SELECT state FROM lookup('mail', 'z')"), 'queued', 'and commits');
sends("SET ROLE tenant; SELECT submit('mail/acme', 't'); RESET ROLE", $queued, "a tenant's scope stays unnamed");

$db->query(<<~'SQL');
	SELECT count(*) FROM generate_series(1, 1100) AS n, submit('mail', 'm' || n, max_attempts => 1, queue => 'many');
	SELECT count(*) FROM take('many', '1 us', 1100);
	SQL
sends('SELECT', $queued, 'many tasks that stop');
sends("SELECT take('many', '1 hour')", $queued, 'a take that leaves some of them calls the workers back');
sends("SELECT take('many', '1 hour')", '', 'until none is left');

# With a poll of a day, only a notification can wake this worker in time.
use_database($node->port, 'postgres');
local $ENV{PGAPPNAME} = 'worker';
local $ENV{PYTHONPATH} = 'docs/examples';
$db->query("SELECT configure('fast', notify => true); CREATE TABLE delays (delay interval)");
start_program($PYTHON, '-B', '-c', <<~'PYTHON');
	from connections import Listener, connect, one
	tasks, db = Listener("idempotency_tasks"), connect()
	while True:
	    if not one(db, """INSERT INTO delays SELECT clock_timestamp() - (request #>> '{}')::timestamptz
	                      FROM idempotency.take('fast', '1 day') RETURNING 1"""):
	        tasks.wait(86400)
	PYTHON

my $idle = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker' AND state = 'idle' AND backend_xmin IS NULL";
for my $n (1 .. 5)
{
	wait_until('the worker is idle, with no snapshot', sub { $db->query($idle) == 2 });
	$db->query("SELECT submit('fast', '$n', to_jsonb(clock_timestamp()))");
	wait_until("it has task $n", sub { $db->query('SELECT count(*) FROM delays') == $n });
}
is($db->query("SELECT running FROM queues WHERE queue = 'fast'"), 5, 'a worker that holds no snapshot is woken for each task');
note 'from submit to take: ', $db->query("SELECT string_agg(delay::text, ' ') FROM delays");

$_->quit for $db, $listener;
done_testing();
