# Whatever transactions do to a few lanes at once, none is left with its first task parked.
use strict;
use warnings;

use Test::More;

use TestNode qw(start_node ask);
use Workers qw(run_workers);

my $node = start_node('lanes');

ask(<<~'SQL');
	CREATE SEQUENCE task_keys;
	CREATE TABLE faults (lane text, fault text);
	CREATE TABLE moves (move text, parked boolean, noted boolean);

	-- What must hold in every snapshot.
	CREATE VIEW lane_faults AS
	SELECT lane, 'first task parked, with no note' AS fault
	FROM (SELECT DISTINCT ON (lane) lane, stage FROM _work WHERE stage <> 'f'
		ORDER BY lane, holds_lane DESC, submitted_at, run_id) AS first
	WHERE stage = 'p' AND lane NOT IN (SELECT lane FROM _lane_checks)
	UNION ALL
	SELECT lane, 'two holders' FROM _work WHERE holds_lane GROUP BY lane HAVING count(*) > 1;

	CREATE PROCEDURE make_move() LANGUAGE plpgsql AS $$
	DECLARE
		move text := ('{submit,submit,submit,submit,take,work,work,complete,complete,fail,release,'
			'cancel,forget,retry,reschedule,take_key}'::text[])[1 + floor(random() * 16)];
		task record;
	BEGIN
		SELECT key, fence INTO task FROM _work
		WHERE CASE WHEN move IN ('cancel', 'forget', 'reschedule', 'take_key') THEN stage <> 'f' WHEN move = 'retry' THEN stage = 'f' OR stops_at < clock_timestamp()
			ELSE holds_lane END
		ORDER BY random() LIMIT 1;
		IF move = 'submit' THEN
			PERFORM submit('q', nextval('task_keys')::text, priority => floor(random() * 101)::integer,
				lane => floor(random() * 3)::text, max_attempts => 2,
				deadline => CASE WHEN random() < 0.2 THEN interval '20 ms' END);
		ELSIF move = 'take' THEN
			PERFORM take('q', CASE WHEN random() < 0.3 THEN interval '1 ms' ELSE '1 hour' END,
				min_priority => floor(random() * 60)::integer);
		ELSIF move = 'work' THEN PERFORM complete(scope, key, '1', fence) FROM take('q', '1 hour');
		ELSIF NOT FOUND THEN RETURN;
		ELSIF move = 'complete' THEN PERFORM complete('q', task.key, '1', task.fence);
		ELSIF move = 'fail' THEN PERFORM fail('q', task.key, '1', task.fence);
		ELSIF move = 'release' THEN PERFORM release('q', task.key, task.fence, '0');
		ELSIF move = 'cancel' THEN PERFORM cancel('q', task.key);
		ELSIF move = 'forget' THEN PERFORM forget('q', task.key);
		ELSIF move = 'reschedule' THEN
			PERFORM reschedule('q', task.key, floor(random() * 101)::integer, clock_timestamp() + random() * interval '5 ms');
		ELSIF move = 'take_key' THEN PERFORM take_key('q', task.key, '1 hour');
		ELSE PERFORM retry('q', task.key);
		END IF;
		IF random() < 0.1 THEN
			RAISE SQLSTATE 'UNDO1';
		END IF;
		INSERT INTO moves SELECT move, EXISTS (SELECT FROM _work WHERE stage = 'p'), EXISTS (TABLE _lane_checks);
	EXCEPTION WHEN SQLSTATE 'UNDO1' OR SQLSTATE 'ID003' OR deadlock_detected THEN
	END $$;

	CREATE PROCEDURE stress(transactions integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR n IN 1..transactions LOOP
			FOR m IN 0..floor(random() * 2.5) LOOP
				CALL make_move();
				PERFORM pg_sleep(random() * 0.002);
			END LOOP;
			IF random() < 0.15 THEN ROLLBACK; ELSE COMMIT; END IF;
			INSERT INTO faults TABLE lane_faults;
			COMMIT;
		END LOOP;
	END $$;

	CREATE PROCEDURE drain() LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM cancel(scope, key) FROM pending WHERE state = 'running';
		LOOP
			COMMIT;
			PERFORM complete(scope, key, '1', fence) FROM take('q', '1 hour', 3, timeout => '100 ms');
			EXIT WHEN NOT FOUND;
		END LOOP;
	END $$;
	SQL

for my $spi (qw(off on))
{
	run_workers(
		$node,
		count => 6,
		work => sub {
			my ($db) = @_;

			$db->query("SET idempotency.force_spi = $spi; SET deadlock_timeout = '20 ms'");
			$db->query('SELECT setseed(' . rand() . ')');
			$db->query('CALL stress(400)');
		});
	is(ask('SELECT count(DISTINCT move), bool_or(parked), bool_or(noted) FROM moves'),
		'11|t|t', "force_spi $spi: every move was made, and lanes were parked and raced over");
	is(ask('SELECT DISTINCT * FROM faults'), '', "force_spi $spi: no snapshot showed a stuck or shared lane");
	is(ask('CALL drain(); SELECT key, lane, state FROM pending'), '', "force_spi $spi: every task left could be taken");
	is(ask('SELECT count(*) FROM _lane_checks'), 0, "force_spi $spi: no note is left");
	ask('TRUNCATE faults, moves, keys, _work, _lane_checks');
}

done_testing();
