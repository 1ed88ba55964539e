# Keyed statements beside other extensions' hooks, on a standby, and from many clients at once.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Session;
use Test::More;
use TestNode qw(ask start_node start_standby);
use Workers qw(run_workers);

my $node = start_node('primary', allows_streaming => 1);
ask(<<~'SQL');
	CREATE TABLE wallets (id int PRIMARY KEY, cents bigint);
	CREATE TABLE entries (key text, id uuid DEFAULT gen_random_uuid());
	INSERT INTO wallets VALUES (7, 0);
	SQL

sub pay
{
	my ($key) = @_;
	return "WITH entry AS (INSERT INTO entries VALUES ('$key')) "
	  . "UPDATE wallets SET cents = cents + 5 WHERE keyed('pay', '$key') AND id = 7 RETURNING cents";
}

# Every client sends every request, and notes the answer that it got.
ask('CREATE TABLE answers (key int, cents bigint)');
run_workers(
	$node,
	count => 6,
	work  => sub {
		my ($session) = @_;
		$session->query(pay($_) . " \\gset\nINSERT INTO answers VALUES ($_, :cents)") for 1 .. 200;
	});
is(ask('SELECT cents, (SELECT count(*) FROM entries) FROM wallets'), '1000|200', 'racing duplicates have one effect');
is(ask('SELECT count(*), count(DISTINCT (key, cents)) FROM answers'), '1200|200', 'and get one answer');

my $standby = start_standby('standby', $node);
my $reader  = Session->new($standby);
is($reader->attempt(pay(1)), 5, 'a standby replays');
$reader->fails_with(pay('new'), qr/25006 cannot write idempotency key "new"/, 'and refuses a new key');
$reader->fails_with(pay(1) . ', id', qr/ID001/, 'or another request');
$reader->quit;
$standby->stop;

$node->append_conf('postgresql.conf', <<~'CONF');
	pg_stat_statements.track_planning = on
	auto_explain.log_min_duration = 0
	auto_explain.log_analyze = on
	auto_explain.log_verbose = on
	auto_explain.log_triggers = on
	pgaudit.log = 'write'
	pgaudit.log_parameter = on
	pgaudit.log_rows = on
	CONF

my $others = 'pg_stat_statements, auto_explain, pgaudit';
for my $libraries ("idempotency, $others", "$others, idempotency", $others)
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	$node->restart;
	ask('CREATE EXTENSION IF NOT EXISTS pg_stat_statements; UPDATE wallets SET cents = 0; SELECT pg_stat_statements_reset()');

	my $offset = -s $node->logfile;
	is( Session->new($node)->ask(join '; ', (pay($libraries)) x 2, 'BEGIN READ ONLY', pay($libraries), 'COMMIT', 'TABLE wallets'),
		'5 5 5 7|5', "$libraries: a statement runs once");

	my $log = slurp_file($node->logfile, $offset);
	is(scalar(() = $log =~ /AUDIT: SESSION,.*WRITE,UPDATE,.*keyed.*,1$/mg), 3, "$libraries: pgaudit logs each attempt");
	is(scalar(() = $log =~ /^\s*Update on public\.wallets/mg), 3, "$libraries: so does auto_explain");
	is(scalar(() = $log =~ /Index Scan .*on public\.wallets .*\(actual /g), 1, "$libraries: which shows one scan");
	is(ask(q{SELECT calls, rows FROM pg_stat_statements WHERE query LIKE 'WITH entry%'}),
		'3|3', "$libraries: pg_stat_statements counts each attempt");
}

done_testing();
