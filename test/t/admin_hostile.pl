# Every function in the catalog, with hostile arguments: an answer or a clean error, never a crash.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(system_or_bail);
use Session;
use Test::More;
use TestNode qw(start_node);

my $MIXTURES = $ENV{HOSTILE_ROUNDS} // 40;
my $seed     = $ENV{SEED}           // 1;
srand $seed;
note "SEED=$seed";

my $node = start_node('hostile',
	conf => "search_path = 'public, idempotency'\nshared_buffers = 64MB\nlog_min_messages = log");

# Each call runs in a transaction that holds a claim, and is then rolled back.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE target (id integer PRIMARY KEY, total numeric, note text, data jsonb);
	INSERT INTO target VALUES (1, 0);
	SELECT configure('s', keep_request => true, spent_ttl => '1 day', retry_for => '1 day');
	SELECT submit('s', 'taken'), submit('s', 'waiting', priority => 1), once('s', 'done', '1');
	CREATE TABLE held AS SELECT fence FROM take('s', '1 hour');
	CREATE TABLE large AS SELECT t, to_jsonb(t) AS j FROM repeat('x', 100 * 1024 * 1024) t;

	CREATE FUNCTION deepest(opener text, closer text, OUT value jsonb) LANGUAGE plpgsql AS $$
	DECLARE
		depth integer := 100000;
	BEGIN
		WHILE value IS NULL LOOP
			BEGIN
				value := repeat(opener, depth) || '1' || repeat(closer, depth);
			EXCEPTION WHEN statement_too_complex THEN
				depth := depth * 0.97;
			END;
		END LOOP;
	END $$;
	CREATE TABLE deep AS SELECT deepest('[', ']') AS a, deepest('{"data":', '}') AS o;
	CREATE FUNCTION big_text() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT t FROM large); END';
	CREATE FUNCTION big_json() RETURNS jsonb LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT j FROM large); END';
	CREATE FUNCTION deep_array() RETURNS jsonb LANGUAGE sql AS 'SELECT a FROM deep';
	CREATE FUNCTION deep_object() RETURNS jsonb LANGUAGE sql AS 'SELECT o FROM deep';
	CREATE FUNCTION endless() RETURNS bigint LANGUAGE plpgsql AS $$
	BEGIN
		RETURN (sync('target', 'SELECT endless() AS id')).inserted;
	END $$;
	CREATE FUNCTION held_fence() RETURNS bigint LANGUAGE sql AS 'SELECT fence FROM held';

	CREATE FUNCTION try(call text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM claim('s', 'claimed');
		EXECUTE call;
		RAISE SQLSTATE 'ANSWR';
	EXCEPTION WHEN OTHERS OR query_canceled THEN
		RETURN SQLSTATE || ' ' || translate(left(SQLERRM, 80), E'\n', ' ');
	END $$;
	SQL

sub quoted { my @values = @_; return map { "'" . s/'/''/gr . "'" } @values }

my @numbers = qw(0 -1 1e-16383 1e131071 -1e131071 9223372036854775808 0.5);
my %hostile = (
	text => [
		quoted('', ' ', q{'";--%s%n\\}, 'é', qw(claimed done taken), 'COMMIT', 'SELECT $2147483647'),
		"repeat('é', 512)", "repeat('(', 100000)", 'big_text()'
	],
	jsonb => [
		quoted(
			qw(null true "" [] {} [null] [[]] [{}] {"":null} {"id":null} {"id":[1]} {"ctid":1}),
			'[{"key": 1, "match": 1, "deltas": 1}]', '"$.a < 1e131072"', '"$ like_regex \"(\""', '"$.a < $b"',
			map {
				(qq({"id": 1, "total": $_}), qq({"max_attempts": $_}), qq({"deadline_seconds": $_}), "[$_]")
			} @numbers),
		'deep_array()', 'deep_object()', q{deep_object() || '{"id": 1}'}, 'big_json()',
		q{to_jsonb(repeat('!(', 3000) || '$ > 1' || repeat(')', 3000))}, q{to_jsonb('$' || repeat(' + 1', 100000) || ' > 1')}
	],
	bytea    => [ quoted('', '\x00'), 'textsend(big_text())' ],
	'text[]' => [
		quoted('{}', '{NULL}', '{""}', '{id,id}', '{{id},{total}}', '[-5:-5]={id}'),
		'ARRAY[big_text()]', "array_fill('id'::text, '{20000}')"
	],
	interval => [
		quoted(
			'0', '1us', '-1us', '178000000 years', '-178000000 years', '2147483647 days',
			'-2147483648 days', '2562047788 hours', '-2562047788 hours', '999 years',
			'178000000 years -2147483648 days', '71582788 months -2147483639 days')
	],
	'timestamp with time zone' => [ quoted('infinity', '-infinity', '4713-01-01 BC', '294276-12-31') ],
	integer  => [ quoted(qw(0 -1 1 101 2147483647 -2147483648)) ],
	bigint   => [ quoted(qw(0 -1 9223372036854775807 -9223372036854775808)) ],
	numeric  => [ quoted(@numbers, qw(NaN Infinity)) ],
	real     => [ quoted(qw(3.4e38 1e-45 NaN -Infinity)) ],
	boolean  => [qw(true false)],
	'"char"' => [ quoted('', 'f', '\\377') ],
	uuid     => ['gen_random_uuid()'],
	tid      => [ quoted('(0,0)', '(0,65535)', '(4294967295,1)') ],
	regrole  => [ 0, 1, quoted('pg_monitor') ],
	regclass => [ 0, 1, quoted(qw(target_pkey pg_stat_activity large keys)) ],
	'"any"'  => [
		'1e131071', "'NaN'::float8", 'ROW()', 'deep_array()', 'big_text()', "'{{1},{NULL}}'::int[]"
	],
);
$hostile{'double precision'} = [ quoted(qw(1.7e308 5e-324 NaN -Infinity)) ];
$hostile{oid} = $hostile{regclass} = [ map { "${_}::regclass" } @{ $hostile{regclass} } ];

sub hostile_events
{
	my ($label) = @_;
	my $event = qq{$label "match": {"id": 1}};

	return (
		quoted(
			map {
				(qq([{$event, "deltas": {"total": $_}}, {$event, "deltas": {"total": $_}}]),
					qq([{$event, "min": {"total": $_, "note": $_}, "max": {"data": $_}}]),
					qq([{"position": $_, "match": {"id": $_}, "max": {"total": 1}}]))
			} @numbers, qw("NaN" "" null [] {})),
		(map { qq(jsonb_build_array('{$event}'::jsonb || jsonb_build_object($_))) }
			q{'position', big_json()}, q{'max', deep_object() -> 'data' -> 'data' -> 'data'}));
}

# More for the arguments that are SQL or events, which most text and JSON is not.
my %hostile_named = (
	source => [
		quoted(
			'SELECT', 'TABLE target', 'TABLE pg_class', 'SELECT 1 AS id; SELECT 2 AS id', 'SELECT 1 AS id INTO copy',
			'SELECT 1 AS id, 2 AS id', 'SELECT NULL AS id', 'SELECT ROW() AS id', 'SELECT ctid, * FROM target',
			'SELECT * FROM target FOR UPDATE', 'DELETE FROM target RETURNING *', 'EXPLAIN SELECT 1', 'SELECT $0 AS id',
			'WITH gone AS (DELETE FROM target RETURNING *) TABLE gone', q{SELECT '' AS id}, 'SELECT 1e131071 AS id',
			'SELECT 1 AS id, pg_sleep(0) AS note', 'SELECT 1 AS id, t AS data FROM target t',
			'SELECT 1 AS id, deep_object() AS data', 'SELECT 1 AS id, big_text() AS note',
			'SELECT big_text() AS id', q{SELECT 1 AS id, repeat('[', 100000) AS data},
			'SELECT 1 AS id, n AS total FROM generate_series(1, 20000) n',
			q{SELECT 1 AS id, inserted AS total FROM sync('target', 'SELECT 2 AS id', delete_within => 'true')},
			'SELECT endless() AS id')
	],
	(map { $_ => [ hostile_events($_ eq 'events' ? '"position": 1,' : q{}) ] } qw(events changes)),
	delete_within => [
		quoted(
			'true', 'NULL', '1', 'true) OR (true', 'true; COMMIT', 'true -- comment', 'true /*', 'true ORDER BY 1',
			'true UNION SELECT', 'true RETURNING *', 'CURRENT OF c', 'count(*) > 0', 'generate_series(1, 2) = 1',
			'1 / total = 1', '$2 IS NULL', 'target IS NOT NULL', q{ctid = '(0,1)'}, 'endless() = 1',
			q{(sync('target', 'SELECT 3 AS id', delete_within => 'true')).deleted >= 0})
	]);

# Good values, by name or else by type, so that one bad argument is reached on its own.
# Both of sync's pieces of SQL use its parameter, so that either can be replaced.
my %good = (
	scope => "'s'", queue => "'s'", key => "'new'", column_name => "'total'",
	source => q{'SELECT 2 AS id, $1::jsonb AS data'}, delete_within => q{'$1::jsonb IS NOT NULL'},
	statement => q{'SELECT $1::jsonb'}, params => "'[1]'", fence => 'held_fence()',
	match => q{'{"id": 1}'}, within => q{'{"id": 1}'}, deltas => q{'{"total": 1}'},
	rows => q{'[{"id": 1, "total": 0}]'}, timeout => "'1ms'",
	events => q{'[{"key": "e", "match": {"id": 1}, "deltas": {"total": 1}}]'},
	changes => q{'[{"match": {"id": 1}, "deltas": {"total": 1}}]'},
	text => "'x'", 'text[]' => "'{x}'", jsonb => "'1'", interval => "'1 hour'", tid => "'(0,1)'",
	regclass => "'target'", oid => "'keys'::regclass", regrole => "'postgres'",
	'"char"' => "'r'", boolean => 'false', 'timestamp with time zone' => 'now()',
	map { $_ => 1 } 'integer', 'numeric', 'real', 'double precision', '"any"');

my @functions = map { [ split /\|/, $_, -1 ] } split /\n/, $node->safe_psql('postgres', <<~'SQL');
	SELECT proname, prokind = 'p', provariadic <> 0, pronargs - pronargdefaults,
	       array_to_string(proargnames[:pronargs], ','), oidvectortypes(proargtypes)
	FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND prorettype <> 'internal'::regtype
	ORDER BY 1, 6
	SQL
cmp_ok(scalar @functions, '>', 30, 'the catalog lists the functions');

sub argument_lists
{
	my ($name, $required, $names, $types) = @_;
	my $fenced = grep { $_ eq 'fence' } @$names;
	my @good   = map {
		    $names->[$_] eq 'key' && $fenced                        ? "'taken'"
		  : $names->[$_] eq 'key' && $name eq 'reschedule'          ? "'waiting'"
		  : $_ >= $required && $names->[$_] !~ /^(fence|params|delete_within)$/ ? 'NULL'
		  : $good{ $names->[$_] } // $good{ $types->[$_] }
	} 0 .. $#$types;
	my @bad = map { [ 'NULL', @{ $hostile{$_} // die "no hostile values of type $_" } ] } @$types;
	my @lists = ([@good]);

	push @{ $bad[$_] }, @{ $hostile_named{ $names->[$_] } // [] } for 0 .. $#$names;

	for my $n (0 .. $#good)
	{
		push @lists, map { [ @good[ 0 .. $n - 1 ], $_, @good[ $n + 1 .. $#good ] ] } @{ $bad[$n] };
	}

	# The large values are slow, and have each had their turn.
	@bad = map { [ grep { !/big_/ } @$_ ] } @bad;
	push @lists, [ map { rand() < 0.4 ? $bad[$_][ rand @{ $bad[$_] } ] : $good[$_] } 0 .. $#good ]
	  for 1 .. (@good ? $MIXTURES : 0);
	return @lists;
}

sub capped_session
{
	my ($time_limit) = @_;
	my $session = Session->new($node, timeout => 600);
	my $pid     = $session->backend;

	system_or_bail('prlimit', '--as=' . 2 * 1024**3, "--pid=$pid");
	$session->query("SET client_min_messages = error; SET statement_timeout = '$time_limit'");
	return $session;
}

my ($patient, $impatient) = map { capped_session($_) } '3min', '50ms';

for my $function (@functions)
{
	my ($name, $is_procedure, $variadic, $required, $names, $types) = @$function;
	my @types = split /, /, $types;
	my @names = split /,/,  $names;
	my (@faults, %outcomes);

	local $good{events} = $name eq 'increment_stream' ? $good{events} =~ s/"key": "e"/"position": 1/r : $good{events};
	for my $values (argument_lists($name, $required, \@names, \@types))
	{
		my $arguments = join ', ',
		  map { $types[$_] eq '"any"' ? $values->[$_] : "($values->[$_])::$types[$_]" } 0 .. $#types;
		$arguments = "VARIADIC $arguments" if $variadic eq 't' && $types ne '"any"';
		my $call = ($is_procedure eq 't' ? 'CALL' : 'SELECT FROM') . " idempotency.$name($arguments)";
		$call = "UPDATE target SET total = 1 WHERE keyed($arguments) RETURNING *" if $name eq 'keyed';

		# A call that was asked to wait for ages must at least answer a cancel.
		my $sleeps = grep { $names[$_] eq 'timeout' && $values->[$_] =~ /^'\d{3}/ } 0 .. $#types;
		my $session = $sleeps ? $impatient : $patient;
		my $outcome = $session->attempt("SELECT try(\$q\$$call\$q\$)");

		$outcomes{ substr $outcome, 0, 5 }++;
		push @faults, "$call: $outcome"
		  if $outcome =~ /^(XX|53|42883)/ || (($session->sqlstate || $outcome =~ /^(57|\z)/) && !$sleeps);
	}
	is(join("\n", @faults), '', "$name($types)");
	ok($outcomes{ANSWR}, "$name gets past its arguments") if $name =~ /^(sync|advance|increment_stream|add_batch)$/;
	note join ' ', map { "$_=$outcomes{$_}" } sort keys %outcomes;
}
$_->quit for $patient, $impatient;

is($node->safe_psql('postgres', q{SELECT once('s', 'done', '1'), once('s', 'new')}),
	'f|t', 'keys work as before');

done_testing();
