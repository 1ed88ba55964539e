# The library gets along with the servers that load it, and with the other libraries there.
use strict;
use warnings;

use Digest::SHA qw(sha256_hex);
use PostgreSQL::Test::Utils ();
use Programs qw(output_of);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('library', preload => 1, conf => "search_path = 'public, idempotency'");

# Whatever else it exported could be taken for another library's function of that name.
my @exported = map { /^\S+ [A-Z] (\S+)/ } split /\n/,
  output_of('nm', '--dynamic', '--defined-only', output_of('pg_config', '--pkglibdir') . '/idempotency.so');
my @declared = split /\n/, $node->safe_psql('postgres',
	"SELECT DISTINCT prosrc FROM pg_proc WHERE probin = '\$libdir/idempotency'");
is_deeply(
	[ sort grep { !/^__|^mangle_path$/ } @exported ],
	[ sort qw(_PG_init Pg_magic_func idempotency_launcher_main idempotency_worker_main),
	  map { ($_, "pg_finfo_$_") } @declared ],
	'only entry points are exported');

my $module = PostgreSQL::Test::Utils::tempdir_short() . '/unforked.so';
output_of(qw(gcc -shared -fPIC -isystem), output_of($ENV{PG_CONFIG}, '--includedir-server'),
	'-o', $module, 'test/modules/unforked.c');
is( $node->safe_psql('postgres',
		"LOAD '$module'; SELECT once('s', 'k'); SELECT claims FROM counters WHERE datname = 'postgres'"),
	"t\n1", 'a backend that was not forked finds the counters and their lock');

# Digests are of UTF-8, which some characters of other encodings do not have.
sub digest_in
{
	my ($encoding, $hex) = @_;
	return $node->safe_psql($encoding, <<~"SQL") =~ s/^t\n|-//gr;
		SELECT once('s', '$hex', to_jsonb(convert_from('\\x$hex', '$encoding')));
		SELECT digest FROM keys WHERE key = '$hex'
		SQL
}

sub digest_of { my ($bytes) = @_; return substr sha256_hex(pack 'a N/a*', 's', $bytes), 0, 32 }

for my $encoding (qw(WIN1252 EUC_JP))
{
	$node->safe_psql('postgres', qq{CREATE DATABASE "$encoding" TEMPLATE template0 ENCODING '$encoding'});
	$node->safe_psql($encoding, 'CREATE EXTENSION idempotency');
}
is(digest_in('WIN1252', '61e980'), digest_of("a\xc3\xa9\xe2\x82\xac"), 'characters are digested as UTF-8');
is(digest_in('WIN1252', 'e981e9'), digest_of("\xc3\xa9\xff\x81\xc3\xa9"), 'a byte with no UTF-8 form is marked');
is(digest_in('EUC_JP', 'a9a161'), digest_of("\xff\xa9\xa1a"), 'and so is a character of two bytes');
is( digest_in('EUC_JP', '61' . 'a4a2' x 200),
	digest_of('a' . "\xe3\x81\x82" x 200),
	'no character is cut where a long string is converted in pieces');
is( $node->safe_psql('WIN1252', <<~'SQL'), "t|f\nt", 'such a byte may be in a name or a statement');
	SELECT once('s', 'name', request), once('s', 'name', request) FROM jsonb_build_object(E'\x81', 1) AS request;
	SELECT executed FROM execute('s', 'statement', E'SELECT -- \x81')
	SQL

done_testing();
