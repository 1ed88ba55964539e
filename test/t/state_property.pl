# A random stream of events, duplicated, shuffled, cut into random batches and sent over several
# connections with random rollbacks, ends in the state of one clean, ordered pass.
# SEED picks another stream.
use strict;
use warnings;

use IPC::Run;
use JSON::PP;
use List::Util qw(shuffle);
use PostgreSQL::Test::Utils;
use Test::More;
use TestNode qw(start_node);

my $connections = 6;
my $seed = $ENV{SEED} // 20_260_701;
note "seed $seed";
srand $seed;

my $json = JSON::PP->new->canonical;
my $node = start_node('state', conf => 'synchronous_commit = off');

sub literal
{
	my ($value) = @_;
	return q{'} . $json->encode($value) . q{'};
}

# Returns one script for each connection. A batch that is rolled back is sent again elsewhere.
sub deliveries
{
	my ($events, $statement_for) = @_;
	my @stream = shuffle(map { ($_) x (1 + int rand 3) } @$events);
	my @scripts = (q{}) x $connections;

	while (my @batch = splice @stream, 0, rand() < 0.5 ? 1 : 1 + int rand 60)
	{
		my $statement = $statement_for->(@batch);
		my $undo = rand;

		$scripts[ rand $connections ] .= "BEGIN; $statement; ROLLBACK;\n" if $undo < 0.15;
		$scripts[ rand $connections ] .= "BEGIN; SAVEPOINT s; $statement; ROLLBACK TO s; COMMIT;\n"
		  if $undo > 0.9;
		$scripts[ rand $connections ] .= "$statement;\n";
	}
	return @scripts;
}

# Any error, a deadlock included, fails the test.
sub run_together
{
	my ($name, @scripts) = @_;
	my @clients;

	for my $i (0 .. $#scripts)
	{
		my $file = "$PostgreSQL::Test::Utils::tmp_check/$name-$i.sql";
		my $client = { errors => q{} };

		append_to_file($file, $scripts[$i]);
		$client->{run} =
		  IPC::Run::start([ 'psql', '-XAtq', '-o', "$file.out", '-f', $file, '-d', $node->connstr('postgres') ],
			'2>', \$client->{errors});
		push @clients, $client;
	}
	$_->{run}->finish for @clients;
	is(join(q{}, map { $_->{errors} } @clients), q{}, "$name: no call fails");
	return;
}

sub table_is
{
	my ($query, $rows, $name) = @_;
	is_deeply([ sort split /\n/, $node->safe_psql('postgres', $query) ], [ sort @$rows ], $name);
	return;
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE totals (id serial PRIMARY KEY, item int, shard int, hits bigint DEFAULT 0,
	                     cents numeric(12, 2) DEFAULT 1000, UNIQUE (item, shard));
	CREATE TABLE objects (id int PRIMARY KEY, slug text UNIQUE, version int, tiebreak int, body text);
	CREATE TABLE fresh (id int PRIMARY KEY, n int);
	CREATE TABLE drafts (title int);
	CREATE TABLE tags (article int, tag text, PRIMARY KEY (article, tag));
	SQL

my (@increments, %hits, %cents);
for my $n (1 .. 3000)
{
	my ($item, $shard, $hits, $cents) = (int rand 100, int rand 3, 1 + int rand 9, int(rand 2000) - 1000);
	my %deltas = (hits => $hits, rand() < 0.7 ? (cents => sprintf '%.2f', $cents / 100) : ());

	$hits{"$item|$shard"} += $hits;
	$cents{"$item|$shard"} += exists $deltas{cents} ? $cents : 0;
	push @increments, { key => "e$n", match => { item => $item, shard => $shard }, deltas => \%deltas };
}
run_together(
	'increments',
	deliveries(
		\@increments,
		sub {
			my @batch = @_;
			return "SELECT idempotency.increment_batch('p', 'totals', " . literal(\@batch) . ')' if @batch > 1;
			return sprintf q{SELECT idempotency.increment('p', '%s', 'totals', %s, %s)}, $batch[0]{key},
			  literal($batch[0]{match}), literal($batch[0]{deltas});
		}));
table_is(
	'SELECT item, shard, hits, (cents * 100)::bigint - 100000 FROM totals',
	[ map { "$_|$hits{$_}|$cents{$_}" } keys %hits ],
	'every increment counts exactly once');

my (@versions, %latest);
for my $n (1 .. 3000)
{
	my $id = int rand 400;
	my %row = (id => $id, slug => "s$id", version => int($n / 500), tiebreak => $n % 500, body => "b$n");

	$latest{$id} = join '|', @row{qw(id slug version tiebreak body)};
	push @versions, \%row;
}
run_together(
	'puts',
	deliveries(
		\@versions,
		sub {
			my @batch = @_;
			return "SELECT idempotency.put('objects', " . literal(\@batch) . ", version => '{version,tiebreak}')";
		}));
table_is('TABLE objects', [ values %latest ], 'every object ends at its latest version');

# Every connection makes the same calls to one timetable, and pauses before each commit, so that
# they meet on each row while it does not exist yet.
sub race
{
	my ($name, $call) = @_;
	my $start = $node->safe_psql('postgres', q{SELECT now() + '0.5 s'});
	my @scripts;

	for my $client (1 .. $connections)
	{
		push @scripts, join q{}, map {
			    "SELECT pg_sleep_until(timestamptz '$start' + $_ * interval '30 ms');\n"
			  . "SELECT idempotency.$call, pg_sleep(0.01);\n" =~ s/<row>/$_/gr =~ s/<client>/$client/gr
		} 1 .. 50;
	}
	run_together($name, @scripts);
	return;
}

race('creation', q{increment('fresh', '<client>/<row>', 'fresh', '{"id": <row>}', '{"n": <client>}')});
race('drafts',   q{get_or_create('drafts', '{"title": <row>}')});
race('tags',     q{converge('tags', '{"article": <row>}', '[{"tag": "<client>a"}, {"tag": "<client>b"}]')});
table_is(
	'SELECT n, count(*) FROM fresh GROUP BY n',
	[ $connections * ($connections + 1) / 2 . '|50' ],
	'a missing row gets the exact sum');
table_is('SELECT count(*), count(DISTINCT title) FROM drafts', ['50|50'], 'each draft is created once');
table_is(
	'SELECT DISTINCT count(*), count(DISTINCT left(tag, 1)) FROM tags GROUP BY article',
	['2|1'], 'each article has the tags of one caller');

done_testing();
