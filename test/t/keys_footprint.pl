# What a call leaves behind: tuples, WAL, transaction ids, locks and memory.
use strict;
use warnings;

use Test::More;
use TestNode qw(start_node ask);

my $node = start_node('footprint', conf => 'autovacuum = off');

ask(<<~'SQL');
	DO $$
	BEGIN
		FOR i IN 1..200 LOOP
			PERFORM claim('first', 'claim ' || i, to_jsonb(i));
			PERFORM complete('first', 'claim ' || i, to_jsonb(i));
			PERFORM once('first', 'once ' || i), execute('first', 'execute ' || i, 'SELECT 1');
			PERFORM claim('first', 'released'), release('first', 'released');
		END LOOP;
		PERFORM once_batch('first', ARRAY(SELECT 'batch ' || i FROM generate_series(1, 200) i));
	END $$;
	SQL

# A dead tuple would keep its line pointer even after pruning.
is( ask(<<~'SQL'), '800|800', 'first requests leave no dead tuple');
	CREATE EXTENSION pageinspect;
	SELECT (SELECT count(*) FROM keys), count(*)
	FROM generate_series(0, pg_relation_size('keys') / current_setting('block_size')::int - 1) page,
		heap_page_items(get_raw_page('keys', page));
	SQL

my $replays = <<~'SQL';
	SELECT (SELECT claimed FROM claim('first', 'claim 1', '1')), once('first', 'once 1'),
		(SELECT executed FROM execute('first', 'execute 1', 'SELECT 1')),
		(SELECT count(*) FROM once_batch('first', '{batch 1,batch 2}'))
	SQL
is( ask("BEGIN; $replays; SELECT pg_current_xact_id_if_assigned() IS NULL; COMMIT"),
	"f|f|f|0\nt", 'a replay takes no transaction id');

# This backend's own WAL: the server as a whole writes some when it likes.
my $wal = 'EXPLAIN (ANALYZE, WAL, COSTS OFF)';
like(ask("$wal SELECT once('first', 'new')"), qr/WAL: records/, 'a first request writes WAL');
unlike(ask("$replays; $wal $replays"), qr/WAL: records/, 'a replay writes none');

my $claim_all = q{SELECT count(*) FROM generate_series(1, 100000) i, claim(:'scope', i::text, to_jsonb(i))
	WHERE claimed};
my $complete_all =
  q{SELECT count(complete(:'scope', i::text, to_jsonb(-i))) FROM generate_series(1, 100000) i};
my $replay_all = q{SELECT count(*) FROM generate_series(1, 100000) i, claim(:'scope', i::text, to_jsonb(i))
	WHERE result = to_jsonb(-i)};
my $few_locks = 'SELECT count(*) < 200 FROM pg_locks WHERE pid = pg_backend_pid()';

is( ask(<<~"SQL"), "100000\nt\n100000\n100000", '100,000 keys claimed, then completed');
	\\set scope many
	BEGIN; $claim_all; $few_locks; $complete_all; COMMIT; $replay_all;
	SQL

is( ask(<<~"SQL"), "100000\n100000\n100000\n100000", 'and completed again after a rollback');
	\\set scope undone
	BEGIN; $claim_all; SAVEPOINT s; $complete_all; ROLLBACK TO s; $complete_all; COMMIT; $replay_all;
	SQL

# A claim that is finished in an inner savepoint keeps its lock, in case that is undone.
is( ask(<<~"SQL"), "t\n20000", 'claims finished in savepoints do not fill the lock table');
	BEGIN;
	DO \$\$
	BEGIN
		FOR i IN 1..25000 LOOP
			PERFORM claim('nested', i::text);
			BEGIN
				PERFORM complete('nested', i::text);
				PERFORM 1 / (i % 5);
			EXCEPTION WHEN division_by_zero THEN
				PERFORM release('nested', i::text);
			END;
		END LOOP;
	END \$\$;
	$few_locks; COMMIT;
	SELECT count(*) FROM keys WHERE scope = 'nested';
	SQL

my ($before, $after) = split /\n/, ask(<<~'SQL');
	CREATE PROCEDURE run_different(first integer, last integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN first..last LOOP
			PERFORM execute('plans', i::text, format('SELECT %s + $1, now()', i), '[1]');
			COMMIT;
		END LOOP;
	END $$;
	CREATE VIEW memory AS SELECT sum(total_bytes) FROM pg_backend_memory_contexts;
	CALL run_different(1, 1000);
	TABLE memory;
	CALL run_different(1001, 11000);
	TABLE memory;
	SQL
cmp_ok($after - $before, '<', 500_000, 'memory stays flat over 10,000 different statements');

done_testing();
