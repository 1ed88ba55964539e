# On every kind of table, callers that race for the same rows create each one once, lose no write,
# and get neither a unique violation nor a deadlock. TEST_SEED picks other rows and orders.
use strict;
use warnings;

use JSON::PP;
use List::Util qw(pairs shuffle sum0 uniq);
use PostgreSQL::Test::Utils qw(append_to_file);
use Session;
use Test::More;
use TestNode qw(start_node);
use Workers qw(test_seed);

note 'TEST_SEED=', test_seed();
srand test_seed();

my $json = JSON::PP->new->canonical;
my $node = start_node('races', conf => <<~'CONF');
	work_mem = 64kB
	jit = off
	deadlock_timeout = 100ms
	CONF
my $directory = PostgreSQL::Test::Utils::tempdir();
my $admin = Session->new($node);
my @clients = map { Session->new($node) } 1 .. 4;

# A check that pauses some writes, so that calls overlap even on one processor.
$admin->query(<<~'SQL');
	CREATE FUNCTION dawdle(n integer) RETURNS boolean LANGUAGE plpgsql AS $$
	BEGIN
		IF n % current_setting('test.pause_every')::integer = 0 THEN
			PERFORM pg_sleep(0.001);
		END IF;
		RETURN true;
	END $$;
	SET test.pause_every = 1000000;
	SET client_min_messages = warning
	SQL

my $surrogate = 'ALTER TABLE t ADD id serial PRIMARY KEY';
my $live = "$surrogate; CREATE UNIQUE INDEX ON t (k) WHERE closed_at IS NULL";

# "key" gives the matching columns of row n. "outsiders" adds a closed row beside each open one.
# get_or_create matches by value, so with "draft" it names the null that tells the two apart.
my @shapes = (
	'second index' => { sql => "$surrogate, ADD UNIQUE (k)" },
	'partial index' => { sql => $live },
	'partial index with closed rows' => { sql => $live, outsiders => 1, draft => 1 },
	'index on lower()' => {
		sql => "$surrogate, ALTER k TYPE text; CREATE UNIQUE INDEX ON t (lower(k))",
		key => sub { (k => (qw(Ann ann ANN))[ rand 3 ] . shift) } },
	'deferrable unique' => { sql => "$surrogate, ADD UNIQUE (k) DEFERRABLE" },
	'deferred primary key' => { sql => 'ALTER TABLE t ADD PRIMARY KEY (k) DEFERRABLE INITIALLY DEFERRED' },
	'nulls not distinct' => {
		sql => "$surrogate, ADD region text, ADD UNIQUE NULLS NOT DISTINCT (k, region)",
		key => sub { my ($n) = @_; (k => $n, region => $n % 3 ? undef : 'north') },
		since => 15 },
	'view' => {
		sql => "$surrogate, ADD UNIQUE (k); CREATE VIEW v AS SELECT hits, ver, batch, k AS code FROM t",
		key => sub { (code => shift) },
		target => 'v' },
	'view that hides a partial index' => {
		sql => "$live; CREATE VIEW v AS SELECT k, batch, ver, hits FROM t WHERE closed_at IS NULL",
		outsiders => 1,
		target => 'v' },
	'identity key' => { sql => 'ALTER TABLE t ADD PRIMARY KEY (k), ALTER k ADD GENERATED ALWAYS AS IDENTITY' },
	'self-reference' => { sql => 'ALTER TABLE t ADD PRIMARY KEY (k), ADD parent integer REFERENCES t', parents => 1 },
	'partitions' => {
		options => 'PARTITION BY HASH (k)',
		sql => join '; ', 'ALTER TABLE t ADD PRIMARY KEY (k)',
		map { "CREATE TABLE t$_ PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER $_)" } 0 .. 2 },
);

my ($shape, $batch, $events, $isolation, $conflicts);

sub literal { return q{'} . $json->encode(shift) . q{'} }
sub key_of { my ($n) = @_; return $shape->{key} ? $shape->{key}->($n) : (k => $n) }
sub key_columns { my %key = key_of(0); return q['{] . join(q{,}, sort keys %key) . q[}'] }

# A row that has a parent refers to the one that follows it, so no order of inserts would do.
sub rows_of
{
	my ($version, @numbers) = @_;

	return map {
		+{ key_of($numbers[$_]), batch => $batch, ver => $version,
			$shape->{parents} ? (parent => $numbers[ ($_ + 1) % @numbers ]) : () }
	} 0 .. $#numbers;
}

sub event_of { return { key => 'e' . ++$events, match => { key_of(shift) }, deltas => { hits => 1 } } }

# Each takes a client's number and its rows, and returns statements that count the rows they create.
my %calls = (
	put => sub {
		sprintf q{SELECT inserted FROM put('%s', %s, %s, '{ver}', 'overwrite')}, $shape->{target},
		  literal([ rows_of(@_) ]), key_columns();
	},
	'put of one row' => sub {
		my ($client, @numbers) = @_;
		map {
			sprintf q{SELECT inserted FROM put('%s', %s, %s, '{ver}', 'overwrite')}, $shape->{target},
			  literal(rows_of($client, $_)), key_columns()
		} sort { $a <=> $b } @numbers;
	},
	sync => sub {
		my @rows = rows_of(@_);
		my $columns = join ', ', map { "$_ text" } sort keys %{ $rows[0] };

		sprintf q{SELECT inserted FROM sync('%s', 'SELECT * FROM jsonb_to_recordset($1) r (%s)', %s, %s, }
		  . q{'{ver}', 'overwrite')},
		  $shape->{target}, $columns, literal([ \@rows ]), key_columns();
	},
	converge => sub {
		my @rows = rows_of(@_);

		delete $_->{ver} for @rows;
		sprintf q{SELECT inserted FROM converge('%s', '{"batch": %d}', %s, %s)}, $shape->{target}, $batch,
		  literal(\@rows), key_columns();
	},
	get_or_create => sub {
		my (undef, @numbers) = @_;
		map {
			sprintf q{SELECT created::integer FROM get_or_create('%s', %s)}, $shape->{target},
			  literal({ key_of($_), $shape->{draft} ? (closed_at => undef) : () })
		} sort { $a <=> $b } @numbers;
	},
	increment => sub {
		my (undef, @numbers) = @_;
		map {
			sprintf q{SELECT 0 FROM increment('races', '%s', '%s', %s, '{"hits": 1}')}, $_->{key}, $shape->{target},
			  literal($_->{match})
		} map { event_of($_) } sort { $a <=> $b } @numbers;
	},
	increment_batch => sub {
		my (undef, @numbers) = @_;
		sprintf q{SELECT 0 FROM increment_batch('races', '%s', %s)}, $shape->{target},
		  literal([ map { event_of($_) } @numbers ]);
	},
);

# Column n is the row's number, whatever its key looks like.
sub create_table
{
	$admin->query(<<~"SQL");
		DROP TABLE IF EXISTS t CASCADE;
		CREATE TABLE t (k integer NOT NULL, batch integer, ver integer DEFAULT 0, hits integer DEFAULT 0,
		                closed_at date) @{[ $shape->{options} // q{} ]};
		$shape->{sql};
		ALTER TABLE t ADD n integer GENERATED ALWAYS AS (substring(k::text, '[0-9]+')::integer) STORED,
		              ADD CHECK (dawdle(n))
		SQL
	$shape->{target} //= 't';
	return;
}

# Starts one script in each client at the same moment, and returns the errors and the sum of the answers.
sub run_together
{
	my ($pause_every, @scripts) = @_;

	$admin->query('SELECT pg_advisory_lock(1)');
	for my $i (0 .. $#scripts)
	{
		# A pipe holds only so much, so psql reads the script from a file.
		my $file = "$directory/client-$i.sql";

		unlink $file;
		append_to_file($file,
			"RESET default_transaction_isolation; SET test.pause_every = $pause_every;\n"
			  . "SELECT 0 FROM pg_advisory_xact_lock_shared(1);\n$scripts[$i]");
		$clients[$i]->start("\\i '$file'\n");
	}
	1 while $admin->query('SELECT count(*) FROM pg_locks, pg_sleep(0.001) WHERE NOT granted') < @scripts;
	$admin->query('SELECT pg_advisory_unlock(1)');

	my @lines = map { split /\n/, $_->outcome } @clients;
	return (join("\n", uniq map { s/^psql:\S+ //r } grep { /ERROR|WARNING/ } @lines), sum0 grep { /^\d+$/ } @lines);
}

# Above READ COMMITTED a loser gets 40001, and then every call is sent again, as a client would.
sub run_with_retry
{
	my ($pause_every, @scripts) = @_;

	return run_together($pause_every, @scripts) unless $isolation;
	my ($errors, $created) =
	  run_together($pause_every, map { "SET default_transaction_isolation = '$isolation';\n$_" } @scripts);
	my ($more_errors, $more_created) = run_together(1_000_000, @scripts);

	$conflicts += $errors =~ s/^ERROR:  40001.*\n?//mg;
	return ($errors . $more_errors, $created + $more_created);
}

# Gives each client a function and most of the same rows, in an order of its own.
# "rows" has their "count", and the share of them that is "stored" already.
sub race
{
	my ($name, $rows, @functions) = @_;
	my $size = $rows->{count};
	my $first = ++$batch * 10_000;
	my @all = $first .. $first + $size - 1;
	my @stored = shuffle grep { rand() < $rows->{stored} } @all;
	my %expected = map { $_ => { ver => 0, hits => 0 } } @stored;
	my @scripts;

	# One at a time, so that the order of a serial primary key is not that of the matching columns.
	$admin->query(sprintf q{SELECT count(put('%s', key, %s)) FROM jsonb_array_elements(%s) key},
		$shape->{target}, key_columns(), literal([ map { +{ key_of($_) } } @stored ]));
	$admin->query("INSERT INTO t (k, batch, closed_at) SELECT n, $batch, '2020-01-01' "
		  . "FROM generate_series($all[0], $all[-1]) n") if $shape->{outsiders};

	for my $client (1 .. @functions)
	{
		my $function = $functions[ $client - 1 ];

		# A converge that left rows out would delete them, and deleting calls may deadlock.
		my @numbers = grep { $function eq 'converge' || $_ == $all[0] || rand() < 0.8 } @all;

		@numbers = $client == 1 ? @numbers : $client == 2 ? reverse @numbers : shuffle @numbers;
		push @scripts, join q{}, map { "$_;\n" } $calls{$function}->($client, @numbers);
		for my $row (map { $expected{$_} //= { ver => 0, hits => 0 } } @numbers)
		{
			$row->{hits}++ if $function =~ /^increment/;
			$row->{ver} = $client if $function =~ /^(put|sync)/;
		}
	}

	my ($errors, $created) = run_with_retry($size > 100 ? 97 : 2, @scripts);
	my $these = "FROM t WHERE n BETWEEN $all[0] AND $all[-1]";

	subtest $name => sub {
		is($errors, q{}, 'no call fails');
		is_deeply(
			[ split /\n/, $admin->query("SELECT n, ver, hits $these AND closed_at IS NULL ORDER BY n") ],
			[ map { "$_|$expected{$_}{ver}|$expected{$_}{hits}" } sort { $a <=> $b } keys %expected ],
			'each row is there once, with the newest version and every increment');

		# An increment doesn't say whether it created its row.
		is($created, keys(%expected) - @stored, 'one caller is told that it created each')
		  unless grep { /^increment/ } @functions;
		is($admin->query("SELECT count(*) $these AND closed_at IS NOT NULL AND ver = 0 AND hits = 0"),
			$size, 'rows outside the index are untouched') if $shape->{outsiders};
	};
	return;
}

# Each client wants a set of its own. Those that delete from one selection take turns.
sub race_to_replace
{
	my ($name, $function) = @_;
	my $first = ++$batch * 10_000;
	my @sets = map { [ $first + 100 + $_, grep { rand() < 0.6 } $first .. $first + 11 ] } 1 .. @clients;
	my @scripts = map { $calls{$function}->(0, shuffle @$_) } @sets;

	s/, '\{ver\}', 'overwrite'\)$/, delete_within => 'batch = $batch')/ for @scripts;
	my ($errors) = run_together(2, map { "$_;\n" x 2 } @scripts);
	my $left = $admin->query("SELECT string_agg(n::text, ' ' ORDER BY n) FROM t WHERE batch = $batch");

	is($errors, q{}, "$name: no call fails");
	is(scalar(grep { $left eq join q{ }, sort { $a <=> $b } @$_ } @sets), 1, "$name: one caller's set is left");
	return;
}

my $version = $admin->query('SHOW server_version_num') / 10_000;
my @names = sort keys %calls;
my $few = { count => 12, stored => 0.33 };

for my $pair (pairs @shapes)
{
	(my $name, $shape) = @$pair;
	next if $version < ($shape->{since} // 0);

	create_table();
	race("$name: $_", $few, ($_) x @clients) for @names;
	race("$name: " . join(', ', @$_), $few, @$_) for map { [ (shuffle @names)[ 0 .. $#clients ] ] } 1 .. 4;
	race_to_replace("$name: deleting $_", $_) for qw(sync converge);
	for my $level ('repeatable read', 'serializable')
	{
		$isolation = $level;
		race("$name: $level", $few, (shuffle @names)[ 0 .. $#clients ]);
	}
	undef $isolation;

	# With this work_mem, a chunk of sync is far fewer rows.
	race("$name: sync of many chunks", { count => 600, stored => 0.33 }, ('sync') x @clients);
	race("$name: large calls", { count => 600, stored => 0.33 }, shuffle qw(sync sync put increment_batch));

	# Calls that create a row wait for each other there, which would hide a wrong order of updates.
	race("$name: large updates", { count => 600, stored => 1 }, shuffle qw(sync sync put increment_batch));
	race("$name: updates", { count => 12, stored => 1 }, shuffle qw(sync converge put increment_batch));
}

cmp_ok($conflicts, '>', 0, 'calls did overlap, since some got 40001');

done_testing();
