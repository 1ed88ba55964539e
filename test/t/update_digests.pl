# Digests and make_key's output are stored, so this library must compute what the last release's did.
use strict;
use warnings;

use Catalog qw(same_lines);
use Released qw(with_released_library install_new_library);
use Test::More;
use TestNode qw(start_node);

my $node = with_released_library(sub { start_node('node') });
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE "größe" ("clé" text PRIMARY KEY, n numeric, f float8);
	CREATE TYPE mood AS ENUM ('glad');
	CREATE TABLE requests (id serial, request jsonb);
	INSERT INTO requests (request) VALUES
	    ('null'), ('true'), ('0'), ('-12345.6780'), ('1e40'), ('9007199254740993'), ('""'), ('"é日本😀"'),
	    ('[]'), ('{}'), ('[1, "1", [null]]'), ('{"é": 1.0, "zz": {"b": [], "a": true}, "y": 2}'),
	    (to_jsonb(repeat('x', 5000))), ((SELECT jsonb_agg(i) FROM generate_series(1, 1000) AS i));
	SQL

# Each runs for every request.
my @CALLS = (
	q{once('once', id::text, request)},
	q{claim('claim', id::text, request), complete('claim', id::text, to_jsonb(claimed))},
	q{lease('lease', id::text, '1 hour', request)},
	q{submit('submit', id::text, request)},
	q{execute('params', id::text, 'SELECT $1::jsonb, ''é''', jsonb_build_array(request))},
	q{execute('request', id::text, 'SELECT 1', request => request)},
	q{increment('increment', id::text, '"größe"', jsonb_build_object('clé', 'ü' || id), '{"n": 1.50, "f": 0.1}')},
	q{increment_batch('batch', '"größe"', jsonb_build_array(jsonb_build_object(
	      'key', id::text, 'match', '{"clé": "ü"}'::jsonb, 'deltas', jsonb_build_object('n', id))))},
);

my @PARTS = (
	q{'a:b', 'c\', ''}, q{'é', '日本'}, q{VARIADIC ARRAY[7, 8]}, q{7, 1.50, true, 'a'::char(3)},
	q{0.1::float8 + 0.2, 1e30::real, 'NaN'::float8}, q{date '2026-07-01', time '09:14:02.5'},
	q{timestamptz '2026-07-01 09:14+02', timestamp 'infinity'}, q{interval '1 mon 2 days 3 s'},
	q{'\x00ff'::bytea, 12.5::money}, q{md5('')::uuid, '{"b": 1, "a": [2.0]}'::jsonb},
	q{'glad'::mood, 'requests'::regclass}, q{ARRAY['a b', NULL], ROW(1, 'x'), int4range(1, 5)},
);

sub digests
{
	my $calls = join q{}, map { "SELECT count(*) FROM requests, $_ \\gset\n" } @CALLS;
	return [ split /\n/, $node->safe_psql('postgres', <<~"SQL") ];
		BEGIN;
		SET search_path = public, idempotency;
		$calls
		SELECT scope, key, digest FROM keys WHERE digest IS NOT NULL;
		ROLLBACK;
		SQL
}

sub made_keys
{
	return [ split /\n/, $node->safe_psql('postgres', join q{}, map { "SELECT idempotency.make_key($_);" } @PARTS) ];
}

my ($digests, $made_keys) = (digests(), made_keys());
is(scalar @$digests, @CALLS * $node->safe_psql('postgres', 'SELECT count(*) FROM requests'),
	'every call stored a digest');

install_new_library($node);
same_lines(digests(),   $digests,   'digests are the same before the update');
same_lines(made_keys(), $made_keys, 'so are made keys');

$node->safe_psql('postgres', 'ALTER EXTENSION idempotency UPDATE');
same_lines(digests(),   $digests,   'digests are the same after the update');
same_lines(made_keys(), $made_keys, 'so are made keys');

done_testing();
