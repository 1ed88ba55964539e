# The same random calls get the same answers, errors and stored digests from the extension and from the
# plain-SQL edition. Near the end the second database is moved to the extension, and the calls go on.
use strict;
use warnings;

use List::Util qw(first);
use Plain      qw(install_plain move_to_extension plain_script);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use TestNode qw(start_node);

my $seed   = $ENV{TEST_SEED}          // 1;
my $rounds = $ENV{PLAIN_TRANSACTIONS} // 400;
srand $seed;
note "seed $seed";

my $node = start_node('editions', conf => 'fsync = off');
install_plain($node, 'plain');

# Times become whole hours from now, and every duration below is a whole number of hours.
$node->safe_psql($_, <<~'SQL') for qw(postgres plain);
	CREATE TABLE totals (id integer PRIMARY KEY, n integer CHECK (n < 60), cents numeric(6, 2) DEFAULT 1, peak text, v integer);
	CREATE FUNCTION ask(call text, OUT answer text) LANGUAGE plpgsql SET search_path = public, idempotency AS $$
	DECLARE
	    detail text;
	    moment text;
	BEGIN
	    BEGIN
	        EXECUTE format('SELECT jsonb_agg(r) FROM (SELECT * FROM %s) AS r', call) INTO answer;
	    EXCEPTION WHEN OTHERS THEN
	        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
	        answer := concat_ws(' ', SQLSTATE, SQLERRM, detail);
	    END;
	    FOR moment IN SELECT m[1] FROM regexp_matches(answer, '(\d{4}-\d\d-\d\d[ T][\d:.]+[-+][\d:]*\d)', 'g') AS m LOOP
	        answer := replace(answer, moment, round(extract(epoch FROM moment::timestamptz - clock_timestamp()) / 3600) || 'h');
	    END LOOP;
	    answer := regexp_replace(answer, '"(run_id|fence|held_by)": (?!null)[^,}]+', '\1', 'g');
	END $$;
	CREATE FUNCTION fence(scope text, key text) RETURNS bigint LANGUAGE sql AS $$
	    SELECT coalesce((SELECT fence FROM idempotency._work WHERE (scope, key) = ($1, $2)),
	                    (SELECT fence FROM idempotency.keys WHERE (scope, key) = ($1, $2) AND state <> 'p'), 1) $$;
	CREATE PROCEDURE pass(span interval) LANGUAGE sql AS $$
	    UPDATE idempotency.keys SET expires_at = expires_at - span, written_at = written_at - span,
	        spent_at = spent_at - span, work_started_at = work_started_at - span;
	    UPDATE idempotency._work SET lease_until = lease_until - span, run_at = run_at - span,
	        expires_at = expires_at - span, spent_at = spent_at - span, unknown_at = unknown_at - span $$;
	SQL

sub pick { my (@choices) = @_; return $choices[ rand @choices ] }
sub hours  { return pick(qw(NULL NULL '1h' '3h' '8h' '30h')) }
sub maybe  { return pick(qw(NULL true false)) }
sub request { return pick(qw(NULL '1' '1' '1.0'), q('{"a": [1, 2], "b": 1}'), q('{"a": [1, 3], "c": 1}')) }
sub list   { my ($make) = @_; return join q{,}, map { $make->() } 0 .. rand 4 }
sub deltas { return pick('{"n": 7}', '{"n": -2, "cents": "0.25"}', '{"cents": 1.5}', '{"n": 7}', '{"cents": 0.001}') }
sub match  { return sprintf '{"id": %s}', pick(1, 2, '"2"', 3) }

sub json
{
	my ($depth) = @_;
	my $inner = sub { json($depth - 1) };
	my $kind  = rand($depth ? 5 : 3);

	return pick(qw(null true false "" "é日本" "a\\\\b" 0 -0.0 1e-9 1.10)) if $kind < 2;
	return sprintf '%.*f', rand 12, (rand() - 0.5) * 10**rand 20 if $kind < 3;
	return '[' . list($inner) . ']' if $kind < 4;
	return '{' . join(q{,}, map { sprintf '"%s%d": %s', pick(qw(a zz é)), rand 30, $inner->() } 0 .. pick(0, 2, 25)) . '}';
}

sub event
{
	my ($label) = @_;
	my $operation = rand() < 0.7 ? '"deltas": ' . deltas() : sprintf '"max": {"peak": "%s"}', pick(qw(a m z));
	return sprintf '{%s"match": %s, %s}', $label, match(), $operation;
}

sub row { return sprintf '{"id": %d, "v": %d%s}', 1 + rand 4, rand 3, pick(q{}, ', "n": 1', ', "n": 2', ', "peak": null') }

# Each takes a scope, and the scope with a key.
my @calls = (
	(sub { "claim($_[1], @{[ request ]}, @{[ pick(qw(NULL '0')) ]}, @{[ hours ]})" }) x 3,
	sub { "@{[ pick(qw(complete fail)) ]}($_[1], @{[ request ]}, body => @{[ pick(qw(NULL 'b')) ]})" },
	sub { "release($_[1], outcome_unknown => @{[ maybe ]})" },
	sub { "once($_[1], @{[ request ]}, ttl => @{[ hours ]})" },
	sub { "once('digests', '@{[ int rand 1e9 ]}', '@{[ json(2) ]}', ttl => '1h')" },
	sub { "once_batch($_[0], '{@{[ list(sub { pick(qw(a b c d)) }) ]}}')" },
	sub { "execute($_[1], 'UPDATE totals SET n = n + \$1 WHERE id = 1 @{[ pick(q{}, 'RETURNING *') ]}', '[@{[ pick(1, 1.5, '\"2\"') ]}]', expect_rows => @{[ pick(qw(NULL 1 1 2)) ]})" },
	sub { "lookup($_[1], @{[ request ]})" },
	sub { "lookup_batch($_[0], '{a,b,c}')" },
	sub { "inspect($_[1])" },
	sub { "make_key(@{[ list(sub { pick(qw('a' ':' '\\' '' 'é' NULL)) . '::text' }) ]})" },
	(sub { "lease($_[1], '2h', @{[ request ]}, NULL, @{[ hours ]}, @{[ pick(qw(NULL 'stop')) ]}, @{[ pick(qw(NULL 'me')) ]}, @{[ pick(qw(NULL NULL '{a}')) ]})" }) x 4,
	(sub { "@{[ pick(qw(complete fail)) ]}($_[1], @{[ request ]}, fence($_[1]) - @{[ pick(0, 0, 0, 1) ]})" }) x 2,
	(sub { "release($_[1], fence($_[1]), @{[ hours ]}, @{[ request ]}, @{[ maybe ]})" }) x 2,
	sub { "renew($_[1], fence($_[1]), '3h')" },
	sub { "checkpoint($_[1], fence($_[1]), '@{[ pick(qw(x y)) ]}', @{[ request ]})" },
	(sub { "take_key($_[1], '1h', @{[ maybe ]})" }) x 2,
	sub { pick("abandon($_[1], fence($_[1]))", "forget($_[1])", "forget($_[1])", "redact($_[1])", "set_ttl($_[1], '5h')") },
	sub { rand() < 0.2 ? "forget_scope($_[0])" : "advance($_[0], '@{[ pick(qw(feed feed feed d)) ]}', @{[ int rand 9 ]}, @{[ pick('NULL', int rand 9) ]})" },
	sub { "configure(@{[ pick($_[0], q{''}) ]}, @{[ hours ]}, @{[ hours ]}, @{[ hours ]}, @{[ hours ]}, @{[ maybe ]})" },
	sub { "increment($_[1], 'totals', '@{[ match ]}', '@{[ deltas ]}', create_missing => @{[ maybe ]})" },
	sub { "increment_batch($_[0], 'totals', '[@{[ list(sub { event(sprintf '\"key\": \"e%d\", ', rand 30) }) ]}]', on_mismatch => 'skip')" },
	sub { pick("add('totals', '@{[ match ]}', '@{[ deltas ]}')", "add_batch('totals', '[@{[ list(sub { event(q{}) }) ]}]')") },
	(sub { "put('totals', '[@{[ list(\&row) ]}]', NULL, @{[ pick(qw(NULL '{v}' '{v}')) ]}, @{[ pick(qw(NULL NULL 'keep' 'overwrite')) ]})" }) x 2,
	sub { "@{[ pick(qw(pending failures increments)) ]} ORDER BY scope, key" },
	sub { pick('streams ORDER BY 1, 2', 'policies ORDER BY 1', 'totals ORDER BY 1', q{stats WHERE state <> 'expired' ORDER BY 1, 2}) },
	sub { '(SELECT scope, key, inspect(scope, key) FROM keys WHERE state <> \'p\') AS k WHERE inspect ? \'digest\' ORDER BY 1, 2' });

sub asked { my ($call) = @_; return "SELECT \$c\$$call\$c\$, ask(\$c\$$call\$c\$);" }

# Most transactions finish what they claimed. The others must fail to commit in both editions.
sub transaction
{
	my @script = ('BEGIN; SAVEPOINT s;');
	my $scope  = pick(qw('s' 's/t' 'u'));
	my @ids    = map { "$scope, '@{[ pick(qw(a b c d)) ]}'" } 1 .. 2;

	push @script, pick(('') x 12, 'SAVEPOINT s;', 'ROLLBACK TO s;', 'SET CONSTRAINTS ALL IMMEDIATE;'),
	  asked(pick(@calls)->($scope, pick(@ids)))
	  for 0 .. rand 4;
	push @script, map { asked(pick(qw(complete complete fail release)) . "($_)") } @ids if rand() < 0.95;
	push @script, rand() < 0.9 ? 'COMMIT;' : 'ROLLBACK;', '\echo commit :SQLSTATE';
	push @script, "CALL pass('@{[ pick(1, 1, 2, 5, 20) ]}h');" if rand() < 0.2;
	push @script, 'CALL idempotency.purge(3) \gset'            if rand() < 0.03;
	return join "\n", @script, q{};
}

my %seen;

sub same_in_both
{
	my ($count, $name) = @_;
	my $script = join q{}, map { transaction() } 1 .. $count;
	my ($expected, $got) = map { [ split /\n/, ($node->psql($_, $script, on_error_stop => 0))[1] ] } qw(postgres plain);
	my $line = first { $expected->[$_] ne ($got->[$_] // q{}) } 0 .. $#$expected;

	$seen{$_}++ for map { /\|(ID\d+|\[)|^commit (\w+)/ ? $1 // "commit $2" : () } @$expected;
	return pass($name) if !defined $line;
	fail($name);
	return diag join "\n", "seed $seed, after:", @$expected[ grep { $_ >= 0 } $line - 8 .. $line - 1 ],
	  "extension: $expected->[$line]", "plain SQL: $got->[$line]";
}

# The manual names each function and view on the side where the catalogs have it.
my ($offered, $lacking) = slurp_file('docs/plain-sql.md') =~ /^## What it has\n(.*)^## What differs\n(.*)/ms;
my ($all, $own) = map { [ split /\n/, $node->safe_psql($_, <<~'SQL') ] } qw(postgres plain);
	SELECT proname FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND proname !~ '^_'
	UNION SELECT viewname FROM pg_views WHERE schemaname = 'idempotency' AND viewname !~ '^_'
	SQL
my %has = map { $_ => 1 } @$own;
is(join(q{ }, grep { ($has{$_} ? $offered : $lacking) !~ /`$_`/ } @$all), q{}, 'the manual says what the edition has');

# In this encoding, jsonb orders the members differently from the digest.
$node->safe_psql('postgres', "CREATE DATABASE $_ ENCODING 'LATIN1' TEMPLATE template0") for qw(latin_c latin_sql);
$node->safe_psql('latin_c',   'CREATE EXTENSION idempotency');
$node->safe_psql('latin_sql', slurp_file(plain_script()));
my @digests = map { $node->safe_psql($_, <<~'SQL') } qw(latin_c latin_sql);
	SELECT idempotency.once('s', 'k', '{"\u00e9": "\u00fc", "zz": 1}'), idempotency.inspect('s', 'k') ->> 'digest'
	SQL
is($digests[1], $digests[0], 'digests agree outside UTF-8');

same_in_both($rounds, 'both editions give the same answers');
move_to_extension($node, 'plain');
same_in_both($rounds / 5, 'and the moved database goes on as the other does');
ok($seen{$_}, "the calls met $_") for qw([ ID001 ID002 ID003 ID004 ID006 ID008 ID009 ID010 ID011), 'commit ID009';

done_testing();
