# Priority, lanes, max_running and max_tasks, under concurrent workers that also reschedule tasks
# and take them by name.
use strict;
use warnings;

use Test::More;

use TestNode qw(start_node ask);
use Workers qw(run_workers);

my $node = start_node('order');

# A take stays open for a moment, so that others meet its uncommitted leases.
ask(<<~'SQL');
	CREATE TABLE takes (id bigserial, queue text, worker integer, asked integer, got integer,
		running integer, most_in_a_lane integer);
	CREATE TABLE taken (id bigserial, queue text, worker integer, n integer, priority integer, by_name boolean);

	CREATE PROCEDURE drain(name text, worker integer, quota integer, undone float8)
	LANGUAGE plpgsql AS $$
	DECLARE
		asked integer;
		named text;
		keys text[];
		fences bigint[];
	BEGIN
		WHILE EXISTS (SELECT FROM pending WHERE queue = name) LOOP
			asked := 1 + floor(random() * 3);
			named := NULL;

			-- Neither of these may change a lane's order, or let two of its tasks run.
			IF name = 'lanes' AND random() < 0.4 THEN
				SELECT key INTO named FROM pending WHERE queue = name ORDER BY key::integer + random() * 10 LIMIT 1;
				PERFORM reschedule(name, named, floor(random() * 101)::integer, now() - random() * interval '1 day')
				WHERE named IS NOT NULL;
				COMMIT;
			END IF;
			WITH t AS (SELECT * FROM take(name, '1 hour', asked, max_running => quota) WHERE named IS NULL
					UNION ALL SELECT * FROM take_key(name, named, '1 hour') WHERE named IS NOT NULL),
				noted AS (INSERT INTO taken (queue, worker, n, priority, by_name)
					SELECT name, worker, key::integer, priority, named IS NOT NULL FROM t)
			SELECT array_agg(key), array_agg(fence) INTO keys, fences FROM t;
			PERFORM pg_sleep(random() * 0.002);
			IF keys IS NULL OR random() < undone THEN
				ROLLBACK;
				CONTINUE;
			END IF;
			COMMIT;

			INSERT INTO takes (queue, worker, asked, got, running, most_in_a_lane)
			SELECT name, worker, asked, cardinality(keys), sum(count), max(count)
			FROM (SELECT count(*) FROM pending WHERE queue = name AND state = 'running' GROUP BY lane) AS l;
			PERFORM pg_sleep(random() * 0.002);
			PERFORM complete(name, key, '1', fence) FROM unnest(keys, fences) AS t(key, fence);
			COMMIT;
		END LOOP;
	END $$;

	SELECT count(*) FROM generate_series(1, 1500) AS n, submit('priority', n::text, priority => n * 37 % 101);
	SELECT count(*) FROM generate_series(1, 1500, 3) AS n, reschedule('priority', n::text, n * 11 % 101);
	SELECT count(*) FROM generate_series(1, 600) AS n, submit('quota', n::text);
	SELECT count(*) FROM generate_series(1, 600) AS n,
		submit('lanes', n::text, priority => n * 37 % 101, lane => (n % 5)::text);
	SQL

run_workers(
	$node,
	count => 6,
	work => sub {
		my ($db, $worker) = @_;

		$db->query('SELECT setseed(' . rand() . ')');
		$db->query("CALL drain('priority', $worker, NULL, 0)");
		$db->query("CALL drain('quota', $worker, 4, 0.1)");
		$db->query("CALL drain('lanes', $worker, NULL, 0.1)");
	});

is(ask('SELECT queue, count(*), count(DISTINCT n), count(DISTINCT worker) > 1 FROM taken GROUP BY 1 ORDER BY 1'),
	"lanes|600|600|t\npriority|1500|1500|t\nquota|600|600|t", 'several workers took each task once');
is(ask('SELECT count(*) > 0 FROM taken WHERE by_name'), 't', 'some by name');
is(ask("SELECT bool_and(priority = n * 11 % 101) FROM taken WHERE queue = 'priority' AND n % 3 = 1"),
	't', 'and with the priority that reschedule gave');
is(ask('SELECT count(*) FROM takes WHERE got > asked'), 0, 'no take returned more than max_tasks');
is( ask(<<~'SQL'), 0, 'no worker took a task after a less urgent or a newer one');
	SELECT count(*) FROM (SELECT ARRAY[-priority, n] < lag(ARRAY[-priority, n]) OVER (PARTITION BY worker ORDER BY id)
		FROM taken WHERE queue = 'priority') AS t(wrong) WHERE wrong
	SQL
is(ask("SELECT max(running) FROM takes WHERE queue = 'quota'"), 4, 'the quota was reached, and never passed');
is(ask("SELECT max(most_in_a_lane), max(running) > 1 FROM takes WHERE queue = 'lanes'"),
	'1|t', 'lanes ran side by side, each one task at a time');
is( ask(<<~'SQL'), 0, 'each lane ran oldest first');
	SELECT count(*) FROM (SELECT n < lag(n) OVER (PARTITION BY n % 5 ORDER BY id)
		FROM taken WHERE queue = 'lanes') AS t(wrong) WHERE wrong
	SQL

done_testing();
