# The reference has every public function, view, setting and SQLSTATE, as they really are.
use strict;
use warnings;

use Manual qw(pages code_blocks);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs qw(output_of);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('reference', preload => 1);
my @reference = grep { m{^docs/reference/} } pages();
my $text = join '', map { slurp_file($_) } @reference;
my $index = slurp_file('docs/reference/README.md');
my %sections = $text =~ /^## (\w+)\n(.*?)(?=^##? |\z)/msg;

sub rows
{
	my ($query) = @_;
	return split /\n/, $node->safe_psql('postgres', $query);
}

# Declaring the documented signatures lets the server spell them as it spells the real ones.
sub declare
{
	my ($signature) = @_;

	$signature =~ s/\)\s*RETURNS \((.*)\)/', OUT ' . ($1 =~ s{,}{, OUT}gr) . ')'/se;
	$signature = "FUNCTION $signature" unless $signature =~ /^PROCEDURE/;
	return "CREATE $signature LANGUAGE internal AS 'int4pl';";
}

sub signatures
{
	my ($schema) = @_;
	return rows(qq{
		SELECT format('%s(%s) %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
		FROM pg_proc WHERE pronamespace = '$schema'::regnamespace AND proname !~ '^_' ORDER BY 1});
}

my @documented = map { split /^(?=PROCEDURE|[a-z])/m } map { code_blocks($_, 'pgsql') } @reference;
$node->safe_psql('postgres', join "\n", map { declare($_) } @documented);
is_deeply([ signatures('public') ], [ signatures('idempotency') ], 'every signature is the real one');

for my $function (map { /^(\w+)/ } signatures('idempotency'))
{
	ok($sections{$function} && $index =~ /`$function`/, "function $function has a section, and is listed");
}

for (rows(q{
	SELECT relname, string_agg(attname, '|') FILTER (WHERE relkind = 'v')
	FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
	WHERE relnamespace = 'idempotency'::regnamespace AND relkind IN ('r', 'v') AND relname !~ '^_'
	GROUP BY 1 ORDER BY 1}))
{
	my ($relation, @columns) = split /\|/;
	my $section = $sections{$relation} // '';

	ok($section && $index =~ /`$relation`/, "relation $relation has a section, and is listed");
	is(join(' ', grep { $section !~ /`$_`/ } @columns), '', "no column of $relation is left out") if @columns;
}

is_deeply(
	{ $text =~ /^\| `(idempotency\.\w+)` \| `(.*?)` \|/mg },
	{
		map { split /\|/ }
		  rows(q{SELECT name, current_setting(name) FROM pg_settings WHERE name ~ '^idempotency\.'})
	},
	'every setting, with its default');

my $errcodes = output_of($ENV{PG_CONFIG}, '--includedir-server') . '/utils/errcodes.h';
my %sqlstates = (slurp_file($errcodes) . slurp_file('src/common/errors.h')) =~
  /^#define (ERRCODE_\w+) MAKE_SQLSTATE\((.*)\)/mg;
my $source = join '', map { slurp_file($_) } glob 'src/*.c src/*/*.c';
my %raised = map { $_ => 1 } map { /ERRCODE_\w+/g } $source =~ /\berrcode\(([^)]*)\)/g;
my $errors = slurp_file('docs/reference/errors.md');

for my $name (sort keys %raised)
{
	my $sqlstate = $sqlstates{$name} =~ s/\W//gr;
	ok($errors =~ /^\| [^|]*`$sqlstate`/m, "errors.md has $sqlstate, $name");
}

done_testing();
