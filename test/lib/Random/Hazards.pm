# What can happen in the middle of a call. A hazard is a hash of:
#   action  SQL that one of the table's checks or triggers runs
#   ends    the error that must then end the call
#   repair  SQL that undoes the action, and then the call may instead end with any clean error
#   undone  a query that tells whether the action has been rolled back
package Random::Hazards;

use strict;
use warnings;

use Exporter qw(import);

use Random::Calls qw(table_call);
use Random::Dice qw(chance pick weighted);
use Random::Types qw(literal);

our @EXPORT_OK = qw(any_hazard);

sub cancel
{
	return { name => 'cancels', action => 'SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)', ends => '57014' };
}

sub error
{
	my (undef, $call) = @_;

	return cancel() if $call->{catches_errors};
	return { name => 'errors from inside', action => q{DO 'BEGIN RAISE SQLSTATE ''ODD00''; END'}, ends => 'ODD00' };
}

# Another call, or the same one under other keys, which is undone. It may first invalidate what
# the outer call has cached and is still using.
sub nested_call
{
	my ($twin, $call) = @_;
	my $table = $twin->table;
	my $sql = (chance(0.5) ? $call : table_call($twin))->{sql} =~ s/'trial'/'nested'/gr;
	my $invalidation = pick(q{}, q{}, 'DISCARD PLANS;', 'GRANT SELECT ON <table> TO PUBLIC;',
		'ALTER DOMAIN odd.digits DROP DEFAULT; ALTER DOMAIN odd.small DROP DEFAULT;');

	return {
		name => 'nested calls',
		action => $table->on('tested', $invalidation) . 'SELECT odd.try(' . literal($sql) . ', true)' };
}

# Another schema, with a table of its own, takes the name of the one being written.
sub swap_schema
{
	my ($twin, $call) = @_;
	my $table = $twin->table;

	return nested_call($twin, $call) unless $call->{by_oid};
	return {
		name => 'swapped schemas',
		action => $table->on('tested',
			'ALTER SCHEMA <schema> RENAME TO away; CREATE SCHEMA <schema>; '
			  . "CREATE TABLE <table> (LIKE away.$table->{name} INCLUDING ALL)"),
		undone => q{SELECT to_regnamespace('away') IS NULL},
		repair => $table->on('tested', 'DROP SCHEMA <schema> CASCADE; ALTER SCHEMA away RENAME TO <schema>') };
}

sub any_hazard
{
	my ($twin, $call) = @_;
	return weighted(\&cancel => 3, \&error => 2, \&nested_call => 4, \&swap_schema => 2)->($twin, $call);
}

1;
