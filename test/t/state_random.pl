# Every writing function, on odd tables, amid errors, cancels, DDL and changed settings, does what
# plain SQL does to a twin table. TEST_SEED picks other tables. See docs/testing.md.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TestNode qw(start_node);
use Workers qw(test_seed);

use Random::Script;
use Random::Shapes qw(limit_shapes shape_names);
use Random::Trial;

my $steps = 110;
my $seed = test_seed();
my $node = start_node('random', conf => "restart_after_crash = on\nautovacuum = off\njit = off");
my %counts;

limit_shapes($node->safe_psql('postgres', 'SHOW server_version_num') / 10_000);
my @shapes = (shape_names()) x 2;

# A crash must fail its own table, and not end the test.
$SIG{PIPE} = 'IGNORE';

for my $number (1 .. @shapes)
{
	srand $seed * 1000 + $number;
	my $script = Random::Script->new($node);
	my $trial = Random::Trial->new(script => $script, shape => $shapes[ $number - 1 ], counts => \%counts);
	my $agrees = eval { $trial->run($steps); 1 };
	my $finding = $@;

	$script->quit;
	next if ok($agrees, "table $number agrees with its twin");

	my $file = "state_random_${seed}_$number.sql";
	append_to_file("$PostgreSQL::Test::Utils::log_path/$file", join q{}, map { "$_;\n" } $script->lines);
	diag "TEST_SEED=$seed, table $number: $finding", $trial->summary, "All of its SQL is in log/$file, for psql.";
	$counts{findings}++;
	$node->poll_query_until('postgres', 'SELECT true') or BAIL_OUT('the server did not come back');
}

note "count $_: $counts{$_}" for sort keys %counts;
diag join ', ', map { ($counts{$_} // 0) . " $_" } qw(tables calls errors cancels timeouts DDL);

# Far below the usual counts, so that any seed reaches them.
my @table_functions = qw(put converge sync get_or_create verify increment increment_batch add execute keyed rehearse
  increment_stream add_batch);
my @key_functions = qw(claim complete fail release once once_batch issue_token redeem lease renew checkpoint
  submit take report cancel retry forget purge advance);
push @key_functions, qw(take_key settle abandon configure grant_scope revoke_access inspect redact set_ttl forget_scope);

sub happened
{
	my ($what, $times) = @_;
	return cmp_ok($counts{$what} // 0, '>=', $times, "at least $times: $what");
}

for my $outcome (qw(succeeded failed))
{
	happened("$_ $outcome", 5) for @table_functions;
	happened("$_ $outcome", 1) for @key_functions;
}
happened('ERROR ID010', 1);
happened("shape $_", 2) for shape_names();
happened($_, 10) for qw(cancels timeouts rollbacks DDL settings), 'errors from inside', 'nested calls',
  'swapped schemas';

done_testing();
