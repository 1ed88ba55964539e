# The ways in which a table can be odd. To add one, add an entry to @shapes.
package Random::Shapes;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(pairgrep pairkeys pairs shuffle);

use Random::Dice qw(chance pick);
use Random::Types qw(equals literal);

our @EXPORT_OK = qw(add_shapes limit_shapes shape_names);

sub trigger
{
	my ($name, $when, $how, $function, @arguments) = @_;
	return "CREATE TRIGGER $name $when ON <table> $how EXECUTE FUNCTION odd.$function(@arguments)";
}

# A row trigger's condition, which holds for one of the keys.
sub for_one_key
{
	my ($table, $row) = @_;
	return sprintf 'FOR EACH ROW WHEN (%s.id %s %s)', $row, equals($table->type_of('id')), $table->any_id->{sql};
}

sub partitions
{
	my ($table) = @_;
	my $columns = join ', ', shuffle $table->definitions;

	$table->{key} = [qw(grp id)];
	$table->{options} = 'PARTITION BY LIST (grp)';
	return (
		'CREATE TABLE <schema>.part_1 PARTITION OF <table> FOR VALUES IN (1)',
		"CREATE TABLE <schema>.part_2 (gone text, $columns)",
		'ALTER TABLE <schema>.part_2 DROP gone',
		'ALTER TABLE <table> ATTACH PARTITION <schema>.part_2 DEFAULT');
}

sub heir
{
	my ($table) = @_;

	return ('CREATE TABLE <schema>.heir (extra integer DEFAULT 1) INHERITS (<table>)',
		map { "INSERT INTO <schema>.heir (grp, id) VALUES (1, $_->{sql})" } $table->any_id, $table->any_id);
}

sub self_reference
{
	my ($table, $action) = @_;

	$table->{key} = ['id'];
	$table->add_column(name => 'parent', type => $table->type_of('id'), role => 'parent');
	return "ALTER TABLE <table> ADD FOREIGN KEY (parent) REFERENCES <table> (id) ON DELETE $action";
}

# A row is outside a partial index, or a view with a condition, once this column is not null.
sub closable
{
	my ($table) = @_;

	$table->add_column(name => 'closed', type => 'date', role => 'closing') unless $table->column('closed');
	return;
}

sub nulls_not_distinct
{
	my ($table) = @_;

	$table->{key} = [qw(grp id)];
	$table->{constraint} = 'UNIQUE';
	$table->column('grp')->{more} = 'DEFAULT 1';
	return;
}

sub identity_key
{
	@{ shift->column('id') }{qw(type more)} = ('integer', 'GENERATED ALWAYS AS IDENTITY');
	return;
}

# Each entry has the chance of being tried, the shapes that it "needs" or must "avoid" among those
# above it, and code that adjusts the table and returns the SQL to run after CREATE TABLE. Some
# work only "since" a version of PostgreSQL. Table.pm writes the key and the view.
my $writes = 'INSERT OR UPDATE OR DELETE';
my @unreferable = qw(lower_index partial_index deferrable_key nulls_not_distinct);
my @shapes = (
	lower_index => { chance => 0.12, make => sub { shift->column('id')->{type} = 'text'; return } },
	identity_key => { chance => 0.12, avoid => ['lower_index'], make => \&identity_key },
	partial_index => { chance => 0.15, make => \&closable },
	deferrable_key => { chance => 0.12, avoid => [qw(lower_index partial_index)], make => sub { return } },
	nulls_not_distinct => { chance => 0.12, since => 15, make => \&nulls_not_distinct },
	view => { chance => 0.25, make => sub { return } },
	view_condition => { chance => 0.5, needs => ['view'], make => \&closable },
	hidden_column => {
		chance => 0.5,
		needs => [qw(view view_condition)],
		make => sub { shift->column('closed')->{role} = 'hidden'; return } },
	dropped_column => {
		chance => 0.4,
		make => sub { shift->{dropped} = 1; return 'ALTER TABLE <table> DROP gone' } },
	generated_column => {
		chance => 0.3,
		make => sub {
			shift->add_column(name => 'twice', type => 'integer', more => 'GENERATED ALWAYS AS (ver * 2) STORED');
		} },
	identity_column => {
		chance => 0.25,
		make => sub {
			my ($table) = @_;
			$table->{constraint} = 'UNIQUE';
			$table->add_column(name => 'serial', type => 'bigint', more => 'GENERATED ALWAYS AS IDENTITY PRIMARY KEY');
		} },
	unique_column => {
		chance => 0.2,
		make => sub { shift->add_column(name => 'slug', type => 'integer', role => 'unique', more => 'UNIQUE') } },
	cascade => { chance => 0.2, avoid => [@unreferable], make => sub { self_reference(shift, 'CASCADE') } },
	set_null => {
		chance => 0.2,
		avoid => [ @unreferable, 'cascade' ],
		make => sub { self_reference(shift, 'SET NULL') } },
	no_action => {
		chance => 0.2,
		avoid => [ @unreferable, qw(cascade set_null) ],
		make => sub { self_reference(shift, 'NO ACTION') } },
	partitions => {
		chance => 0.55,
		avoid => [qw(identity_key identity_column unique_column cascade set_null no_action)],
		make => \&partitions },
	inheritance => { chance => 0.35, avoid => [qw(partitions identity_column)], make => \&heir },
	redirecting_trigger => {
		chance => 0.7,
		needs => ['inheritance'],
		make => sub { trigger('redirect', 'BEFORE INSERT', for_one_key(shift, 'NEW'), 'redirect') } },
	skipping_trigger => {
		chance => 0.3,
		make => sub {
			my ($table) = @_;
			return map { trigger("skip_$_", "BEFORE $_", for_one_key($table, $_ eq 'INSERT' ? 'NEW' : 'OLD'), 'skip') }
			  qw(INSERT UPDATE DELETE);
		} },
	deleting_trigger => {
		chance => 0.15,
		make => sub {
			my ($table) = @_;
			return trigger('delete_too', 'AFTER DELETE', 'FOR EACH ROW', 'delete_where',
				literal($table->matches({ id => $table->any_id })));
		} },
	changing_trigger => {
		chance => 0.3,
		make => sub { trigger('change', 'BEFORE INSERT OR UPDATE', 'FOR EACH ROW', 'change') } },
	logging_trigger => {
		chance => 0.4,
		make => sub {
			# A new row whose unique value is still taken is tried again, and so are its BEFORE triggers.
			my $when = shift->has('unique_column') ? 'AFTER' : pick(qw(BEFORE AFTER));
			return trigger('log', "$when $writes", 'FOR EACH ROW', 'log_row');
		} },
	transition_tables => {
		chance => 0.25,
		make => sub {
			return map {
				trigger("log_$_", "AFTER $_", 'REFERENCING ' . (/DELETE/ ? 'OLD' : 'NEW') . ' TABLE written',
					'log_statement')
			} qw(INSERT UPDATE DELETE);
		} },
	statement_trigger => {
		chance => 0.4,
		make => sub { trigger('pass', pick(qw(BEFORE AFTER)) . " $writes", 'FOR EACH STATEMENT', 'pass') } },
	calling_trigger => {
		chance => 0.25,
		make => sub { trigger('call_back', "AFTER $writes", 'FOR EACH ROW', 'call_back') } },
);

sub limit_shapes
{
	my ($version) = @_;

	@shapes = pairgrep { $version >= ($b->{since} // 0) } @shapes;
	return;
}

sub shape_names { return pairkeys @shapes }

# Gives the table some shapes, "first" among them, and returns their SQL.
sub add_shapes
{
	my ($table, $first) = @_;
	my %all = @shapes;
	my %wanted = map { $_ => 1 } $first, @{ $all{$first}{needs} // [] };
	my %barred = map { $_ => 1 } map { @{ $all{$_}{avoid} // [] } } keys %wanted;
	my $has = $table->{shapes} = {};
	my @sql;

	for my $pair (pairs @shapes)
	{
		my ($name, $shape) = @$pair;

		next if $barred{$name} || !($wanted{$name} || chance($shape->{chance}));
		next if grep { $has->{$_} } @{ $shape->{avoid} // [] };
		next if grep { !$has->{$_} } @{ $shape->{needs} // [] };
		$has->{$name} = 1;
		push @sql, $shape->{make}->($table);
	}
	return @sql;
}

1;
