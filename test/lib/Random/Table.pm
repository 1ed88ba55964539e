# What is known of a random table and its twin, and random rows for them. It is plain data, so
# that a copy can be put back after a rollback. A row is a hash of values by column name.
package Random::Table;

use strict;
use warnings;

use List::Util qw(first shuffle);

use Random::Dice qw(chance pick);
use Random::Shapes qw(add_shapes);
use Random::Types qw(any_type bad_value counter_type equals good_value key_identity key_type key_values value);

# A column's role says which calls give it a value: 'data', 'counter', 'parent', 'unique' or
# 'closing'. A 'hidden' one is not in the view.
sub new
{
	my ($class, $shape) = @_;
	my $self = bless { name => 't', suffix => q{}, names => 0, constraint => 'PRIMARY KEY' }, $class;

	$self->{key} = pick(['id'], [qw(grp id)]);
	$self->add_column(name => 'grp', type => 'integer', more => 'NOT NULL DEFAULT 1');
	$self->add_column(name => 'id', type => key_type(), more => 'NOT NULL');
	$self->add_column(name => $_, type => 'integer') for qw(ver writes);
	$self->add_column(name => 'note', type => 'text', role => 'data');
	$self->add_column(name => $_, type => counter_type(), role => 'counter', default => pick(undef, 10))
	  for 'n', $self->new_name;
	$self->add_column(name => $self->new_name, type => any_type(), role => 'data') for 0 .. 1 + rand 4;

	my @more = add_shapes($self, $shape);
	my $columns = join ', ', shuffle($self->definitions, $self->{dropped} ? 'gone integer' : ());

	$self->{setup} = [
		'CREATE TABLE <schema>.log (entry text)',
		"CREATE TABLE <table> ($columns) " . ($self->{options} // q{}),
		$self->create_key(@{ $self->{key} }),
		@more, $self->create_view ];
	return $self;
}

sub has
{
	my ($self, @shapes) = @_;
	return scalar grep { $self->{shapes}{$_} } @shapes;
}

sub create_key
{
	my ($self, @names) = @_;
	my $columns = join ', ', map { $_ eq 'id' && $self->has('lower_index') ? 'lower(id)' : $_ } @names;
	my $nulls = $self->has('nulls_not_distinct') ? ' NULLS NOT DISTINCT' : q{};

	return "CREATE UNIQUE INDEX the_key ON <table> ($columns)$nulls"
	  . ($self->has('partial_index') ? ' WHERE closed IS NULL' : q{})
	  if $self->has(qw(lower_index partial_index));
	return "ALTER TABLE <table> ADD CONSTRAINT the_key $self->{constraint}$nulls ($columns)"
	  . ($self->has('deferrable_key') ? ' DEFERRABLE' : q{});
}

sub drop_key
{
	return shift->has(qw(lower_index partial_index))
	  ? 'DROP INDEX <schema>.the_key'
	  : 'ALTER TABLE <table> DROP CONSTRAINT the_key';
}

# The view numbers the columns in its own way. Only the calls go through it, and not the oracles.
sub create_view
{
	my ($self) = @_;
	my $columns = join ', ', map { qq{"$_->{name}"} } shuffle grep { $_->{role} ne 'hidden' } @{ $self->{columns} };

	return unless $self->has('view');
	return "CREATE VIEW <target> AS SELECT $columns FROM <table>"
	  . ($self->has('view_condition') ? ' WHERE closed IS NULL' : q{});
}

sub drop_view { return shift->has('view') ? 'DROP VIEW <target>' : () }

sub add_column
{
	my ($self, %column) = @_;

	push @{ $self->{columns} }, { role => 'other', %column };
	return;
}

# Some names need quoting.
sub new_name { return pick('c', 'Odd c') . ++shift->{names} }

sub definitions
{
	return map { join q{ }, qq{"$_->{name}"}, $_->{type}, $_->{more} // (), $_->{default} ? "DEFAULT $_->{default}" : () }
	  @{ shift->{columns} };
}

sub column
{
	my ($self, $name) = @_;
	return first { $_->{name} eq $name } @{ $self->{columns} };
}

sub type_of
{
	my ($self, $name) = @_;
	return $self->column($name)->{type};
}

sub columns_for
{
	my ($self, @roles) = @_;
	my %wanted = map { $_ => 1 } @roles;
	return grep { $wanted{ $_->{role} } } @{ $self->{columns} };
}

# Fills in <schema>, <table> and <target> for one side, 'tested' or 'twin'. The target is the
# table's view, if it has one.
sub on
{
	my ($self, $side, $sql) = @_;
	my $target = $self->has('view') ? '<schema>.v' : '<table>';

	return $sql =~ s/<target>/$target/gr =~ s/<table>/<schema>.$self->{name}/gr =~ s/<schema>/$side$self->{suffix}/gr;
}

sub ids
{
	my @ids = key_values(shift->type_of('id'));
	return @ids[ 0 .. $#ids - 1 ];
}

sub any_id { return pick(shift->ids) }
sub absent_id { return (key_values(shift->type_of('id')))[-1] }
sub any_group { return value('integer', pick(1, 1, 2, shift->has('nulls_not_distinct') ? ('null') x 2 : ())) }

sub any_key
{
	my ($self) = @_;
	return { map { $_ => $_ eq 'id' ? $self->any_id : $self->any_group } @{ $self->{key} } };
}

sub key_of
{
	my ($self, $row) = @_;
	return { map { $_ => $row->{$_} } @{ $self->{key} } };
}

# The same string for two rows that have one key.
sub identity
{
	my ($self, $row) = @_;
	my $identity = join q{/}, map { key_identity($self->type_of($_), $row->{$_}) } @{ $self->{key} };

	return $self->has('lower_index') ? lc $identity : $identity;
}

# The condition that a stored row has these values.
sub matches
{
	my ($self, $row) = @_;

	return join ' AND ', map {
		qq{"$_" } . (($row->{$_}{json} // q{}) eq 'null' ? 'IS NULL' : equals($self->type_of($_)) . " $row->{$_}{sql}")
	} sort keys %$row;
}

# The condition that a stored row is in the target, and that it is in the key's index too.
sub shown { return shift->has('view_condition') ? 'closed IS NULL' : 'true' }
sub indexed { return shift->has(qw(view_condition partial_index)) ? 'closed IS NULL' : 'true' }

# The condition that the key's index takes a stored row for the one with these values.
sub finds
{
	my ($self, $row) = @_;
	my %plain = %$row;
	my $id = $self->has('lower_index') && delete $plain{id};

	return join ' AND ', $self->indexed, %plain ? $self->matches(\%plain) : (), $id ? "lower(id) = lower($id->{sql})" : ();
}

# Whether a row's values put it outside the index or the view.
sub closes
{
	my (undef, $row) = @_;
	return $row->{closed} && $row->{closed}{json} ne 'null';
}

sub any_value
{
	my ($self, $column, @parents) = @_;

	return good_value($column->{type}) if $column->{role} ne 'parent';
	return chance(0.05) ? $self->absent_id : pick(@parents, value($column->{type}, 'null'));
}

# Keys with some other columns, which are the "same" ones in each row if asked. A call's writes are
# one statement, so a row may refer to any other of the call as well as to the stored "parents",
# and may take the unique value that another gives up.
sub any_rows
{
	my ($self, $count, %options) = @_;
	my %chances = (data => 0.4, counter => 0.4, parent => 0.7, unique => 0.6, closing => 0.15);
	my @rows = map { $self->any_key } 1 .. $count;
	my @parents = (@{ $options{parents} }, map { $_->{id} } @rows);
	my @unique = shuffle 1 .. 8;

	for my $column ($self->columns_for(keys %chances))
	{
		my $odds = $chances{ $column->{role} };

		for my $row ($options{same} ? (chance($odds) ? @rows : ()) : grep { chance($odds) } @rows)
		{
			$row->{ $column->{name} } =
			  $column->{role} eq 'unique' && chance(0.9)
			  ? value('integer', shift @unique)
			  : $self->any_value($column, @parents);
		}
	}
	return @rows;
}

# Sometimes gives one of the rows a value that its column refuses.
sub spoil
{
	my ($self, @rows) = @_;
	my $column = pick($self->columns_for('data'));

	pick(@rows)->{ $column->{name} } = bad_value($column->{type}) if @rows && chance(0.2);
	return;
}

1;
