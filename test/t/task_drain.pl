# 10,000 tasks, each submitted three times, are drained by 8 workers that are killed at random.
use strict;
use warnings;

use Test::More;

use TestNode qw(start_node ask);
use Workers qw(run_workers crash_point);

my ($tasks, $chunk, $submitters) = (10_000, 500, 3);
my $node = start_node('drain');

# Every 100th task always fails, and every 250th, from the first on, is past its deadline.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE submissions (key text, submitted boolean);
	CREATE TABLE grants (key text, attempt integer, PRIMARY KEY (key, attempt));
	CREATE TABLE effects (key text);

	CREATE PROCEDURE submit_range(first integer, last integer) LANGUAGE sql AS $$
		INSERT INTO submissions
		SELECT n, submitted FROM generate_series(first, last) AS n,
			idempotency.submit('drain', n::text, to_jsonb(n), priority => n % 101, max_attempts => 4,
				run_at => CASE WHEN n % 250 = 1 THEN now() - interval '2 hours' END, deadline => '1 hour',
				lane => CASE WHEN n % 7 = 0 THEN (n % 100)::text END);
	$$;

	CREATE PROCEDURE work(key text, fence bigint) LANGUAGE plpgsql AS $$
	BEGIN
		IF key::integer % 100 = 0 THEN
			PERFORM idempotency.release('drain', key, fence, '0', '"broken"');
		ELSE
			INSERT INTO effects VALUES (key);
			PERFORM idempotency.complete('drain', key, key::jsonb, fence);
		END IF;
	EXCEPTION WHEN SQLSTATE 'ID003' THEN
	END $$;
	SQL

sub submit_all
{
	my ($db) = @_;

	for my $first (map { $_ * $chunk + 1 } 0 .. $tasks / $chunk - 1)
	{
		$db->query("CALL submit_range($first, $first + $chunk - 1)");
	}
	return;
}

sub drain
{
	my ($db) = @_;

	while (1)
	{
		my @batch = split /\n/, $db->query(<<~'SQL');
			WITH taken AS (SELECT * FROM take('drain', '2 s', 20, timeout => '50 ms')),
				noted AS (INSERT INTO grants SELECT key, attempt FROM taken)
			SELECT format('CALL work(%L, %s)', key, fence) FROM taken
			SQL

		if (!@batch)
		{
			last if $db->query("SELECT NOT EXISTS (TABLE pending) AND count(*) = $tasks FROM keys") eq 't';
			next;
		}
		crash_point(0.02);
		$db->query(join '\; ', 'BEGIN', @batch);
		crash_point(0.02);
		$db->query('COMMIT');
	}
	return;
}

my $killed = run_workers(
	$node,
	count => $submitters + 8,
	work => sub { $_[1] <= $submitters ? submit_all(@_) : drain(@_) },
	kill_every => 0.2,
	max_kills => 10);
cmp_ok($killed, '>=', 10, 'workers were killed');

is( ask(<<~'SQL'), $tasks, 'of three or more submissions of each task, one queued it');
	SELECT count(*) FROM (SELECT FROM submissions GROUP BY key
		HAVING count(*) >= 3 AND count(*) FILTER (WHERE submitted) = 1) AS s
	SQL

ask(<<~"SQL");
	CREATE TABLE ends AS
	SELECT key::integer AS n, state, result, result ->> 'stopped' AS reason,
		coalesce(effects, 0) AS effects, coalesce(grants, 0) AS grants
	FROM idempotency.lookup_batch('drain', array(SELECT generate_series(1, $tasks)::text))
		LEFT JOIN (SELECT key, count(*) AS effects FROM effects GROUP BY key) AS e USING (key)
		LEFT JOIN (SELECT key, count(*) AS grants FROM grants GROUP BY key) AS g USING (key)
	SQL
is( ask(<<~'SQL'), '', 'each task ended once: completed with one effect, or stopped with its reason');
	SELECT * FROM ends WHERE (CASE
		WHEN n % 250 = 1 THEN reason = 'deadline' AND effects = 0 AND grants = 0
		WHEN state = 'completed' THEN result = to_jsonb(n) AND effects = 1 AND grants BETWEEN 1 AND 4
		ELSE reason = 'max_attempts' AND effects = 0 AND grants = 4 END) IS NOT TRUE
	SQL
cmp_ok(ask("SELECT count(*) FROM ends WHERE state = 'completed'"), '>', 9000, 'most completed');
cmp_ok(ask("SELECT count(*) FROM ends WHERE state = 'completed' AND grants > 1"),
	'>', 0, 'some only after their worker was lost');

done_testing();
