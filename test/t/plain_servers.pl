# The plain-SQL edition under races, killed connections, crashes and a move, on a standby, and inside an extension.
use strict;
use warnings;

use IPC::Run                qw(run start);
use Plain                   qw(install_plain move_to_extension plain_script);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Session;
use Test::More;
use TestNode qw(init_node start_standby await_waiters crash_process);

my $node = init_node('plain', allows_streaming => 1, conf => "restart_after_crash = on\nautovacuum = off");
$node->start;
install_plain($node, 'plain');

sub ask { my ($sql) = @_; return $node->safe_psql('plain', "SET search_path = public, idempotency; $sql") }

ask(<<~'SQL');
	CREATE TABLE effects (scope text, key text);
	CREATE TABLE totals (id integer PRIMARY KEY, n bigint);
	CREATE SEQUENCE turns;
	-- Neighbouring turns get the same key, so that the copies race. Some callers die or give up half-way.
	CREATE PROCEDURE deliver(dice integer) LANGUAGE plpgsql AS $$
	DECLARE
	    key text := nextval('turns') / 4;
	    fence bigint;
	BEGIN
	    IF (idempotency.claim('claim', key)).claimed THEN
	        INSERT INTO effects VALUES ('claim', key);
	        PERFORM pg_terminate_backend(pg_backend_pid()) WHERE dice = 0;
	        PERFORM idempotency.complete('claim', key);
	    END IF;
	    IF dice % 5 = 1 THEN ROLLBACK; ELSE COMMIT; END IF;
	    INSERT INTO effects SELECT 'once', k FROM idempotency.once_batch('once', ARRAY[key]) AS k;
	    COMMIT;
	    PERFORM idempotency.execute('execute', key, 'INSERT INTO effects VALUES ($1, $2)', jsonb_build_array('execute', key));
	    COMMIT;
	    PERFORM idempotency.increment('increment', key, 'totals', jsonb_build_object('id', key::integer / 2), '{"n": 1}');
	    COMMIT;
	    fence := (idempotency.lease('lease', key, '1us')).fence;
	    COMMIT;
	    BEGIN
	        IF idempotency.complete('lease', key, to_jsonb(fence), fence) IS NOT NULL THEN
	            INSERT INTO effects VALUES ('lease', key);
	        END IF;
	    EXCEPTION WHEN SQLSTATE 'ID003' THEN
	    END;
	END $$;
	SQL

my $script = $node->basedir . '/deliver';
append_to_file($script, "\\set dice random(0, 99)\nCALL deliver(:dice);\n");
my $errors = q{};

# The same keys are sent again in each round, with some new ones after them.
sub start_clients
{
	my ($transactions) = @_;

	ask('ALTER SEQUENCE turns RESTART');
	return start([ qw(pgbench -n -c 6 -t), $transactions, '--random-seed', $transactions, '-f', $script, $node->connstr('plain') ],
		'>', \my $ignored, '2>>', \$errors);
}

for my $round (1 .. 3)
{
	my $clients = start_clients(1000 + $round);
	$node->poll_query_until('plain', "SELECT last_value > 120 * $round FROM turns") or die;
	crash_process($node, ask(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'}));
	$clients->finish;
}
start_clients(100)->finish;
is(join(q{}, grep { /ERROR/ } split /^/, $errors), q{}, 'no caller got an error');
like($errors, qr/terminating connection due to administrator command/, 'some were killed between claim and complete');
is( ask(<<~'SQL'), 'claim|t execute|t lease|t once|t' =~ tr/ /\n/r, 'each finished key has one effect, and no other has any');
	SELECT scope, count(*) > 50 AND bool_and(coalesce(effects = 1 AND state = 'c', false))
	FROM (SELECT scope, key, count(*) AS effects FROM effects GROUP BY 1, 2) AS e
	FULL JOIN (SELECT * FROM keys WHERE state <> 'u' AND scope <> 'increment') AS k USING (scope, key) GROUP BY 1 ORDER BY 1
	SQL
is(ask('SELECT sum(n) FROM totals'), ask('SELECT count(*) FROM increments'), 'and each increment counts once');

# With the WAL writer paused, only a commit flushes.
$node->poll_query_until('plain', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'WalWriterMain'}) or die;
my $writer = ask(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});
kill 'STOP', $writer;
for my $call (q{once('d', 'k')}, q{execute('d', 'x', 'SELECT 1')}, q{lease('d', 'l', '1 hour', holder => 'me')}, q{advance('d', 's', 1)})
{
	ask("SET synchronous_commit = off; SELECT $call");
	my $flushed = sprintf q{SELECT pg_current_wal_flush_lsn() >= '%s'}, ask('SELECT pg_current_wal_insert_lsn()');
	my $before  = ask($flushed);
	ask("SELECT $call");
	is($before . ask($flushed), 'ft', "replaying $call flushes its commit");
}
kill 'CONT', $writer;

# Runs a query in a restored dump of a database.
sub restored
{
	my ($database, $query, @options) = @_;

	$node->safe_psql('postgres', "DROP DATABASE IF EXISTS ${database}_copy; CREATE DATABASE ${database}_copy");
	run([ 'pg_dump', @options, $node->connstr($database) ],
		'|', [ qw(psql -Xq -v ON_ERROR_STOP=1), $node->connstr("${database}_copy") ], '>', \my $ignored)
	  or die "cannot restore $database\n";
	return $node->safe_psql("${database}_copy", $query);
}

is(restored('plain', q{SELECT idempotency.once('d', 'k'), tgenabled FROM pg_trigger WHERE tgname = 'claim_is_finished'}),
	'f|A', 'a dump restores the keys and their guard');

# Such a dump lets any role attach the guard, which runs as the owner, to a table of its own.
is(restored('plain', <<~'SQL', '--no-privileges'), '39P01|f', 'without privileges, the guard serves only the keys');
	CREATE ROLE guest;
	DO $$ BEGIN PERFORM idempotency.grant_access('guest'); END $$;
	SET ROLE guest;
	CREATE TEMP TABLE own (scope text, key text);
	CREATE TRIGGER borrowed AFTER INSERT ON own FOR EACH ROW EXECUTE FUNCTION idempotency._refuse_open_claim();
	CREATE FUNCTION pg_temp.fire() RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
	    INSERT INTO own VALUES ('d', 'k');
	    RETURN 'fired';
	EXCEPTION WHEN OTHERS THEN
	    RETURN SQLSTATE;
	END $$;
	SELECT pg_temp.fire(), idempotency.once('d', 'k');
	SQL

my $standby = start_standby('standby', $node);
my $reader  = Session->new($standby, database => 'plain');
is($reader->ask(q{SELECT once('d', 'k'); SELECT result FROM execute('d', 'x', 'SELECT 1'); SELECT state FROM lookup('d', 'l')}),
	'f {"rows": [{"?column?": 1}], "row_count": 1} running', 'a standby replays');
$reader->fails_with(q{SELECT claim('d', 'new')}, qr/25006 cannot write/, 'and grants nothing');
$reader->quit;
$standby->stop;

my ($holder, $mover, $late) = map { Session->new($node, database => 'plain') } 1 .. 3;

# Only a wait for the key itself counts against "wait".
$holder->query('BEGIN; LOCK keys IN SHARE MODE');
$late->start(q{SELECT once('wait', 'k', wait => '0')});
$holder->query('SELECT pg_sleep(0.2); COMMIT');
is($late->outcome, 't', 'a lock on the table is not taken for a holder of the key');
$holder->query(q{BEGIN; SELECT advance('d', 's', 2)});
$mover->start(q{SELECT advance('d', 's', 3)});
await_waiters($node, 1);
is($late->attempt(q{SELECT advance('d', 's', 4, wait => '0')}), 'ID002', 'but a queue for its row is');
$holder->query('COMMIT');
$mover->outcome;

# The move waits for an open claim, and a call that waits for the move never runs the work again.
$holder->query(q{BEGIN; SELECT lookup('move', 'k')});
$mover->start(slurp_file('src/plain/move.sql'));
await_waiters($node, 1);
is($holder->attempt(q{SET deadlock_timeout = 10; SELECT claimed FROM claim('move', 'k')}), 't', 'the move holds no lock while it waits');
$late->start(q{SELECT once('move', 'k')});
await_waiters($node, 2);
$holder->query(q{SELECT complete('move', 'k', '1'); COMMIT});
is($mover->outcome, q{}, 'the move ends after the open claim');
like($late->outcome, qr/\A(?:f|[0-9A-Z]{5})\z/, 'a call that it held up replays or fails');
is($late->query(q{SELECT claimed, result FROM claim('move', 'k')}), 'f|1', 'and the same session then replays');

# As pg_tle runs it: the script of an extension that needs no superuser.
chomp(my $extensions = `pg_config --sharedir`);
append_to_file("$extensions/extension/idempotency_sql.control", "default_version = '1'\nsuperuser = false\n");
append_to_file("$extensions/extension/idempotency_sql--1.sql",  slurp_file(plain_script()));
$node->safe_psql('postgres', "CREATE DATABASE $_ OWNER plain_owner") for qw(wrapped driver);
$node->safe_psql('wrapped', q{SET ROLE plain_owner; CREATE EXTENSION idempotency_sql; SELECT idempotency.once('s', 'k')});
is(restored('wrapped', q{SELECT idempotency.once('s', 'k')}), 'f', 'inside an extension, its keys are dumped too');
move_to_extension($node, 'wrapped');
is($node->safe_psql('wrapped', q{SELECT idempotency.once('s', 'k'), string_agg(extname, ' ' ORDER BY extname) FROM pg_extension}),
	'f|idempotency plpgsql', 'and moved');

ok( run([ '/usr/bin/python3', '-c', <<~'PYTHON', $node->connstr('driver'), plain_script() ]), 'a driver runs it as one string');
	import sys, psycopg
	with psycopg.connect(sys.argv[1], options="-c role=plain_owner") as connection:
	    connection.execute(open(sys.argv[2], encoding="utf-8").read())
	    assert connection.execute("SELECT idempotency.once(%s, %s)", ["s", "k"]).fetchone() == (True,)
	PYTHON

done_testing();
