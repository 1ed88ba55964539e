# What is known of a random table and its twin, and random rows for them. It is plain data, so
# that a copy can be put back after a rollback. A row is a hash of values by column name.
package Random::Table;

use strict;
use warnings;

use List::Util qw(first shuffle);

use Random::Dice qw(chance pick);
use Random::Shapes qw(add_shapes);
use Random::Types qw(any_type bad_value counter_type equals good_value key_identity key_type key_values value);

# A column's role says which calls give it a value: 'data', 'counter', 'parent' or 'unique'.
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
	my $key = join ', ', @{ $self->{key} };

	$self->{setup} = [
		'CREATE TABLE <schema>.log (entry text)',
		"CREATE TABLE <table> ($columns, CONSTRAINT the_key $self->{constraint} ($key)) " . ($self->{options} // q{}),
		@more ];
	return $self;
}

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

# Fills in <schema> and <table> for one side, 'tested' or 'twin'.
sub on
{
	my ($self, $side, $sql) = @_;
	return $sql =~ s/<table>/<schema>.$self->{name}/gr =~ s/<schema>/$side$self->{suffix}/gr;
}

sub ids
{
	my @ids = key_values(shift->type_of('id'));
	return @ids[ 0 .. $#ids - 1 ];
}

sub any_id { return pick(shift->ids) }
sub absent_id { return (key_values(shift->type_of('id')))[-1] }
sub any_group { return value('integer', pick(1, 1, 2)) }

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
	return join q{/}, map { key_identity($self->type_of($_), $row->{$_}) } @{ $self->{key} };
}

# The condition that a stored row has these values.
sub matches
{
	my ($self, $row) = @_;
	return join ' AND ', map { qq{"$_" } . equals($self->type_of($_)) . " $row->{$_}{sql}" } sort keys %$row;
}

# A key and some other columns. With "alone", it is the only row of its call, and so may have a
# unique value. "parents" are the ids that it may refer to. Both keep clear of the order in which a
# call writes its rows, which is not that of a single statement.
sub any_row
{
	my ($self, %options) = @_;
	my $row = $self->any_key;

	for my $column ($self->columns_for(qw(data counter), $options{alone} ? 'unique' : ()))
	{
		$row->{ $column->{name} } = good_value($column->{type}) if chance(0.4);
	}
	if ($self->column('parent') && chance(0.7))
	{
		$row->{parent} =
		  chance(0.05) ? $self->absent_id : pick(@{ $options{parents} // [] }, value($self->type_of('id'), 'null'));
	}
	return $row;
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
