# Stop conditions on the real clock.
use strict;
use warnings;

use Test::More;

use Session;
use TestNode qw(start_node);
use Workers qw(run_workers);

my $node = start_node('stop');
my $db = Session->new($node);

# Polls a shop whose stock arrives at the third try. Returns the last attempt and the result.
sub poll
{
	my ($key, $stop_when) = @_;
	my $attempts = 0;

	$db->query("SELECT submit('poll', '$key', stop_when => '$stop_when', max_attempts => 1000000)");
	while ($db->query("SELECT state FROM lookup('poll', '$key')") eq 'queued')
	{
		$attempts += $db->query(<<~'SQL');
			SELECT count(report(scope, key, fence, jsonb_build_object('found', attempt >= 3), '10 ms'))
			FROM take('poll', '1 hour', timeout => '50 ms')
			SQL
	}
	return ($attempts, $db->query("SELECT result, failed FROM await('poll', '$key', '0')"));
}

is_deeply([ poll('found', '{"found": true}') ], [ 3, '{"found": true}|f' ], 'a state that is reached ends it');
is_deeply(
	[ poll('attempts', '{"found": true, "max_attempts": 2}') ],
	[ 2, '{"last": {"found": false}, "stopped": "max_attempts"}|t' ],
	'so does the last attempt');
like((poll('deadline', '{"sold": true, "deadline_seconds": 0.3}'))[1], qr/"stopped": "deadline"}\|t/, 'and the deadline');

$db->query("SELECT submit('idle', 'a', deadline => '100 ms')");
ok($node->poll_query_until('postgres', "SELECT result ->> 'stopped' = 'deadline' FROM idempotency.lookup('idle', 'a')"),
	'lookup shows a missed deadline with no worker running');

# Each task has one short lease, which ends around the time that its worker commits.
$db->query(<<~'SQL');
	CREATE TABLE shown_failed (scope text, key text);

	CREATE PROCEDURE work(name text) LANGUAGE plpgsql AS $$
	DECLARE
		task record;
	BEGIN
		LOOP
			SELECT * INTO task FROM take(name, random() * interval '8 ms' + '1 microsecond');
			EXIT WHEN NOT FOUND;
			COMMIT;
			PERFORM pg_sleep(random() * 0.003);
			BEGIN
				PERFORM complete(name, task.key, '1', task.fence);
			EXCEPTION WHEN SQLSTATE 'ID003' THEN
			END;
			PERFORM pg_sleep(random() * 0.006);
			COMMIT;
		END LOOP;
	END $$;

	CREATE PROCEDURE watch(name text) LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM pending WHERE scope = name) LOOP
			INSERT INTO shown_failed SELECT name, key
			FROM lookup_batch(name, array(SELECT key FROM _work WHERE scope = name AND stage = 't'
				ORDER BY fence DESC LIMIT 6))
			WHERE state = 'failed';
			COMMIT;
			PERFORM pg_sleep(0.001);
		END LOOP;
	END $$
	SQL

for my $spi (qw(off on))
{
	$db->query("SELECT count(*) FROM generate_series(1, 400) AS n, submit('$spi', n::text, max_attempts => 1)");
	run_workers(
		$node,
		count => 4,
		work => sub { $_[0]->query("SET idempotency.force_spi = $spi; CALL " . ($_[1] == 1 ? 'watch' : 'work') . "('$spi')") });
	is($db->query("SELECT count(*) > 0 FROM keys WHERE scope = '$spi' AND result = '1'"), 't', "force_spi $spi: some tasks completed");
	is($db->query("SELECT DISTINCT state FROM shown_failed, lookup(scope, key) WHERE scope = '$spi'"),
		'failed', "force_spi $spi: others were shown as failed, and none of those completed");
}

$db->quit;
done_testing();
