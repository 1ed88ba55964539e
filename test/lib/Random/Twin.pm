# Plain SQL on the twin table and the twin keys: the steps of which the oracles are made.
# An oracle returns the answer that the extension should give, or raises its error.
package Random::Twin;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use List::Util qw(pairs uniq);

use Random::Types qw(literal);

our @EXPORT_OK = qw(insert_sql json_of names raise update_sql);

sub raise { croak { answer => 'ERROR ' . shift } }

sub names
{
	my ($row) = @_;
	my @names = sort keys %$row;
	return @names;
}

# A row, or an array of rows, as JSON text.
sub json_of
{
	my ($row) = @_;

	return '[' . join(', ', map { json_of($_) } @$row) . ']' if ref $row eq 'ARRAY';
	return '{' . join(', ', map { qq{"$_": $row->{$_}{json}} } names($row)) . '}';
}

sub insert_sql
{
	my ($row) = @_;
	return sprintf 'INSERT INTO <table> (%s) OVERRIDING SYSTEM VALUE VALUES (%s)',
	  join(', ', map { qq{"$_"} } names($row)), join ', ', map { $row->{$_}{sql} } names($row);
}

sub update_sql
{
	my ($row, $condition) = @_;
	return 'UPDATE <table> SET ' . join(', ', map { qq{"$_" = $row->{$_}{sql}} } names($row)) . " WHERE $condition";
}

sub new
{
	my ($class, $script, $table) = @_;
	return bless { script => $script, table => $table, entered => [] }, $class;
}

sub table { return shift->{table} }
sub script { return shift->{script} }

# Notes that the call has reached this function of the extension. An error is the last one's.
sub enter
{
	my ($self, $function) = @_;

	push @{ $self->{entered} }, $function;
	return;
}

# The functions entered since this was last asked.
sub entered { return splice @{ shift->{entered} } }

# Runs an oracle, and undoes what it did if it raises an error, or unless "keep".
sub predict
{
	my ($self, $oracle, $keep) = @_;

	$self->{script}->begin;
	my $answer = eval { $oracle->($self) };
	my $error = $@;

	croak $error if $error && !ref $error;
	$self->{script}->end($keep && !$error);
	return $error ? $error->{answer} : $answer;
}

sub ask
{
	my ($self, $sql) = @_;
	my $answer = $self->{script}->attempt($self->{table}->on('twin', $sql));

	raise($1) if $answer =~ /^ERROR (\w+)/;
	return $answer;
}

sub holds
{
	my ($self, $condition, $row) = @_;
	return $self->ask("SELECT $condition FROM <table> WHERE " . $self->{table}->finds($row)) eq 't';
}

# Raises the errors of the values that their types refuse. Which is read first is not defined.
sub read_values
{
	my ($self, @rows) = @_;
	my @values = map { @$_{ names($_) } } @rows;
	my @reads = map { 'odd.try(' . literal("SELECT num_nulls($_)") . ', false)' } uniq map { $_->{sql} // () } @values;
	my @errors = map { $_->{error} // () } @values;

	# The first column is never an error, which ask would take for the whole statement's.
	push @errors, $self->ask('SELECT ' . join ', ', 0, @reads) =~ /ERROR (\w+)/g;
	raise(join ' or ', uniq @errors) if @errors;
	return;
}

sub exists_once
{
	my ($self, $key) = @_;
	return $self->one_where($self->{table}->finds($key));
}

sub one_where
{
	my ($self, $condition) = @_;
	my $count = $self->ask("SELECT count(*) FROM <table> WHERE $condition");

	raise('21000') if $count > 1;
	return $count;
}

# The ids that a foreign key can refer to.
sub parents
{
	my ($self) = @_;
	my $table = $self->{table};
	my @ids = $table->ids;

	return [] unless $table->column('parent');
	my @tests = map { 'EXISTS (SELECT FROM ONLY <table> WHERE ' . $table->matches({ id => $_ }) . ')' } @ids;
	my @stored = split /\|/, $self->ask('SELECT ' . join ', ', @tests);

	return [ @ids[ grep { $stored[$_] eq 't' } 0 .. $#ids ] ];
}

# Takes pairs of a write and the rows that it must affect, and runs them in order as one statement.
sub write_together
{
	my ($self, @writes) = @_;
	my @pairs = pairs @writes or return;
	my $with = join ', ', map { "w$_ AS ($pairs[$_][0] RETURNING 1)" } 0 .. $#pairs;
	my $counts = join ', ', map { "(SELECT count(*) FROM w$_)" } 0 .. $#pairs;

	raise('09000') if $self->ask("WITH $with SELECT $counts") ne join q{|}, map { $_->[1] } @pairs;
	return;
}

# A key's columns in odd.keys, with the state 'missing' if it has none.
sub key
{
	my ($self, $key, $request) = @_;
	my %key;

	raise('22023') if $key eq q{};
	@key{qw(state request attempt steps fence result)} = split /\|/,
	  $self->ask("SELECT state, request, attempt, steps, fence, result FROM odd.keys WHERE key = '$key'"), 6;
	raise('ID001') if $key{request} && defined $request && $key{request} ne $request;
	return $key{state} ? \%key : { state => 'missing', attempt => 0, steps => '{}', fence => q{} };
}

# The same, for a call that must replay the key's outcome.
sub key_to_replay
{
	my ($self, @arguments) = @_;
	my $key = $self->key(@arguments);

	return $key->{state} eq 'spent' ? raise('ID010') : $key;
}

sub set_key
{
	my ($self, $key, %columns) = @_;
	my $set = join ', ', map { "$_ = " . (defined $columns{$_} ? literal($columns{$_}) : 'NULL') } names(\%columns);

	$self->{script}->run("INSERT INTO odd.keys (key) VALUES ('$key') ON CONFLICT DO NOTHING");
	$self->{script}->run("UPDATE odd.keys SET $set WHERE key = '$key'");
	return;
}

1;
