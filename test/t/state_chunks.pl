# A sync of many chunks does what its rows would do one by one, wherever the chunks happen to end.
# TEST_SEED picks other sources.
use strict;
use warnings;

use List::Util qw(shuffle);
use Random::Dice qw(chance pick);
use Session;
use Test::More;
use TestNode qw(start_node);
use Workers qw(test_seed);

note 'TEST_SEED=', test_seed();
srand test_seed();

my $session = Session->new(start_node('chunks', conf => 'jit = off'));
my $keys = 1200;
my @tables = (
	'CREATE TABLE t (<columns>, PRIMARY KEY (k))',
	'CREATE TABLE t (<columns>, id serial PRIMARY KEY); CREATE UNIQUE INDEX ON t (lower(k))',
	'CREATE TABLE t (<columns>); CREATE UNIQUE INDEX ON t (length(k) DESC, k text_pattern_ops) WHERE ver > 0',
	'CREATE TABLE t (<columns>, UNIQUE (k) DEFERRABLE)',
	'CREATE TABLE t (<columns>, PRIMARY KEY (k), FOREIGN KEY (parent) REFERENCES t)',
	'CREATE TABLE t (<columns>, PRIMARY KEY (k), FOREIGN KEY (parent) REFERENCES t ON DELETE CASCADE)',
	join('; ', 'CREATE TABLE t (<columns>, PRIMARY KEY (k)) PARTITION BY RANGE (k)',
		'CREATE TABLE t0 PARTITION OF t DEFAULT',
		map { "CREATE TABLE t$_ PARTITION OF t FOR VALUES FROM ('k$_') TO ('k${_}a')" } 1 .. 6));
my @columns = qw(k ver body born parent);
my $select = 'SELECT ' . join ', ', @columns;
my $source = "$select FROM staging ORDER BY line";

# A few keys come often enough to fill a chunk by themselves. Rows of one key and version differ
# only if "ties" allows it.
sub any_source
{
	my ($ties, $stored) = @_;
	my $share = pick(0.25, 0.7, 0.98);
	my @keys = map { "k$_" } grep { chance($share) } 1 .. $keys;
	my %parents = map { $_ => pick(@keys) } @keys;
	my (@rows, %bodies);

	for my $key (@keys)
	{
		for (1 .. (chance(0.003) ? 500 : pick(1, 1, 2, 3)))
		{
			my $old = $stored->{$key};

			# A row that lost to the stored one could leave that with a parent that is deleted.
			my $version = ($old ? $old->{ver} : 0) + pick(1, 1, 2);
			my $body = $bodies{"$key $version"} //= 'x' x pick(1, 2, 3, 40, chance(0.02) ? 3000 : 5);

			push @rows,
			  { k => $key, ver => $version, body => $ties ? $body . int rand 3 : $body, born => int rand 1e6,
				parent => $parents{$key} };
		}
	}
	return shuffle @rows;
}

# Applies the rows to "stored" in version order, and returns the counts that sync should give.
sub one_by_one
{
	my ($stored, $rows, $on_tie, $deletes) = @_;
	my %given = map { $_->{k} => 1 } @$rows;
	my $inserted = grep { !$stored->{$_} } keys %given;
	my @others = grep { $deletes && !$given{$_} } keys %$stored;

	for my $row (@$rows[ sort { $rows->[$a]{ver} <=> $rows->[$b]{ver} || $a <=> $b } 0 .. $#$rows ])
	{
		my $old = $stored->{ $row->{k} } //= $row;

		$stored->{ $row->{k} } = { %$row, born => $old->{born} } if $row->{ver} > $old->{ver} || $on_tie eq 'overwrite';
	}
	delete @$stored{@others};
	return join q{|}, $inserted, keys(%given) - $inserted, 0, @$rows - keys %given, scalar @others;
}

sub lines_of
{
	my @rows = @_;
	return map { join q{|}, @$_{@columns} } @rows;
}

sub stage
{
	my @rows = @_;
	my $values = join ', ', map { "('" . s/\|/', '/gr . "')" } lines_of(@rows);

	$session->query("TRUNCATE staging; INSERT INTO staging VALUES $values");
	return;
}

$session->query('CREATE TABLE staging (' . join(', ', map { "$_ text" } @columns) . ', line serial)');
for my $table (@tables)
{
	my %stored;

	$session->query('DROP TABLE IF EXISTS t; '
		  . $table =~ s/<columns>/k text, ver integer, body text, born integer, parent text/r
		  . '; CREATE INDEX ON t (parent)');
	for my $on_tie (shuffle qw(error keep overwrite))
	{
		my @rows = any_source($on_tie ne 'error', \%stored);
		my $deletes = chance(0.7);
		my $counts = one_by_one(\%stored, \@rows, $on_tie, $deletes);
		my $call = "SELECT * FROM sync('t', '$source', key_columns => '{k}', version => '{ver}', "
		  . "on_tie => '$on_tie', insert_only => '{born}', delete_within => " . ($deletes ? q{'true'} : 'NULL');
		my ($inserted, $updated, undef, $stale) = split /\|/, $counts;

		$session->query(sprintf q{SET work_mem = '%s'}, pick(qw(64kB 100kB 300kB 600kB)));
		stage(@rows);
		subtest "on_tie $on_tie: " . substr($table, 0, 100) => sub {
			is($session->attempt("$call, dry_run => true)"), $counts, 'a dry run counts');
			is($session->attempt("$call)"), $counts, 'the call counts the same');
			is_deeply(
				[ sort split /\n/, $session->query("$select FROM t") ],
				[ sort(lines_of(values %stored)) ], 'the table holds what the rows would leave');
			is($session->attempt("$call)"), '0|0|' . ($inserted + $updated) . "|$stale|0", 'a repeat changes nothing');
		};
	}
}

done_testing();
