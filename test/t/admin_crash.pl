# Retrying clients, while a backend or the whole server is killed. CRASH_ROUNDS sets how often.
use strict;
use warnings;

use IPC::Run ();
use List::Util qw(max);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Programs qw(wait_until);
use Test::More;
use TestNode qw(start_node crash_process corruption ask);

my $ROUNDS = $ENV{CRASH_ROUNDS} // 6;
my $seed   = $ENV{SEED}         // 1;
srand $seed;
note "SEED=$seed";

my $node = start_node('crash', preload => 1, conf => <<~'CONF');
	idempotency.purge_interval = '1s'
	restart_after_crash = on
	search_path = 'public, idempotency'
	CONF

# Each answer is different every time that its work is done.
ask(<<~'SQL');
	CREATE TABLE effects (n integer, id uuid DEFAULT gen_random_uuid());
	CREATE TABLE totals (n integer PRIMARY KEY, total integer, id uuid DEFAULT gen_random_uuid());
	CREATE FUNCTION attempt(n integer, OUT answer jsonb) LANGUAGE plpgsql AS $$
	DECLARE
		key text := md5(n::text);
		effect text := 'INSERT INTO effects VALUES ($1) RETURNING to_jsonb(id) AS id';
		claimed boolean;
	BEGIN
		CASE n % 5
		WHEN 0 THEN
			answer := (execute('crash', key, effect, jsonb_build_array(n))).result #> '{rows,0,id}';
		WHEN 1 THEN
			SELECT c.claimed, c.result INTO claimed, answer FROM claim('crash', key) c;
			IF claimed THEN
				EXECUTE effect INTO answer USING n;
				PERFORM complete('crash', key, answer), once('brief', key, ttl => '1ms');
			END IF;
		WHEN 2 THEN
			PERFORM increment('crash', key, 'totals', jsonb_build_object('n', n), '{"total": 1}');
			answer := (SELECT to_jsonb(id) FROM totals t WHERE t.n = attempt.n);
		WHEN 3 THEN
			INSERT INTO effects VALUES (attempt.n) RETURNING to_jsonb(id), keyed('crash', key) INTO answer, claimed;
		ELSE
			SELECT s.submitted, s.result INTO claimed, answer FROM submit('crash', key, queue => key, run_at => now() + '1 day') s;
			IF claimed THEN
				PERFORM reschedule('crash', key, run_at => now());
				EXECUTE effect INTO answer USING n;
				PERFORM complete('crash', t.key, answer, fence) FROM take(md5(n::text), '1 hour') t;
			END IF;
		END CASE;
	END $$;

	-- Each load replaces a third of the rows and updates the others, in many chunks.
	CREATE TABLE stock (item integer PRIMARY KEY, load integer);
	CREATE FUNCTION load(n integer) RETURNS text LANGUAGE sql SET work_mem = '64kB' AS $$
		SELECT sync('stock', 'SELECT i::text AS item, $1::text AS load FROM generate_series(1, 3000) i '
		                     'WHERE (i + $2) % 3 > 0', jsonb_build_array(n, n), delete_within => 'true')::text
	$$;
	SELECT load(0);

	-- Batch n has the positions from 10n to 10n + 14, so it overlaps the next. Two streams carry it.
	CREATE TABLE fed (stream text, shard integer, events bigint, positions bigint, PRIMARY KEY (stream, shard));
	CREATE FUNCTION events(stream text, first numeric, last numeric) RETURNS SETOF jsonb LANGUAGE sql AS $$
		SELECT jsonb_build_object('position', p, 'match', jsonb_build_object('stream', stream, 'shard', p % 3),
		                          'deltas', jsonb_build_object('events', 1, 'positions', p))
		FROM generate_series(first, last) AS p
	$$;
	CREATE FUNCTION feed(n integer, OUT upto integer) LANGUAGE plpgsql AS $$
	DECLARE
		before numeric := advance('feeds', 'by hand', 10 * n + 14, after => 10 * n - 1);
	BEGIN
		upto := 10 * n + 14;
		PERFORM add_batch('fed', coalesce(jsonb_agg(e - 'position'), '[]')) FROM events('by hand', before + 1, upto) e;
		PERFORM increment_stream('feeds', 'whole', 'fed', jsonb_agg(e), after => 10 * n - 1)
		FROM events('whole', 10 * n, upto) e;
	END $$;
	SELECT feed(0);
	CREATE VIEW done AS
		SELECT n, id FROM effects UNION ALL SELECT n, id FROM totals, generate_series(1, total);
	SQL

# Each call starts a tenant, ends the keys of the one before in every way, and erases an older one.
ask(<<~'SQL');
	CREATE FUNCTION tenant(n integer) RETURNS integer LANGUAGE plpgsql AS $$
	DECLARE
		new text := 'tenant/' || n;
		old text := 'tenant/' || n - 1;
	BEGIN
		PERFORM configure(new, spent_ttl => '1 day', retry_for => '1 microsecond', keep_request => true);
		PERFORM lease(new, key, '1 microsecond', to_jsonb(n)) FROM unnest('{abandoned,settled}'::text[]) key;
		PERFORM once(new, key, to_jsonb(n)) FROM unnest('{redacted,shortened}'::text[]) key;

		PERFORM abandon(old, key, fence) FROM take_key(old, 'abandoned', '1 hour', settle => true);
		PERFORM complete(old, key, request, fence) FROM take_key(old, 'settled', '1 hour', settle => true);
		PERFORM redact(old, 'redacted'), set_ttl(old, 'shortened', '1 microsecond');
		PERFORM forget_scope('tenant/' || n - 2), configure('tenant/' || n - 2);
		RETURN n;
	END $$;
	SELECT tenant(1);
	CREATE VIEW newest_tenant AS SELECT max(substr(scope, 8)::integer) AS n FROM policies;
	SQL

my $CLIENTS = "FROM pg_stat_activity WHERE application_name = 'client'";
my @kills = (
	[
		'a backend' => sub {
			crash_process($node, ask("SELECT pid $CLIENTS ORDER BY random() LIMIT 1"));
		}
	],
	[ 'an immediate shutdown' => sub { $node->stop('immediate'); $node->start } ],
	[
		'the postmaster' => sub {
			my $pids = ask('SELECT pid FROM pg_stat_activity');
			my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

			$node->kill9;
			wait_until('the server is gone', sub { !grep { running($_) } $postmaster, split ' ', $pids });

			# The postmaster may linger unreaped, and then its lock files would look live.
			unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
			wait_until('the server starts', sub { $node->start(fail_ok => 1) });
		}
	]);

sub running
{
	my ($pid) = @_;
	return (eval { slurp_file("/proc/$pid/stat") } // ') Z') !~ /\) Z/;
}

my $directory = PostgreSQL::Test::Utils::tempdir();
my %acknowledged;
my $contradictions = 0;

# Every client sends the same requests, and goes on until its connection is lost.
sub start_client
{
	my ($name, $function, $from, $durability) = @_;
	my $file = "$directory/$name";

	unlink $file, "$file.sql";
	append_to_file($file, '');
	local $ENV{PGOPTIONS} = "-c synchronous_commit=$durability";
	local $ENV{PGAPPNAME} = 'client';
	my $requests = "SELECT format('SELECT %s, $function(%1\$s)', n) "
	  . "FROM generate_series($from, $from + 20000) n \\gexec\nSELECT pg_sleep(600);\n";
	append_to_file("$file.sql", $requests);
	my @psql = ('psql', '-XAtq', '--set=ON_ERROR_STOP=1', "--file=$file.sql");
	return IPC::Run::start([ @psql, $node->connstr('postgres') ], '<', \undef, '>', $file);
}

sub answers { my ($name) = @_; return slurp_file("$directory/$name") =~ /^(\d+)\|"(.{36})"\n/mg }

sub last_answer { my ($name) = @_; return (slurp_file("$directory/$name") =~ /^(\d+)\|.*\n/mg)[-1] }

sub last_load { return last_answer('loader') }

for my $round (1 .. $ROUNDS)
{
	my ($victim, $kill) = @{ $kills[ $round % @kills ] };
	my $last = max(0, keys %acknowledged);
	my $goal = $last + 50 + int rand 200;

	# What an asynchronous client is told may be lost, unless another has replayed it.
	my %durability = (hasty => 'off', first => 'on', second => 'on');
	my @clients = map { start_client($_, 'attempt', max(1, $last - 20), $durability{$_}) } sort keys %durability;

	push @clients, start_client('loader', 'load', ask('SELECT max(load) + 1 FROM stock'), 'on');
	push @clients, start_client('tenants', 'tenant', ask('SELECT n + 1 FROM newest_tenant'), 'on');
	my $batch = ask('SELECT greatest(div(min(position), 10) - 3, 0) FROM streams');
	push @clients, map { start_client("feeder $_", 'feed', $batch, $_) } qw(off on);

	$node->poll_query_until('postgres', "SELECT count(*) $CLIENTS", scalar @clients) or die;
	ask('CHECKPOINT') if rand() < 0.3;
	wait_until("request $goal is answered", sub { my %so_far = answers('first'); $so_far{$goal} });
	wait_until('a load is answered', \&last_load);
	wait_until('a tenant is answered', sub { last_answer('tenants') });
	wait_until('a batch is answered', sub { last_answer('feeder on') });
	$kill->();
	$_->finish for @clients;

	for my $client (qw(first second))
	{
		my %answers = answers($client);
		$contradictions += grep { ($acknowledged{$_} //= $answers{$_}) ne $answers{$_} } keys %answers;
	}

	my %done = split /[|\n]/, ask('SELECT n, id FROM done');
	my @lost = grep { ($done{$_} // '') ne $acknowledged{$_} } keys %acknowledged;
	is("@lost", '', "round $round, $victim: nothing acknowledged is lost");
	is(ask(<<~'SQL'), 0, "round $round, $victim: each key has one effect, and each effect a key");
		SELECT count(*) FROM (SELECT md5(n::text) AS key, count(*) FROM done GROUP BY n) d
		FULL JOIN (SELECT key FROM keys WHERE scope = 'crash') k USING (key)
		WHERE d.count IS DISTINCT FROM 1 OR k.key IS NULL
		SQL

	my $fed = 10 * last_answer('feeder on') + 14;
	is(ask(<<~"SQL"), 2, "round $round, $victim: each stream has what was acknowledged, and each event once");
		SELECT count(*) FROM streams
		JOIN (SELECT stream, sum(events) AS events, sum(positions) AS positions FROM fed GROUP BY 1) f USING (stream)
		WHERE position >= $fed AND events = position + 1 AND positions = position * (position + 1) / 2
		SQL

	# The load after the last that was answered may have committed too.
	my $load = last_load();
	is(ask(<<~"SQL"), '2000|1|t', "round $round, $victim: the table holds one whole load, and none is lost");
		SELECT count(*), count(DISTINCT load), bool_and(load - $load IN (0, 1) AND (item + load) % 3 > 0) FROM stock
		SQL
	ask("SELECT load($load + 1)");
	is(ask("SELECT load($load + 1)"), '(0,0,2000,0,0)', "round $round, $victim: the killed load can be repeated");

	my $tenant = ask('SELECT n FROM newest_tenant');
	cmp_ok($tenant, '>=', last_answer('tenants'), "round $round, $victim: no acknowledged policy is lost");
	is(ask(<<~"SQL") . "\n", <<~'KEYS', "round $round, $victim: policies, settlements and erasures are whole");
		SELECT substr(scope, 8)::integer - $tenant, key, i->>'state', i ? 'request', p.scope IS NOT NULL
		FROM (SELECT * FROM keys WHERE scope LIKE 'tenant/%') k FULL JOIN policies p USING (scope), inspect(scope, key) i
		ORDER BY 1, 2
		SQL
		-1|redacted|spent|f|t
		-1|settled|completed|t|t
		-1|shortened|spent|f|t
		0|abandoned|unknown|t|t
		0|redacted|completed|t|t
		0|settled|unknown|t|t
		0|shortened|completed|t|t
		KEYS
	is(corruption($node), '', "round $round, $victim: amcheck is clean");
}

is($contradictions, 0, 'no request got two different answers');
note scalar(keys %acknowledged), ' requests were acknowledged';

done_testing();
