# Random calls of put, converge, get_or_create and verify, with their oracles.
package Random::RowCalls;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(first uniq);

use Random::Dice qw(chance pick);
use Random::Twin qw(insert_sql json_of names raise update_sql);
use Random::Types qw(literal value);

our @EXPORT_OK = qw(alike any_rows converge_call delete_and_write get_or_create_call key_argument merge others
  plan_put put_call verify_call);

sub any_rows
{
	my ($twin, $count, %options) = @_;
	return $twin->table->any_rows($count, parents => $twin->parents, %options);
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

# The rows of one key that would each be written if they were sent one by one, oldest first.
sub effective
{
	my ($rows, $version, $on_tie) = @_;
	my @written;

	for my $row (@$rows[ sort { $rows->[$a]{ver}{json} <=> $rows->[$b]{ver}{json} || $a <=> $b } 0 .. $#$rows ])
	{
		next if $row->{ver}{json} < $version + ($on_tie eq 'overwrite' ? 0 : 1);
		$version = $row->{ver}{json};
		push @written, $row;
	}
	return @written;
}

# Once a row has left a partial index, a later one with its key is another row, and can't be merged.
sub refuse_reopening
{
	my ($table, @written) = @_;

	pop @written;
	raise('27000') if $table->has('partial_index') && grep { $table->closes($_) } @written;
	return;
}

# The values that one key's rows would leave if they were sent one by one, or nothing if every row
# is stale. There are versions only if there is an "on_tie".
sub merge
{
	my ($twin, $rows, $stored, $on_tie) = @_;
	my $key = $twin->table->key_of($rows->[0]);
	my $merged;

	refuse_reopening($twin->table, @$rows) unless $on_tie;
	return { map { %$_ } @$rows } unless $on_tie;
	my $stored_version = $stored && $twin->ask('SELECT ver FROM <table> WHERE ' . $twin->table->finds($key)) || 0;

	refuse_reopening($twin->table, effective($rows, $stored_version, $on_tie));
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

# Puts each write after the one that gives up its unique value. A swap has no such order, and fails.
sub in_order
{
	my (@writes) = @_;
	my @ordered;

	while (@writes)
	{
		my %held = map { $_->{frees} => 1 } grep { $_->{frees} } @writes;
		my $next = (first { !$held{ $_->{takes} } } @writes) // $writes[0];

		push @ordered, $next->{sql} => 1;
		@writes = grep { $_ != $next } @writes;
	}
	return @ordered;
}

sub write_of
{
	my ($twin, $key, $values, $stored) = @_;
	my $where = $twin->table->finds($key);
	my $takes = $values->{slug} ? $values->{slug}{json} =~ s/"|\.0$//gr : q{};
	my $had = $stored && $takes ? $twin->ask("SELECT slug FROM <table> WHERE $where") : q{};

	return {
		sql => $stored ? update_sql($values, $where) : insert_sql($values),
		takes => $takes,
		frees => $had ne $takes && $had };
}

# What a put needs: its "counts", its "writes", and the "key" and "values" of each of its "rows".
# "merge" takes the rows of one key and whether that is stored, and answers as merge() does.
sub plan_put
{
	my ($twin, $rows, $merge) = @_;
	my $table = $twin->table;
	my %counts = map { $_ => 0 } qw(inserted updated unchanged stale);
	my (@writes, @kept);

	for my $identity (uniq map { $table->identity($_) } @$rows)
	{
		my @group = grep { $table->identity($_) eq $identity } @$rows;
		my $key = $table->key_of($group[0]);
		my $stored = $twin->exists_once($key);
		my $merged = $merge->(\@group, $stored);
		my $changes = $stored ? $merged && changes($twin, $key, $merged) : $merged;

		$counts{stale} += @group - 1;
		$counts{ !$stored ? 'inserted' : !$merged ? 'stale' : $changes ? 'updated' : 'unchanged' }++;
		push @writes, write_of($twin, $key, $changes, $stored) if $changes;
		push @kept, { key => $key, values => $merged // {}, stored => $stored, given => \@group };
	}
	return { counts => \%counts, writes => [ in_order(@writes) ], rows => \@kept };
}

# An update may move a row out of the index or the view, but a new row must be inside.
sub write_plan
{
	my ($twin, $plan, @deletion) = @_;

	$twin->write_together(@deletion, @{ $plan->{writes} });
	raise('27000') if grep { !$_->{stored} && $twin->table->closes($_->{values}) } @{ $plan->{rows} };
	return;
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
			q{SELECT p::text FROM idempotency.put('<target>', %s, %s%s) p},
			literal(json_of(@rows == 1 && chance(0.5) ? $rows[0] : \@rows)),
			key_argument($table), $on_tie ? ", '{ver}', '$on_tie'" : q{}),
		several => @rows > 1,
		by_oid => 1,
		oracle => sub {
			$twin->enter('put');
			$twin->read_values(@rows);
			my $plan = plan_put($twin, \@rows, sub { merge($twin, @_, $on_tie) });
			write_plan($twin, $plan);
			return '(' . join(q{,}, @{ $plan->{counts} }{qw(inserted updated unchanged stale)}) . ')';
		} };
}

# The condition that a stored row is in a selection, and is none of these rows.
sub others
{
	my ($table, $selection, @rows) = @_;

	return join ' AND ', $table->indexed, "($selection)",
	  map { '(' . $table->finds($table->key_of($_)) . ') IS NOT TRUE' } @rows;
}

# Whether a row is to end with a parent, and the call names that column.
sub needs_parent
{
	my ($twin, $row) = @_;
	my $parent = $row->{values}{parent};

	return 0 unless grep { $_->{parent} } @{ $row->{given} };
	return $parent ? $parent->{json} ne 'null' : $twin->holds('parent IS NOT NULL', $row->{key});
}

# Deletes the "others" and puts the rows. Returns the counts.
sub delete_and_write
{
	my ($twin, $others, $rows, $merge) = @_;
	my $table = $twin->table;
	my $deleted = $twin->ask("SELECT count(*) FROM <table> WHERE $others");
	my @deletion = $deleted ? ("DELETE FROM <table> WHERE $others" => $deleted) : ();
	my @staying = grep { $twin->exists_once($_) } map { $table->key_of($_) } @$rows;

	# The deletion is a statement of its own, unless a row that stays is in the way of that.
	my $failure = $twin->predict(
		sub {
			$twin->write_together(@deletion);
			raise('23503') if grep { !$twin->exists_once($_) } @staying;
			return q{};
		},
		'keep');
	my $plan = plan_put($twin, $rows, $merge);

	# If it joins the writes instead, its cascades and triggers must spare what they leave.
	my @checks = map { [ needs_parent($twin, $_) ? 'parent IS NOT NULL' : 'true', $_->{key} ] }
	  grep { $failure && !$table->closes($_->{values}) } @{ $plan->{rows} };

	write_plan($twin, $plan, $failure ? @deletion : ());
	raise('27000') if grep { !$twin->holds(@$_) } @checks;
	return { %{ $plan->{counts} }, deleted => $deleted };
}

sub converge
{
	my ($twin, $within, @rows) = @_;
	my $table = $twin->table;

	$twin->enter('converge');
	$twin->read_values(@rows);
	my $counts =
	  delete_and_write($twin, others($table, $table->matches($within), @rows), \@rows, sub { merge($twin, @_) });

	$counts->{unchanged} += $counts->{stale};
	return '(' . join(q{,}, @$counts{qw(inserted updated unchanged deleted)}) . ')';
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
		sql => sprintf(q{SELECT c::text FROM idempotency.converge('<target>', '%s', %s, %s) c},
			json_of($within), literal(json_of(\@rows)), key_argument($table)),
		several => 1,
		catches_errors => 1,
		by_oid => 1,
		oracle => sub { converge($twin, $within, map { +{ %$_, %$within } } @rows) } };
}

# It matches by value, and failing that takes the row that its insert would collide with.
sub get_or_create
{
	my ($twin, $match, $defaults) = @_;
	my $table = $twin->table;
	my $row = { %$defaults, %$match };
	my @places = $table->shown . ' AND ' . $table->matches($match);
	my $hidden = $table->has('hidden_column') ? q{ - 'closed'} : q{};

	$twin->enter('get_or_create');
	$twin->read_values($match, $defaults);
	push @places, $table->finds($table->key_of($match))
	  if $match->{id} && !($table->has('partial_index') && $table->closes($row));
	my $found = first { $twin->one_where($_) } @places;

	raise('428C9') if !$found && $table->has('identity_key') && !$match->{id};
	$twin->write_together(insert_sql($row) => 1) unless $found;
	raise('27000') unless $found || $twin->one_where($places[0]);
	return ($found ? 'f' : 't')
	  . $twin->ask("SELECT odd.json(t) - 'serial'$hidden FROM <table> t WHERE " . ($found // $places[0]));
}

sub get_or_create_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my ($row) = any_rows($twin, 1);
	my $match = chance(0.8) ? $table->key_of($row) : { ver => value('integer', 1 + int rand 8) };

	$match->{closed} = value('date', 'null')
	  if $match->{id} && $table->has('partial_index') && !$table->has('hidden_column') && chance(0.6);
	delete @$row{ names($match) };
	$table->spoil($row);
	return {
		sql => sprintf(q{SELECT concat(created, state - 'serial') FROM idempotency.get_or_create('<target>', '%s', %s)},
			json_of($match), literal(json_of($row))),
		by_oid => 1,
		oracle => sub { get_or_create($twin, $match, $row) } };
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
		sql => sprintf(q{SELECT idempotency.verify('<target>', %s, %s)::text},
			literal(json_of($row)), key_argument($table)),
		oracle => sub {
			$twin->enter('verify');
			$twin->read_values($row);
			raise('ID006') unless $twin->exists_once($table->key_of($row)) && alike($twin, $row, undef, names($row));
			return q{};
		} };
}

1;
