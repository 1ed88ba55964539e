# One ALTER EXTENSION on the coordinator updates a cluster that the last release distributed.
use strict;
use warnings;

use Catalog qw($RELEASED $NEWEST version definitions privileges same_lines);
use Released qw(with_released_library install_new_library);
use Session;
use Test::More;
use TestCitus qw(start_cluster);

my @nodes = with_released_library(\&start_cluster);
my ($coordinator) = @nodes;

# Grants reach the workers one way before distribute, and another way after it.
my $DISTRIBUTE = <<~'SQL';
	SELECT grant_access('early');
	SELECT distribute();
	SELECT grant_access('late'), grant_access('reader', true);
	SQL
my $EXECUTE = <<~'SQL';
	SELECT count(*) FILTER (WHERE executed), sum((result #>> '{rows,0,n}')::integer)
	FROM generate_series(1, 30) AS n,
	     execute('old', 'k' || n, 'SELECT $1::integer AS n', jsonb_build_array(n))
	SQL

$coordinator->safe_psql('postgres',
	"CREATE ROLE early LOGIN; CREATE ROLE late LOGIN; CREATE ROLE reader LOGIN; $DISTRIBUTE");
is($coordinator->safe_psql('postgres', $EXECUTE), '30|465', 'the released library records keys');
my $fence = $coordinator->safe_psql('postgres', q{SELECT fence FROM lease('old', 'lease', '1 hour')});
$coordinator->safe_psql('postgres', "SELECT checkpoint('old', 'lease', $fence, 'draft', '7')");

install_new_library(@nodes);
my %sessions = map { $_->name => Session->new($_, user => 'early') } @nodes;

sub check_nodes
{
	my ($version) = @_;
	for my $node (@nodes)
	{
		my $name    = $node->name . " on $version";
		my $session = $sessions{ $node->name };
		my $record  = "SELECT count(*) FROM once_batch('$name', '{a,b,c,d,e,f}')";

		is(version($node, 'postgres'), $version, "$name: the version");
		is($session->ask($EXECUTE), '0|465', "$name: every key replays");
		is($session->ask("$record; $record"), '6 0', "$name: new keys are recorded once");
		is(Session->new($node, user => 'late')->ask($record), '0', "$name: also for a role granted later");
		is( Session->new($node, user => 'reader')->ask(q{SELECT steps FROM pending; SELECT once('reader', 'k')}),
			'{"draft": 7} 42501',
			"$name: a reader only reads");
	}
	return;
}

check_nodes($RELEASED);
$coordinator->safe_psql('postgres', 'ALTER EXTENSION idempotency UPDATE');
check_nodes($NEWEST);
is($sessions{worker1}->ask("SELECT complete('old', 'lease', '1', $fence)"), '1', 'a lease keeps its fence');

sub distributed_tables
{
	my ($node) = @_;
	return [ split /\n/, $node->safe_psql('postgres', <<~'SQL') ];
		SELECT logicalrelid, partmethod, column_to_column_name(logicalrelid, partkey) FROM pg_dist_partition
		SQL
}

my %aspects = (objects => \&definitions, privileges => \&privileges, distribution => \&distributed_tables);
my %updated;
for my $node (@nodes)
{
	$updated{ $node->name }{$_} = $aspects{$_}->($node, 'postgres') for keys %aspects;
}
same_lines($updated{$_}{objects}, $updated{coordinator}{objects}, "$_ has the coordinator's objects")
  for qw(worker1 worker2);

# Dropping the schema also drops the grants on it.
$coordinator->safe_psql('postgres', <<~"SQL");
	DROP SCHEMA idempotency CASCADE;
	CREATE EXTENSION idempotency;
	$DISTRIBUTE
	SQL
for my $node (@nodes)
{
	my $name = $node->name;
	same_lines($updated{$name}{$_}, $aspects{$_}->($node, 'postgres'), "$name: the $_ of a new install")
	  for sort keys %aspects;
}

done_testing();
