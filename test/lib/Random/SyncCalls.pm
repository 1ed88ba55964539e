# Random calls of sync, and calls that give a table its own rows, with their oracles.
package Random::SyncCalls;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(all reduce shuffle);

use Random::Dice qw(chance pick);
use Random::RowCalls qw(alike any_rows delete_and_write key_argument merge others plan_put
  put_call);
use Random::Twin qw(names raise);
use Random::Types qw(bad_value literal value);

our @EXPORT_OK = qw(round_trip_call sync_call);

sub without
{
	my ($row, @names) = @_;
	my %rest = %$row;

	delete @rest{@names};
	return \%rest;
}

# What the rows of one key leave, as merge() answers. Only the first to be sent could create the
# row, so only its insert_only values count.
sub merge_source
{
	my ($twin, $options, $rows, $stored) = @_;
	my @insert_only = @{ $options->{insert_only} };
	my $versioned = $rows->[0]{ver};
	my $oldest = $versioned ? reduce { $b->{ver}{json} < $a->{ver}{json} ? $b : $a } @$rows : $rows->[0];

	raise('ID008') if !$versioned && grep { !alike($twin, $oldest, $_, names($_)) } @$rows[ 1 .. $#$rows ];
	my @sent = map { without($_, @insert_only) } $versioned ? @$rows : $oldest;
	my $merged = merge($twin, \@sent, $stored, $versioned && $options->{on_tie});

	return $stored ? $merged : { %$oldest, %$merged };
}

# A dry run sees that a new row is outside a partial index, but tests no view's condition.
sub only_count
{
	my ($twin, $rows, $merge) = @_;
	my $table = $twin->table;
	my $plan = plan_put($twin, $rows, $merge);

	raise('27000')
	  if $table->has('partial_index') && grep { !$_->{stored} && $table->closes($_->{values}) } @{ $plan->{rows} };
	return $plan->{counts};
}

sub sync
{
	my ($twin, $options, @rows) = @_;
	my $others = others($twin->table, $options->{within} // 'false', @rows);
	my $merge = sub { merge_source($twin, $options, @_) };

	$twin->enter('sync');
	$twin->read_values(@rows);
	my $deleted = $twin->ask("SELECT count(*) FROM <table> WHERE $others");

	raise('ID006') if $deleted > ($options->{max_deleted} // $deleted);
	my $counts =
	  $options->{dry_run}
	  ? { %{ only_count($twin, \@rows, $merge) }, deleted => $deleted }
	  : delete_and_write($twin, $others, \@rows, $merge);

	return '(' . join(q{,}, @$counts{qw(inserted updated unchanged stale deleted)}) . ')';
}

# Rows with the same columns. Most that repeat a key have a version, or else repeat the whole row.
sub source_rows
{
	my ($twin, $versioned) = @_;
	my $table = $twin->table;
	my @rows = any_rows($twin, pick(1, 2, 3, 4, 6), same => 1);
	my $spoilt = pick(grep { $rows[0]{ $_->{name} } } $table->columns_for('data'));
	my $bad = $spoilt && chance(0.15) && bad_value($spoilt->{type});
	my %first;

	pick(@rows)->{ $spoilt->{name} } = $bad if $bad && $bad->{sql};
	$_->{ver} = value('integer', 1 + int rand 5) for $versioned ? @rows : ();
	return map { chance($versioned ? 0.2 : 0.85) ? $first{ $table->identity($_) } //= $_ : $_ } @rows;
}

# Each column has the target's type, or is text as in a staging table.
sub source_sql
{
	my (@rows) = @_;
	my @names = shuffle names($rows[0]);
	my $text_chance = pick(0, 0.5, 1);
	my %spelling;

	for my $name (@names)
	{
		$spelling{$name} = chance($text_chance) && (all { $_->{$name}{text} } @rows) ? 'text' : 'sql';
	}
	my @values = map { my $row = $_; '(' . join(', ', map { $row->{$_}{ $spelling{$_} } } @names) . ')' } @rows;

	return sprintf 'SELECT * FROM (VALUES %s) v (%s)', join(', ', @values), join ', ', map { qq{"$_"} } @names;
}

sub any_options
{
	my ($table) = @_;

	return {
		on_tie => pick(qw(error keep overwrite)),
		insert_only => [ grep { chance(0.2) } map { $_->{name} } $table->columns_for(qw(data counter)) ],
		within => chance(0.5) ? pick('true', 'grp = 1', 'grp = 2', 'ver < 3', 'ver IS NULL OR grp = 2') : undef,
		max_deleted => chance(0.25) ? int rand 4 : undef,
		dry_run => chance(0.2) };
}

sub sync_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my $versioned = chance(0.5);
	my @rows = source_rows($twin, $versioned);
	my $options = any_options($table);
	my ($source, $within, @params) = (source_sql(@rows), $options->{within});

	# An empty source reads no value, but a literal is refused before that.
	if (chance(0.3))
	{
		my $empty = chance(0.3) && $twin->predict(sub { $twin->read_values(@rows); q{} }, 0) eq q{};

		$source .= ' WHERE $' . push @params, $empty ? 'false' : 'true';
		@rows = () if $empty;
	}
	$within =~ s/(\d)/'$' . push @params, $1/e if $within && chance(0.5);

	my $insert_only = join q{,}, map { qq{"$_"} } @{ $options->{insert_only} };
	my @arguments = (
		literal($source), literal('[' . join(', ', @params) . ']'), key_argument($table),
		$versioned ? q{'{ver}'} : 'NULL', "'$options->{on_tie}'", $insert_only ? "'{$insert_only}'" : 'NULL',
		$within ? literal($within) : 'NULL', $options->{max_deleted} // 'NULL', $options->{dry_run} ? 'true' : 'false');

	return {
		sql => q{SELECT s::text FROM idempotency.sync('<target>', } . join(', ', @arguments) . ') s',
		several => @rows > 1 || defined $within,
		catches_errors => defined $within,
		by_oid => 1,
		oracle => sub { sync($twin, $options, @rows) } };
}

# Whatever is stored can be given back, generated and identity columns included, and is unchanged.
sub round_trip_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my $key = key_argument($table);
	my $rows = 'FROM <target> t WHERE ' . ($table->has('hidden_column') ? 'true' : $table->indexed);
	my $json = "(SELECT coalesce(jsonb_agg(odd.json(t)), '[]') $rows)";
	my $source = literal("SELECT * $rows");
	my ($function, $arguments, $answer) = @{ pick(
			[ 'put', "$json, $key", '(0,0,<count>,0)' ],
			[ 'verify', "$json, $key", q{} ],
			[ 'sync', "$source, key_columns => $key, delete_within => 'true'", '(0,0,<count>,0,0)' ]) };

	# A domain may since have been changed to refuse a stored value. Only JSON has to be read again.
	my @reads = map { qq{"$_->{name}"::text::$_->{type}} } grep { $_->{type} =~ /^odd/ } @{ $table->{columns} };
	my $read = join ', ', 0, $function eq 'sync' ? () : @reads;

	# With inheritance, one key can have two rows.
	return put_call($twin) if $table->has('inheritance');
	return {
		sql => "SELECT idempotency.$function('<target>', $arguments)::text",
		oracle => sub {
			$twin->enter($function);
			my $count = $twin->ask("SELECT count(num_nulls($read)) FROM <table> WHERE " . $table->indexed);
			return $answer =~ s/<count>/$count/r;
		} };
}

1;
