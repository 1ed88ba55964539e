# The limits that the manual puts on its promises are real, and its ways around them work.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Session;
use Test::More;
use TestNode qw(start_node ask);

my $node = start_node('promises', conf => "shared_preload_libraries = 'pg_stat_statements'");

ask(<<~'SQL');
	CREATE TABLE totals (item integer PRIMARY KEY, total bigint NOT NULL);
	DO $$
	BEGIN
		FOR n IN 1..100000 LOOP
			PERFORM increment('clicks', md5(n::text)::uuid::text, 'totals',
			                  jsonb_build_object('item', n % 10000), '{"total": 5}');
			IF n % 1000 = 0 THEN COMMIT; END IF;
		END LOOP;
	END $$;
	SQL
my ($stated) = slurp_file('docs/performance.md') =~ /An `increment` key takes about (\d+) bytes/;
my $measured = ask("SELECT pg_total_relation_size('keys') / count(*)::float FROM keys");
note("an increment key takes $measured bytes");
cmp_ok(abs($measured / $stated - 1), '<', 0.03, 'an increment key has the stated size');

# One transaction reads a key and writes a note. The other reads the notes and forgets the key.
# No serial order explains both. Returns the SQLSTATE that stops one of them, if any does.
sub replay_beside_forget
{
	my ($key, $read) = @_;
	my ($reader, $forgetter) = map { Session->new($node) } 1 .. 2;

	$reader->query("SELECT once('serial', '$key')");
	$_->query('BEGIN ISOLATION LEVEL SERIALIZABLE') for $reader, $forgetter;
	$reader->query($read);
	$forgetter->query('TABLE notes');
	my @outcomes = (
		$reader->attempt("INSERT INTO notes VALUES ('$key')"),
		$forgetter->attempt("SELECT FROM forget('serial', '$key')"),
		map { $_->attempt('COMMIT') } $reader, $forgetter);
	$_->quit for $reader, $forgetter;
	return join '', @outcomes;
}

ask('CREATE TABLE notes (note text)');
is(replay_beside_forget('a', "SELECT once('serial', 'a')"), '', 'a replay does not conflict with forget');
is(replay_beside_forget('b', "SELECT once('serial', 'b'), lookup('serial', 'b')"),
	'40001', 'with lookup, it does');

my ($track_all) = slurp_file('docs/operations.md') =~ /`(pg_stat_statements\.track = .*?)`/;
my $tracked = <<~'SQL';
	SELECT FROM execute('tracked', gen_random_uuid()::text, 'UPDATE notes SET note = note'),
	            put('totals', '{"item": -1, "total": 1}');
	SELECT bool_or(query ~ '^UPDATE notes'), bool_or(query ~ 'public\.totals') FROM pg_stat_statements;
	SQL
ask('CREATE EXTENSION pg_stat_statements');
is(ask($tracked), 'f|f', 'pg_stat_statements lists no nested statement by default');
is(ask("SET $track_all; $tracked"), 't|t', "it lists them with $track_all");

my $write_both = <<~'SQL';
	SELECT executed FROM execute('crash', 'k',
		'WITH first AS (INSERT INTO logged VALUES (1)) INSERT INTO unlogged VALUES (1)');
	SELECT (SELECT count(*) FROM logged), (SELECT count(*) FROM unlogged);
	SQL
is(ask("CREATE TABLE logged (n int); CREATE UNLOGGED TABLE unlogged (n int); $write_both"),
	"t\n1|1", 'one key guards a logged and an unlogged table');
$node->stop('immediate');
$node->start;
is(ask($write_both), "f\n1|0", 'after a crash the key replays, and only the logged work is there');

done_testing();
