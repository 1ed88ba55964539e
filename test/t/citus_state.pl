# The state helpers on local, reference and distributed targets.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster value_on);

my ($coordinator, @workers) = start_cluster();
my $owner = Session->new($coordinator);
is($owner->ask(<<~'SQL'), q{}, 'set up');
	SELECT distribute();
	CREATE TABLE plain (id integer, day date, total numeric CHECK (total >= 0), ratio float8,
	                    span interval, note text, version integer, PRIMARY KEY (id, day));
	CREATE TABLE copied (LIKE plain INCLUDING ALL); SELECT create_reference_table('copied');
	CREATE TABLE spread (LIKE plain INCLUDING ALL); SELECT create_distributed_table('spread', 'id');
	CREATE ROLE app LOGIN; GRANT ALL ON plain, copied, spread TO app; SELECT grant_access('app')
	SQL

for my $case (
	(map { [ $coordinator, $_ ] } qw(plain copied spread)),
	(map { [ $workers[0],  $_ ] } qw(copied spread)))
{
	my ($node, $table) = @$case;
	my $from    = $node->name . " $table";
	my $session = Session->new($node, user => 'app');
	my $check   = sub {
		my ($name, $sql, $expected, $causes) = @_;
		$owner->ask("DELETE FROM $table; DELETE FROM keys");
		is($session->ask($sql =~ s/TARGET/$table/gr), $expected, "$from: $name");
		like($session->messages, $causes, "$from: $name, for the right reason") if $causes;
	};

	$check->('increment', <<~'SQL', '9 t|44 f|44 ID001 23514 44|10 10');
		SELECT count(*) FROM generate_series(1, 9) AS n,
		    increment('s', n::text, 'TARGET', '{"id": 1, "day": "2026-07-01"}', '{"total": 5, "ratio": 0.1}');
		PREPARE debit (text, integer) AS SELECT applied, state -> 'total' FROM increment(
		    's', $1, 'TARGET', '{"id": 1, "day": "2026-07-01"}', jsonb_build_object('total', -$2));
		EXECUTE debit('d', 1); EXECUTE debit('d', 1); EXECUTE debit('d', 2); EXECUTE debit('e', 99);
		SELECT growth, events FROM top_growth('TARGET', 'total'); SELECT count(*) FROM increments
		SQL
	$check->('increment_batch', <<~'SQL', '20 4 8|24');
		PREPARE feed (integer) AS SELECT count(*) FILTER (WHERE applied) FROM increment_batch(
		    's', 'TARGET', (SELECT jsonb_agg(jsonb_build_object('key', n::text, 'deltas', '{"total": 1}'::jsonb,
		        'match', jsonb_build_object('id', n % 8, 'day', '2026-07-01'))) FROM generate_series(1, $1) AS n));
		EXECUTE feed(20); EXECUTE feed(24); SELECT count(*), sum(total) FROM TARGET
		SQL
	$check->('add', <<~'SQL', 'ID003 t 3 3', qr/add needs an idempotency key/);
		SELECT add('TARGET', '{"id": 1, "day": "2026-07-01"}', '{"total": 3}');
		BEGIN; SELECT once('s', 'k');
		SELECT add('TARGET', '{"id": 1, "day": "2026-07-01"}', '{"total": 3}') -> 'total';
		COMMIT; SELECT total FROM TARGET
		SQL
	$check->('increment_stream', <<~'SQL', '20|0 4|20 0|20 ID011 ID001 8|24|24 24');
		PREPARE stream (integer, integer) AS SELECT * FROM increment_stream('s', 'feed', 'TARGET',
		    (SELECT jsonb_agg(jsonb_build_object('position', n, 'deltas', '{"total": 1}'::jsonb,
		        'match', jsonb_build_object('id', n % 8, 'day', '2026-07-01'),
		        'max', jsonb_build_object('version', n, 'note', n))) FROM generate_series(1, $1) AS n), $2);
		EXECUTE stream(20, -1); EXECUTE stream(24, 20); EXECUTE stream(20, 0); EXECUTE stream(30, 25);
		SELECT once('s', 'feed'); SELECT count(*), sum(total), max(version) FROM TARGET; SELECT position FROM streams
		SQL
	$check->('advance and add_batch', <<~'SQL', '-1 2 5 23514 5 6');
		PREPARE pay (integer) AS SELECT count(*) FROM add_batch('TARGET', (SELECT jsonb_agg(jsonb_build_object(
		    'match', jsonb_build_object('id', n, 'day', '2026-07-01'), 'deltas', jsonb_build_object('total', $1 * n)))
		    FROM generate_series(1, 2) AS n));
		BEGIN; SELECT advance('s', 'feed', 5); EXECUTE pay(2); COMMIT;
		BEGIN; SELECT advance('s', 'feed', 6); EXECUTE pay(-3); COMMIT;
		SELECT advance('s', 'feed', 5); SELECT sum(total) FROM TARGET
		SQL
	$check->('put', <<~'SQL', '20|0|0|0 2|20|0|0 0|0|22|0 0|0|0|22 23514 22|22');
		PREPARE store (integer, integer, integer) AS SELECT * FROM put('TARGET',
		    (SELECT jsonb_agg(jsonb_build_object('id', n, 'day', '2026-07-01', 'version', $2, 'total', $3 - n / 22))
		     FROM generate_series(1, $1) AS n), version => '{version}');
		EXECUTE store(20, 1, 1); EXECUTE store(22, 2, 1); EXECUTE store(22, 2, 1);
		EXECUTE store(22, 1, 1); EXECUTE store(22, 3, 0);
		SELECT count(*), count(*) FILTER (WHERE version = 2) FROM TARGET
		SQL
	$check->(q{the session's formats}, <<~'SQL', '1 2026-07-01|0.12345678901234566|-1 days -01:00:00|a\b');
		SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = 0;
		SET standard_conforming_strings = off;
		SELECT inserted FROM put('TARGET', $${"id": 1, "day": "2026-07-01", "span": "P-1DT-1H",
		                                      "ratio": 0.12345678901234566, "note": "a\\b"}$$);
		RESET ALL; SELECT day, ratio, span, note FROM TARGET
		SQL
	$check->('get_or_create and verify', <<~'SQL', 't f ID006');
		SELECT created FROM get_or_create('TARGET', '{"id": 1, "day": "2026-07-01"}', '{"note": "a"}');
		SELECT created FROM get_or_create('TARGET', '{"id": 1, "day": "2026-07-01"}');
		SELECT verify('TARGET', '{"id": 1, "day": "2026-07-01", "note": "a"}', within => '{"id": 1}');
		SELECT verify('TARGET', '{"id": 1, "day": "2026-07-01", "note": "b"}')
		SQL
	$check->('sync', <<~'SQL', '20|0|0|0|0 2|0|20|0|0 2|20|0|0|0 22|44');
		PREPARE load (integer, integer, boolean) AS SELECT * FROM sync('TARGET',
		    $$SELECT generate_series(1, $1::integer) AS id, '2026-07-01' AS day, $2 AS total$$,
		    jsonb_build_array($1, $2), dry_run => $3);
		EXECUTE load(20, 1, false); EXECUTE load(22, 1, true); EXECUTE load(22, 2, false);
		SELECT count(*), sum(total) FROM TARGET
		SQL
	next if $table eq 'plain';
	my $refusals = qr/converge cannot.*delete_within cannot.*cannot protect.*without a unique index.*above READ COMMITTED.*rehearse cannot/s;
	$check->('what is refused', <<~'SQL', '0A000 0A000 0A000 0A000 0A000 0A000 0', $refusals);
		SELECT converge('TARGET', '{"id": 1}', '[{"day": "2026-07-01"}]');
		SELECT sync('TARGET', 'TABLE TARGET', delete_within => 'true');
		INSERT INTO TARGET VALUES (1, '2026-07-01') RETURNING keyed('s', 'k');
		SELECT get_or_create('TARGET', '{"id": 1}', '{"day": "2026-07-01"}');
		BEGIN ISOLATION LEVEL REPEATABLE READ;
		SELECT get_or_create('TARGET', '{"id": 1, "day": "2026-07-01"}'); ROLLBACK;
		SELECT rehearse($$INSERT INTO TARGET VALUES (1, '2026-07-01')$$);
		SELECT count(*) FROM TARGET
		SQL
}

is($owner->ask(<<~'SQL'), '2|0|0|0 0|1|0|0 1 f 27000 0|1|0|0 0A000 2', 'partial, expression and deferrable indexes');
	CREATE TABLE members (team integer, email text, seat integer, n integer, gone boolean DEFAULT false,
	                      UNIQUE (team, seat) DEFERRABLE);
	CREATE UNIQUE INDEX ON members (team, lower(email)) WHERE NOT gone;
	SELECT create_distributed_table('members', 'team');
	SELECT * FROM put('members', '[{"team": 1, "email": "ann", "seat": 1}, {"team": 2, "email": "ann"}]', '{team,email}');
	SELECT * FROM put('members', '{"team": 1, "email": "Ann"}', '{team,email}');
	SELECT state -> 'n' FROM increment('s', 'member', 'members', '{"team": 1, "email": "ANN"}', '{"n": 1}');
	SELECT created FROM get_or_create('members', '{"team": 1, "email": "ANN"}');
	SELECT * FROM put('members', '{"team": 1, "email": "bob", "gone": true}', '{team,email}');
	SELECT * FROM put('members', '{"team": 1, "seat": 1, "n": 5}', '{team,seat}');
	SELECT * FROM put('members', '{"team": 1, "seat": 2}', '{team,seat}');
	SELECT count(*) FROM members
	SQL

is($owner->ask(<<~'SQL'), '0A000 0', 'keyed refuses a local table too, once the keys are distributed');
	DELETE FROM plain; INSERT INTO plain VALUES (1, '2026-07-01') RETURNING keyed('s', 'local');
	SELECT count(*) FROM plain
	SQL

# No query encloses an argument of EXECUTE, so Citus would commit each row on its own.
my ($good, $bad) = map { value_on($_, 'spread', 'n') } @workers;
is($owner->ask(<<~"SQL"), '23514 0', 'a put is all or nothing wherever it is called');
	PREPARE show (bigint) AS SELECT \$1;
	EXECUTE show((put('spread', '[{"id": $good, "day": "2026-07-01"},
	                              {"id": $bad, "day": "2026-07-01", "total": -1}]')).inserted);
	SELECT count(*) FROM spread
	SQL

done_testing();
