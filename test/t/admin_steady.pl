# Neither the tables nor a backend's memory grow without bound.
use strict;
use warnings;

use List::Util qw(max);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('steady', preload => 1, conf => <<~'CONF');
	autovacuum = off
	idempotency.purge_interval = '1s'
	search_path = 'public, idempotency'
	CONF

my %nth_key = (random => 'md5(n::text)', ascending => q{lpad(n::text, 32, '0')});
my %sizes;
for my $order (keys %nth_key)
{
	$node->safe_psql('postgres', "CREATE DATABASE $order");
	$node->safe_psql($order,     'CREATE EXTENSION idempotency');
}

# VACUUM stands in for autovacuum, whose timing would decide the sizes.
for my $turnover (1 .. 10)
{
	for my $order (keys %nth_key)
	{
		my ($table, $index) = split /\|/, $node->safe_psql($order, <<~"SQL");
			SELECT count(once('s', $nth_key{$order}, ttl => '100ms')) AS added
			FROM generate_series($turnover * 5000, $turnover * 5000 + 4999) n \\gset
			SELECT pg_relation_size('keys'), pg_indexes_size('keys')
			SQL
		push @{ $sizes{"$order keys: the table"} }, $table;
		push @{ $sizes{"$order keys: the index"} }, $index;
	}
	for my $order (keys %nth_key)
	{
		$node->poll_query_until($order, 'SELECT count(*) FROM keys', 0) or die;
		$node->safe_psql($order, 'VACUUM keys');
	}
}
for my $what (sort keys %sizes)
{
	my @sizes = @{ $sizes{$what} };
	cmp_ok(max(@sizes[ 5 .. 9 ]), '<=', 1.25 * max(@sizes[ 0 .. 4 ]), "$what levels off: @sizes");
}

# Runs the body for n = 1 to $rounds in one statement. Returns the growth after the first tenth.
sub memory_growth
{
	my ($rounds, $body) = @_;
	return $node->safe_psql('postgres', <<~"SQL");
		CREATE FUNCTION pg_temp.growth(OUT bytes bigint) LANGUAGE plpgsql AS \$\$
		DECLARE
			ignored text;
		BEGIN
			FOR n IN 1..$rounds LOOP
				$body
				IF n IN (1, $rounds / 10, $rounds) THEN
					SELECT sum(total_bytes) - CASE WHEN n = $rounds THEN bytes ELSE 0 END INTO bytes
					FROM pg_backend_memory_contexts;
				END IF;
			END LOOP;
		END \$\$;
		SELECT pg_temp.growth()
		SQL
}

my $growth = memory_growth(200_000, <<~'SQL');
	ignored := claim('memory', n::text, '{"order": 7}');
	ignored := complete('memory', n::text, '{"refund": 19}');
	ignored := claim('memory', n::text, '{"order": 7}');
	ignored := lookup('memory', n::text);
	ignored := once('memory', (-n)::text);
	SQL
cmp_ok($growth, '<', 512 * 1024, "1,000,000 calls in one transaction: $growth more bytes");

$growth = memory_growth(10_000,
	q{ignored := execute('statements', n::text, format('SELECT $1 + %s', n), '[1]');});
cmp_ok($growth, '<', 512 * 1024, "10,000 different statements: $growth more bytes");

done_testing();
