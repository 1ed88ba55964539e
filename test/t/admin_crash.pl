# Retrying clients, while a backend or the whole server is killed, or a synchronous standby takes over.
# CRASH_ROUNDS sets how often. test/crash/workload.sql has what the clients call.
use strict;
use warnings;

use CrashPair;
use IPC::Run ();
use List::Util qw(max uniq);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Programs qw(wait_until);
use Test::More;
use TestNode qw(corruption);
use Time::HiRes qw(time);

my $ROUNDS = $ENV{CRASH_ROUNDS} // 4;
my $seed   = $ENV{SEED}         // 1;
srand $seed;
note "SEED=$seed";

my $pair = CrashPair->new(<<~'CONF');
	idempotency.purge_interval = '1s'
	search_path = 'public, idempotency'
	CONF
sub ask { my ($sql) = @_; return $pair->ask($sql) }
ask(slurp_file('test/crash/workload.sql'));

my $directory = PostgreSQL::Test::Utils::tempdir();
my $CLIENTS   = "FROM pg_stat_activity WHERE application_name LIKE 'client %'";
my %clients;

# A client calls the function for each number in turn, until its connection is lost.
sub start_client
{
	my ($name, $function, $from, %options) = @_;
	my $file = "$directory/$name";
	my $step = $options{step} // 1;

	local $ENV{PGOPTIONS} = '-c synchronous_commit=' . ($options{durable} // 'on');
	local $ENV{PGAPPNAME} = "client $name";
	append_to_file($file, '');
	append_to_file("$file.sql", <<~"SQL");
		SELECT format('SELECT %s, $function(%1\$s)', n) FROM generate_series($from, $from + 10000, $step) n \\gexec
		SELECT pg_sleep(600);
		SQL
	my @psql = ('psql', '-XAtq', '--set=ON_ERROR_STOP=1', "--file=$file.sql", $pair->primary->connstr('postgres'));
	$clients{$name} = IPC::Run::start(\@psql, '<', \undef, '>', $file, '2>', "$file.err");
	return;
}

# The numbers and answers that a client has been given, in turn.
sub answers { my ($name) = @_; return $clients{$name} ? slurp_file("$directory/$name") =~ /^(\d+)\|(.*)\n/mg : () }

sub last_answered { my ($name) = @_; return (answers($name))[-2] // 0 }

# What clients were told: each request's answer, and each payment's grants and result.
my (%acknowledged, %charges, %paid, %totals);

sub start_clients
{
	my $request = max(20, keys %acknowledged) - 20;
	my $payment = max(5, keys %charges, keys %paid) - 5;
	my $batch   = ask('SELECT greatest(div(min(position), 10) - 3, 0) FROM streams');

	# What an asynchronous client is told may be lost, unless another has replayed it.
	start_client('hasty', 'attempt', $request, durable => 'off', step => 2);
	start_client($_,           'attempt', $request)     for qw(first second);
	start_client("payer $_",   'pay',     2 * $payment) for 1, 2;
	start_client("feeder $_",  'feed',    $batch, durable => $_) for qw(off on);
	start_client('loader',  'load',   ask('SELECT max(load) + 1 FROM stock'));
	start_client('tenants', 'tenant', ask('SELECT n + 1 FROM newest_tenant'));
	ask('CHECKPOINT') if rand() < 0.3;

	my $goal = $request + 40 + int rand 100;
	wait_until("request $goal is answered", sub { last_answered('first') >= $goal });
	for my $name (keys %clients)
	{
		wait_until("$name is answered", sub { last_answered($name) });
	}
	return;
}

# With the standby down, this asks again for the newest request. An answer now would be lost with the primary.
sub ask_for_the_newest
{
	start_client('late', 'attempt', ask('SELECT max(n) FROM done'));
	wait_until('the late client waits',
		sub { last_answered('late') || ask("SELECT 1 $CLIENTS AND application_name = 'client late' AND wait_event_type IN ('IPC', 'Lock')") });
	return;
}

sub check_requests
{
	my ($round) = @_;
	my @contradicted;

	for my $client (qw(first second late))
	{
		my %answers = answers($client);

		$totals{requests} += grep { !$acknowledged{$_} } keys %answers;
		push @contradicted, grep { ($acknowledged{$_} //= $answers{$_}) ne $answers{$_} } keys %answers;
	}
	is("@contradicted", '', "$round: no request got two different answers");

	my %done = split /[|\n]/, ask('SELECT n, to_jsonb(id) FROM done');
	is(join(' ', grep { ($done{$_} // '') ne $acknowledged{$_} } keys %acknowledged),
		'', "$round: nothing acknowledged is lost");
	is(ask(<<~'SQL'), 0, "$round: each key has one effect, and each effect a key");
		SELECT count(*) FROM (SELECT md5(n::text) AS key, count(*) FROM done GROUP BY n) d
		FULL JOIN (SELECT key FROM keys WHERE scope = 'crash') k USING (key)
		WHERE d.count IS DISTINCT FROM 1 OR k.key IS NULL
		SQL
	return;
}

sub read_payments
{
	for my $client ('payer 1', 'payer 2')
	{
		my %answers = answers($client);

		for my $step (keys %answers)
		{
			my ($what, $fence, $run) = split ' ', $answers{$step};
			my $n = int($step / 2);

			$totals{ $what eq 'charged' ? 'leases' : 'stale fences' }++ if $what =~ /charged|ID003/;
			push @{ $charges{$n} }, { fence => $fence, run => $run } if $what eq 'charged';
			$paid{$n}{$fence} = 1 if $what eq 'paid';
		}
	}
	return;
}

sub check_payments
{
	my ($round) = @_;

	read_payments();
	my %runs     = split /[|\n]/, ask("SELECT key, l.run_id FROM keys, lookup(scope, key) l WHERE scope = 'pay'");
	my %credited = split /[|\n]/, ask('SELECT n, fence FROM credits');
	my @doubled  = grep {
		my @fences = map { $_->{fence} } @{ $charges{$_} };
		@fences != uniq(@fences) || ($_ % 2 && @fences > 1);
	} keys %charges;
	my @lost = grep {
		my $run = $runs{$_} // '';
		grep { $_->{run} ne $run } @{ $charges{$_} };
	} keys %charges;

	is("@doubled", '', "$round: no fence is granted twice, and no lease that stops is retried");
	is("@lost",    '', "$round: every grant's key is still there, under its run_id");
	is(join(' ', grep { join(' ', keys %{ $paid{$_} }) ne ($credited{$_} // '') } keys %paid),
		'', "$round: every acknowledged payment was credited under that fence");
	is(ask(<<~'SQL'), 0, "$round: each completed payment has one credit, and no other has any");
		SELECT count(*) FROM (SELECT n::text AS key, count(*), to_jsonb(max(fence)) AS fence FROM credits GROUP BY n) c
		FULL JOIN (SELECT key, result FROM keys WHERE scope = 'pay' AND state = 'c') k USING (key)
		WHERE c.count IS DISTINCT FROM 1 OR c.fence IS DISTINCT FROM k.result
		SQL
	return;
}

sub check_streams
{
	my ($round) = @_;
	my $fed = 10 * last_answered('feeder on') + 14;

	return is(ask(<<~"SQL"), 2, "$round: each stream has what was acknowledged, and each event once");
		SELECT count(*) FROM streams
		JOIN (SELECT stream, sum(events) AS events, sum(positions) AS positions FROM fed GROUP BY 1) f USING (stream)
		WHERE position >= $fed AND events = position + 1 AND positions = position * (position + 1) / 2
		SQL
}

# The load after the last that was answered may have committed too.
sub check_loads
{
	my ($round) = @_;
	my $load = last_answered('loader');

	is(ask(<<~"SQL"), '2000|1|t', "$round: the table holds one whole load, and none is lost");
		SELECT count(*), count(DISTINCT load), bool_and(load - $load IN (0, 1) AND (item + load) % 3 > 0) FROM stock
		SQL
	like(ask("SELECT load($load + 1); SELECT load($load + 1)"),
		qr/\n\Q(0,0,2000,0,0)\E\z/, "$round: the killed load can be repeated");
	return;
}

sub check_tenants
{
	my ($round) = @_;
	my $tenant = ask('SELECT n FROM newest_tenant');

	cmp_ok($tenant, '>=', last_answered('tenants'), "$round: no acknowledged policy is lost");
	return is(ask(<<~"SQL") . "\n", <<~'KEYS', "$round: policies, settlements and erasures are whole");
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
}

# Keeps the last 1,000 requests and payments, so each is checked again after several more failures.
sub end_round
{
	my $request = max(keys %acknowledged) - 1000;
	my $payment = max(0, keys %charges) - 1000;

	ask("SELECT retire($request, $payment); CALL purge(); VACUUM");
	delete @acknowledged{ grep { $_ < $request } keys %acknowledged };
	delete @$_{ grep { $_ < $payment } keys %$_ } for \%charges, \%paid;
	unlink map { "$directory/$_" } map { ($_, "$_.sql", "$_.err") } keys %clients;
	%clients = ();
	return;
}

my @failures = (
	[ 'a backend' => sub { $pair->kill_backend(ask("SELECT pid $CLIENTS ORDER BY random() LIMIT 1")) } ],
	[ 'an immediate shutdown' => sub { $pair->shut_down } ],
	[ 'the postmaster'        => sub { $pair->kill_postmaster } ],
	[ 'a promotion'           => sub { $pair->fail_over(\&ask_for_the_newest) } ]);
my $lap = time;

for my $number (1 .. $ROUNDS)
{
	my ($name, $fail) = @{ $failures[ $number % @failures ] };
	my $round = "round $number, $name";

	start_clients();
	$fail->();
	$_->finish for values %clients;

	is(join('', map { slurp_file("$directory/$_.err") =~ /^.*ERROR: .*\n/mg } keys %clients),
		'', "$round: no call raised an error");
	$_->($round) for \&check_requests, \&check_payments, \&check_streams, \&check_loads, \&check_tenants;
	is(corruption($pair->primary), '', "$round: amcheck is clean");
	end_round();

	next if $number % 100;
	diag sprintf 'round %d: %.2f s a round, %s; so far %s', $number, (time - $lap) / 100,
	  ask('SELECT pg_size_pretty(pg_database_size(current_database()))'),
	  join ', ', map { "$totals{$_} $_" } sort keys %totals;
	$lap = time;
}

done_testing();
