# Random calls of put, converge, get_or_create and verify, with their oracles.
package Random::RowCalls;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(uniq);

use Random::Dice qw(chance pick);
use Random::Twin qw(insert_sql json_of names raise update_sql);
use Random::Types qw(literal value);

our @EXPORT_OK = qw(converge_call get_or_create_call put_call verify_call);

sub any_rows
{
	my ($twin, $count) = @_;
	my $parents = $twin->parents;

	return map { $twin->table->any_row(alone => $count == 1, parents => $parents) } 1 .. $count;
}

sub key_argument { return q['{] . join(q{,}, @{ shift->{key} }) . q[}'] }

# Whether two rows read the same in these columns. Without "other", the stored row is meant.
sub alike
{
	my ($twin, $row, $other, @names) = @_;
	my $test = join ' AND ', 'true',
	  map { "odd.json($row->{$_}{sql}) IS NOT DISTINCT FROM odd.json(" . ($other ? $other->{$_}{sql} : qq{"$_"}) . ')' }
	  @names;

	return $other ? $twin->ask("SELECT $test") eq 't' : $twin->holds($test, $twin->table->key_of($row));
}

# The row that stands for several with one key and version. They tie only in the "lasting" columns,
# which no newer row of the call overwrites.
sub one_of_version
{
	my ($twin, $rows, $on_tie, @lasting) = @_;
	my ($first, @others) = @$rows;

	raise('ID008') if $on_tie eq 'error' && grep { !alike($twin, $first, $_, @lasting) } @others;
	return $on_tie eq 'overwrite' ? $rows->[-1] : $first;
}

# The values that one key's rows would leave if they were sent one by one, or nothing if every row
# is stale. There are versions only if there is an "on_tie".
sub merge
{
	my ($twin, $rows, $stored, $on_tie) = @_;
	my $key = $twin->table->key_of($rows->[0]);
	my $merged;

	return { map { %$_ } @$rows } unless $on_tie;
	my $stored_version = $stored && $twin->ask('SELECT ver FROM <table> WHERE ' . $twin->table->matches($key)) || 0;

	for my $number (sort { $b <=> $a } uniq map { $_->{ver}{json} } @$rows)
	{
		my @rivals = grep { $_->{ver}{json} == $number } @$rows;
		my @lasting = grep { !($merged && $merged->{$_}) } names($rivals[0]);

		next if $number < $stored_version;
		my $row = one_of_version($twin, \@rivals, $on_tie, @lasting);

		if ($number == $stored_version)
		{
			return $merged // {} if alike($twin, $row, undef, @lasting);
			raise('ID008') if $on_tie eq 'error';
			return $merged if $on_tie eq 'keep';
		}
		$merged = { %$row, %{ $merged // {} } };
	}
	return $merged;
}

# The values to assign to a stored row, or nothing if it has them all. A key that reads the same
# is left alone.
sub changes
{
	my ($twin, $key, $merged) = @_;
	my %changes = %$merged or return;

	for my $name (names($key))
	{
		delete $changes{$name} if $twin->holds(qq{odd.json("$name") = odd.json($merged->{$name}{sql})}, $key);
	}
	return unless %changes;
	my $same = join ' AND ', map { qq{record_image_eq(ROW("$_"), ROW($changes{$_}{sql}))} } names(\%changes);
	return $twin->holds($same, $key) ? undef : \%changes;
}

# Returns the counts of a put, then the writes that it needs, then the rows that it leaves.
sub plan_put
{
	my ($twin, $rows, $on_tie) = @_;
	my $table = $twin->table;
	my %counts = map { $_ => 0 } qw(inserted updated unchanged stale);
	my (@writes, @kept);

	for my $identity (uniq map { $table->identity($_) } @$rows)
	{
		my @group = grep { $table->identity($_) eq $identity } @$rows;
		my $key = $table->key_of($group[0]);
		my $stored = $twin->exists_once($key);
		my $merged = merge($twin, \@group, $stored, $on_tie);
		my $changes = $stored && $merged && changes($twin, $key, $merged);

		$counts{stale} += @group - 1;
		$counts{ !$stored ? 'inserted' : !$merged ? 'stale' : $changes ? 'updated' : 'unchanged' }++;
		push @writes, insert_sql($merged) => 1 unless $stored;
		push @writes, update_sql($changes, $table->matches($key)) => 1 if $changes;
		push @kept, $merged;
	}
	return (\%counts, \@writes, \@kept);
}

# Two rows with one key and version get the same columns. Otherwise, whether they are alike would
# depend on what defaults and triggers make of the first, which is never written by itself.
sub add_versions
{
	my ($table, @rows) = @_;
	my %first;

	for my $row (@rows)
	{
		$row->{ver} = value('integer', 1 + int rand 5);
		my $rival = $first{ $table->identity($row) . " $row->{ver}{json}" } //= $row;
		%$row = map { $_ => $row->{$_} // $rival->{$_} } names($rival);
	}
	return;
}

sub put_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my @rows = any_rows($twin, pick(1, 1, 2, 3, 6));
	my $on_tie = chance(0.5) ? pick(qw(error keep overwrite)) : undef;

	$table->spoil(@rows);
	add_versions($table, @rows) if $on_tie;
	return {
		sql => sprintf(
			q{SELECT p::text FROM idempotency.put('<table>', %s, %s%s) p},
			literal(json_of(@rows == 1 && chance(0.5) ? $rows[0] : \@rows)),
			key_argument($table), $on_tie ? ", '{ver}', '$on_tie'" : q{}),
		several => @rows > 1,
		by_oid => 1,
		oracle => sub {
			$twin->enter('put');
			$twin->read_values(@rows);
			my ($counts, $writes) = plan_put($twin, \@rows, $on_tie);
			$twin->write_together(@$writes);
			return '(' . join(q{,}, @$counts{qw(inserted updated unchanged stale)}) . ')';
		} };
}

sub converge
{
	my ($twin, $within, @rows) = @_;
	my $table = $twin->table;
	my $others = join ' AND ', $table->matches($within), map { 'NOT (' . $table->matches($table->key_of($_)) . ')' } @rows;

	$twin->enter('converge');
	$twin->read_values(@rows);
	my $deleted = $twin->ask("SELECT count(*) FROM <table> WHERE $others");
	my @deletion = $deleted ? ("DELETE FROM <table> WHERE $others" => $deleted) : ();
	my @staying = grep { $twin->exists_once($_) } map { $table->key_of($_) } @rows;

	# The deletion is a statement of its own, unless a row that stays is in the way of that.
	my $failure = $twin->predict(
		sub {
			$twin->write_together(@deletion);
			raise('23503') if grep { !$twin->exists_once($_) } @staying;
			return q{};
		},
		'keep');
	my ($counts, $writes, $kept) = plan_put($twin, \@rows);

	$twin->write_together($failure ? @deletion : (), @$writes);
	for my $row (@$kept)
	{
		my $has_parent = $row->{parent} && $row->{parent}{json} ne 'null';
		raise('27000') unless $twin->holds($has_parent ? 'parent IS NOT NULL' : 'true', $table->key_of($row));
	}
	return "($counts->{inserted},$counts->{updated}," . ($counts->{unchanged} + $counts->{stale}) . ",$deleted)";
}

sub converge_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my $within = { grp => $table->any_group };
	my @rows = any_rows($twin, pick(0, 1, 2, 4, 6));

	delete $_->{grp} for @rows;
	$table->spoil(@rows);
	return {
		sql => sprintf(q{SELECT c::text FROM idempotency.converge('<table>', '%s', %s, %s) c},
			json_of($within), literal(json_of(\@rows)), key_argument($table)),
		several => 1,
		by_oid => 1,
		oracle => sub { converge($twin, $within, map { +{ %$_, %$within } } @rows) } };
}

sub get_or_create_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my ($row) = any_rows($twin, 1);
	my $match = chance(0.8) ? $table->key_of($row) : { ver => value('integer', 1 + int rand 8) };

	delete @$row{ names($match) };
	$table->spoil($row);
	return {
		sql => sprintf(q{SELECT concat(created, state - 'serial') FROM idempotency.get_or_create('<table>', '%s', %s)},
			json_of($match), literal(json_of($row))),
		by_oid => 1,
		oracle => sub {
			$twin->enter('get_or_create');
			$twin->read_values($match, $row);
			my $found = $twin->exists_once($match);

			$twin->write_together(insert_sql({ %$row, %$match }) => 1) unless $found;
			return ($found ? 'f' : 't')
			  . $twin->ask(q{SELECT odd.json(t) - 'serial' FROM <table> t WHERE } . $table->matches($match));
		} };
}

sub verify_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my ($row) = any_rows($twin, 1);

	# A whole random row is rarely the stored one.
	$row = { %{ $table->key_of($row) }, map { $_ => $row->{$_} } pick(names($row)) };
	$table->spoil($row);
	return {
		sql => sprintf(q{SELECT idempotency.verify('<table>', %s, %s)::text}, literal(json_of($row)), key_argument($table)),
		oracle => sub {
			$twin->enter('verify');
			$twin->read_values($row);
			raise('ID006') unless $twin->exists_once($table->key_of($row)) && alike($twin, $row, undef, names($row));
			return q{};
		} };
}

1;
