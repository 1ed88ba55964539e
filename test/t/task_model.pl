# Any order of calls on a queue with lanes gives the answers of a simple model. The transactions are
# long, so that take and the lanes must find their way among the entries of earlier tasks.
use strict;
use warnings;

use Test::More;

use TestNode qw(start_node ask);
use Workers qw(test_seed);

my $node = start_node('task_model');

ask(<<~'SQL');
	CREATE TABLE model (n integer PRIMARY KEY, lane text, priority integer, age timestamptz, due boolean,
		state text, request jsonb, granted boolean, fence bigint);
	CREATE TABLE seen (move text, answered boolean);
	CREATE SEQUENCE task_numbers;

	-- The tasks whose lane is free for them.
	CREATE VIEW free AS
	SELECT * FROM (
		SELECT *, min(n) OVER lane AS oldest, bool_or(state = 'running') OVER lane AS busy
		FROM model WHERE state IN ('queued', 'running') WINDOW lane AS (PARTITION BY lane)) AS m
	WHERE state = 'queued' AND (lane IS NULL OR (n = oldest AND NOT busy));

	CREATE FUNCTION any_of(VARIADIC choices anyarray) RETURNS anyelement LANGUAGE sql AS
		'SELECT choices[1 + floor(random() * cardinality(choices))]';

	-- Many tasks share a time, so that the order of submission often decides.
	CREATE FUNCTION any_time() RETURNS timestamptz LANGUAGE sql AS
		$$SELECT any_of(timestamptz '2001-01-01', '2001-01-01', '2001-01-01', '2002-01-01', '2003-01-01', '2999-01-01')$$;

	CREATE PROCEDURE submit_one() LANGUAGE sql AS $$
		WITH t AS (
			INSERT INTO model
			SELECT nextval('task_numbers'), any_of(NULL::text, NULL, 'a', 'b', 'b'), any_of(50, 50, 50, 60), age,
				age < now(), 'queued', '0', false
			FROM any_time() AS age RETURNING *)
		SELECT submit('q', n::text, request, priority, age, 1000000, lane => lane) FROM t;
	$$;

	CREATE PROCEDURE make_move() LANGUAGE plpgsql AS $$
	DECLARE
		move text := any_of(text 'submit', 'submit', 'submit', 'take', 'take', 'take', 'take_key', 'reschedule',
			'complete', 'complete', 'complete', 'complete', 'release', 'cancel', 'retry', 'forget');
		wanted text := CASE WHEN move IN ('complete', 'release') THEN 'running'
			WHEN random() < 0.2 THEN any_of(text 'running', 'failed') WHEN move = 'retry' THEN 'failed' ELSE 'queued' END;
		task model := (SELECT m FROM model AS m WHERE state = wanted ORDER BY n + random() * 100 LIMIT 1);
		key text := task.n;
		lapses boolean := task.lane IS NULL AND random() < 0.3;
		new model;
		count integer := any_of(1, 1, 2, 5);
		lowest integer := any_of(0, 0, 0, 55);
		got text;
		expected text;
	BEGIN
		IF move = 'submit' THEN
			CALL submit_one();
		ELSIF move = 'take' THEN
			SELECT string_agg(n || ':' || request, ' ') INTO expected
			FROM (SELECT * FROM free WHERE due AND priority >= lowest ORDER BY priority DESC, age, n LIMIT count) AS f;
			WITH t AS (SELECT * FROM take('q', '1 day', count, min_priority => lowest)),
				noted AS (UPDATE model SET state = 'running', granted = true, fence = t.fence FROM t WHERE n::text = t.key)
			SELECT string_agg(t.key || ':' || request, ' ') INTO got FROM t;
		ELSIF key IS NULL THEN
			RETURN;
		ELSIF move = 'take_key' THEN
			SELECT n INTO expected FROM free WHERE n = task.n;
			SELECT t.key, t.fence INTO got, new.fence
			FROM take_key('q', key, CASE WHEN lapses THEN interval '1 us' ELSE '1 day' END) AS t;
			UPDATE model SET state = CASE WHEN lapses THEN 'queued' ELSE 'running' END, granted = true, due = true,
				age = least(age, clock_timestamp()), fence = new.fence
			WHERE n = got::integer;
		ELSIF move = 'reschedule' THEN
			new.priority := any_of(NULL, 40, 50, 60);
			new.age := any_of(NULL, any_time());
			new.request := any_of(NULL::jsonb, NULL, '0', '1');
			expected := nullif(task.state = 'queued' AND (task.granted AND new.request <> task.request) IS NOT TRUE, false);
			got := nullif(reschedule('q', key, new.priority, new.age, new.request), false);
			UPDATE model SET priority = coalesce(new.priority, priority), request = coalesce(new.request, request),
				age = CASE WHEN granted THEN least(age, new.age) ELSE coalesce(new.age, age) END,
				due = coalesce(new.age < now(), due)
			WHERE n = task.n AND got IS NOT NULL;
		ELSIF move = 'release' THEN
			PERFORM release('q', key, task.fence, '0');
			UPDATE model SET state = 'queued' WHERE n = task.n;
		ELSIF move = 'cancel' THEN
			expected := nullif(task.state <> 'failed', false);
			got := nullif(cancel('q', key), false);
			UPDATE model SET state = 'failed' WHERE n = task.n;
		ELSIF move = 'retry' THEN
			expected := nullif(task.state = 'failed', false);
			got := nullif(retry('q', key), false);
			UPDATE model SET state = 'queued', due = true, age = least(age, clock_timestamp())
			WHERE n = task.n AND got IS NOT NULL;
		ELSE
			PERFORM CASE move WHEN 'forget' THEN forget('q', key)::text ELSE complete('q', key, '1', task.fence)::text END;
			DELETE FROM model WHERE n = task.n;
		END IF;

		IF got IS DISTINCT FROM expected THEN
			RAISE '% on % gave %, and the model %', move, task, got, expected;
		END IF;
		INSERT INTO seen VALUES (move, got IS NOT NULL);
	END $$;

	CREATE PROCEDURE play(moves integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN 1 .. 150 LOOP
			CALL submit_one();
		END LOOP;
		COMMIT;

		-- The more a transaction has written, the longer it trusts what it knows of old entries.
		PERFORM submit('padding', nextval('task_numbers')::text) FROM generate_series(1, 2000);
		FOR i IN 1 .. moves / 10 LOOP
			BEGIN
				FOR j IN 1 .. 10 LOOP
					CALL make_move();
				END LOOP;
				IF random() < 0.1 THEN
					RAISE SQLSTATE 'UNDO1';
				END IF;
			EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
			END;
		END LOOP;
	END $$;
	SQL

srand test_seed();
for my $spi (qw(off on))
{
	my (undef, undef, $error) = $node->psql('postgres',
		"SET search_path = public, idempotency; SET idempotency.force_spi = $spi; SELECT setseed(@{[ rand ]}); CALL play(1200)");

	is($error, '', "every move agrees with the model, with force_spi $spi");
	is(ask(<<~'SQL'), '', 'and so does the state of every task');
		SELECT * FROM (SELECT * FROM model WHERE state <> 'failed') AS m
		FULL JOIN (SELECT * FROM pending WHERE queue = 'q') AS p ON key = n::text
		WHERE (m.state, m.priority, m.request) IS DISTINCT FROM (p.state, p.priority, p.request)
		SQL
}
is(ask("SELECT string_agg(move, ' ' ORDER BY move) FROM (SELECT move FROM seen GROUP BY 1 HAVING count(DISTINCT answered) = 2) AS s"),
	'cancel reschedule retry take take_key', 'each move that can decline both did and did not');

done_testing();
