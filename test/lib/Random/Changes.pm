# What changes between calls: the table, the types of its columns, and the session's settings.
package Random::Changes;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(pairs);

use Random::Dice qw(chance pick);
use Random::Types qw(any_type good_value);

our @EXPORT_OK = qw(any_ddl any_setting);

my @settings = (
	extra_float_digits => [ -10, -3, 0, 3 ],
	DateStyle => [ 'ISO, MDY', 'German', 'SQL, DMY', 'Postgres, MDY' ],
	IntervalStyle => [qw(postgres iso_8601 sql_standard postgres_verbose)],
	bytea_output => [qw(hex escape)],
	TimeZone => [qw(UTC America/Lima Asia/Kathmandu)],
	search_path => [ q{}, 'public', 'twin, odd, public', 'idempotency, pg_catalog' ],
	plan_cache_mode => [qw(auto force_generic_plan force_custom_plan)],
	enable_seqscan => [qw(on off)],
	enable_nestloop => [qw(on off)],
	work_mem => [qw(64kB 4MB)],
);

sub any_setting
{
	my ($name, $values) = @{ pick(pairs @settings) };
	return sprintf q{SELECT set_config('%s', '%s', %s)}, $name, pick(@$values), chance(0.2) ? 'true' : 'false';
}

# Triggers name the other columns.
sub loose_column
{
	my ($table, @roles) = @_;
	return pick(grep { $_->{name} =~ /\d/ } $table->columns_for(@roles));
}

sub add_column
{
	my ($table) = @_;
	my ($name, $type) = ($table->new_name, any_type());
	my $default = chance(0.5) ? 'DEFAULT ' . good_value($type)->{sql} : q{};

	$table->add_column(name => $name, type => $type, role => 'data');
	return qq{ALTER TABLE <table> ADD "$name" $type $default};
}

sub drop_column
{
	my ($table) = @_;
	my $column = loose_column($table, 'data') or return add_column($table);

	@{ $table->{columns} } = grep { $_ != $column } @{ $table->{columns} };
	return qq{ALTER TABLE <table> DROP "$column->{name}"};
}

sub rename_column
{
	my ($table) = @_;
	my $column = loose_column($table, qw(data counter));
	my $old = $column->{name};

	$column->{name} = $table->new_name;
	return qq{ALTER TABLE <table> RENAME "$old" TO "$column->{name}"};
}

sub retype_column
{
	my ($table) = @_;
	my $column = loose_column($table, 'data') or return add_column($table);
	my $type = $column->{type} = any_type();

	return qq{ALTER TABLE <table> ALTER "$column->{name}" DROP DEFAULT, ALTER "$column->{name}" TYPE $type USING }
	  . good_value($type)->{sql};
}

sub change_default
{
	my $default = shift->column('n')->{default} = 1 + int rand 20;
	return "ALTER TABLE <table> ALTER n SET DEFAULT $default";
}

# Another table takes the old name, to catch a write that goes by name.
sub rename_table
{
	my ($table) = @_;
	my $old = $table->{name};

	$table->{name} = 't' . ++$table->{names};
	return ("ALTER TABLE <table> RENAME TO $table->{name}", "CREATE TABLE <schema>.$old (id point)");
}

sub rename_schema
{
	my ($table) = @_;

	$table->{suffix} = $table->{suffix} ? q{} : '_2';
	return "ALTER SCHEMA <schema> RENAME TO <side>$table->{suffix}";
}

sub rebuild_index
{
	my ($table) = @_;

	return 'REINDEX INDEX <schema>.the_key' if $table->column('parent');
	return ($table->drop_key, $table->create_key(reverse @{ $table->{key} }));
}

# No call can do this through a view that hides the column.
sub close_rows
{
	my ($table) = @_;
	return q{UPDATE <table> SET closed = '2026-01-01' WHERE } . $table->matches({ id => $table->any_id });
}

sub replace_check
{
	my $limit = pick(50, 100, 200);
	return pick(
		'CREATE OR REPLACE FUNCTION odd.is_small(bigint) RETURNS boolean LANGUAGE '
		  . pick("plpgsql AS 'BEGIN RETURN <test>; END'", "sql AS 'SELECT <test> FROM odd.numbers LIMIT 1'") =~
		  s/<test>/odd.hook() AND \$1 BETWEEN 0 AND $limit/r,
		'ALTER FUNCTION odd.is_number(text) ' . pick('STRICT', 'CALLED ON NULL INPUT'));
}

sub alter_domain
{
	my ($domain, $refused) = @{ pick([ 'odd.small', 60 ], [ 'odd.digits', q{'22'} ], [ 'odd.noted', q{'c'} ]) };

	return ("ALTER DOMAIN $domain DROP CONSTRAINT IF EXISTS extra",
		chance(0.6) ? "ALTER DOMAIN $domain ADD CONSTRAINT extra CHECK (VALUE <> $refused) NOT VALID" : ());
}

sub alter_composite
{
	return ('ALTER TYPE odd.pair DROP ATTRIBUTE IF EXISTS e', 'ALTER TYPE odd.pair ADD ATTRIBUTE e odd.digits');
}

sub housekeep { return pick('ANALYZE <table>', 'DISCARD PLANS', 'TRUNCATE <table>, <schema>.log') }

# Changes what is known of the table, and returns the statements, in terms of its names before.
sub any_ddl
{
	my ($table) = @_;

	return pick(
		\&add_column, \&drop_column, \&rename_column, \&retype_column, \&change_default, \&rename_table,
		\&rename_schema, \&rebuild_index, \&replace_check, \&alter_domain, \&alter_composite, \&housekeep,
		$table->column('closed') ? (\&close_rows) x 4 : ()
	)->($table);
}

1;
