# Random calls of increment, increment_batch and add, with their oracles.
package Random::CounterCalls;

use strict;
use warnings;

use Digest::MD5 qw(md5_hex);
use Exporter qw(import);
use List::Util qw(uniq);

use Random::Dice qw(chance pick);
use Random::Twin qw(insert_sql json_of names raise update_sql);
use Random::Types qw(delta);

our @EXPORT_OK = qw(add_call add_work increment_batch_call increment_call);

# Events come again, as they were or with their key reused for another.
sub any_event
{
	my ($table) = @_;
	my @counters = $table->columns_for('counter');
	my $past = pick(@{ $table->{events} });
	my $event = { key => 'event ' . int rand 1e6, match => $table->any_key };

	return $past if $past && chance(0.2) && !grep { !$table->column($_) } names($past->{deltas});
	$event->{key} = $past->{key} if $past && chance(0.04);
	$event->{deltas}{ $_->{name} } = { json => chance(0.02) ? '0.125' : delta($_->{type}) }
	  for pick(@counters), pick(@counters);
	push @{ $table->{events} }, $event;
	return $event;
}

sub arguments
{
	my ($event) = @_;
	return sprintf q{'<target>', '%s', '%s'}, json_of($event->{match}), json_of($event->{deltas});
}

# 1.0 and 1.00 are the same request.
sub request
{
	my ($table, $event) = @_;
	return md5_hex($table->on('tested', arguments($event)) =~ s/\.0+\b//gr);
}

sub read_event
{
	my ($twin, $event) = @_;

	$twin->read_values($event->{match});
	for my $name (names($event->{deltas}))
	{
		raise('22003') if $event->{deltas}{$name}{json} eq '0.125' && $twin->table->type_of($name) ne 'float8';
	}
	return;
}

# Writes the sum of one row's events. Floats are added as the decimals that they print as.
sub write_sum
{
	my ($twin, $create, @events) = @_;
	my $table = $twin->table;
	my $match = $events[0]{match};
	my $stored = $twin->exists_once($match);
	my (%sums, $moves);

	raise('P0002') unless $stored || $create;
	for my $name (uniq map { names($_->{deltas}) } @events)
	{
		my $sum = $twin->ask('SELECT ' . join ' + ', map { $_->{json} } map { $_->{deltas}{$name} // () } @events);
		my $start = $stored ? qq{odd.json("$name")::numeric} : $table->column($name)->{default} // 0;

		$moves ||= $sum != 0;
		$sums{$name} = { sql => "coalesce($start, 0) + $sum" };
	}
	return if $stored && !$moves;
	$twin->write_together(($stored ? update_sql(\%sums, $table->finds($match)) : insert_sql({ %$match, %sums })) => 1);
	return;
}

sub state_of
{
	my ($twin, $event) = @_;
	my $members = join ', ', map { qq{'$_', odd.json("$_")} } map { names($_) } @$event{qw(match deltas)};

	return $twin->ask("SELECT jsonb_build_object($members) FROM <table> WHERE " . $twin->table->finds($event->{match}));
}

# Returns each event's "applied" and "state".
sub increment
{
	my ($twin, $create, @events) = @_;
	my $table = $twin->table;
	my (@new, @applied);

	for my $event (@events)
	{
		my $is_new = $twin->key($event->{key}, request($table, $event))->{state} eq 'missing';

		push @applied, $is_new ? 't' : 'f';
		next unless $is_new;
		push @new, $event;
		$twin->set_key($event->{key}, state => 'completed', request => request($table, $event));
	}
	read_event($twin, $_) for @new;
	for my $identity (uniq map { $table->identity($_->{match}) } @new)
	{
		write_sum($twin, $create, grep { $table->identity($_->{match}) eq $identity } @new);
	}
	$twin->set_key($_->{key}, result => state_of($twin, $_)) for @new;
	return join q{ }, map { shift(@applied) . $twin->key($_->{key})->{result} } @events;
}

sub increment_call
{
	my ($twin) = @_;
	my $event = any_event($twin->table);
	my $create = chance(0.85);

	return {
		sql => sprintf(
			q{SELECT concat(applied, state) FROM idempotency.increment(<scope>, '%s', %s, create_missing => %s)},
			$event->{key}, arguments($event), $create ? 'true' : 'false'),
		by_oid => 1,
		oracle => sub { $twin->enter('increment'); increment($twin, $create, $event) } };
}

sub increment_batch_call
{
	my ($twin) = @_;
	my @events = map { any_event($twin->table) } 0 .. rand 5;
	my $create = chance(0.9);
	my $json = join ', ',
	  map { sprintf '{"key": "%s", "match": %s, "deltas": %s}', $_->{key}, json_of($_->{match}), json_of($_->{deltas}) }
	  @events;

	return {
		sql => q{SELECT string_agg(concat(applied, state), ' ') FROM idempotency.increment_batch(<scope>, '<target>', }
		  . sprintf(q{'[%s]', create_missing => %s)}, $json, $create ? 'true' : 'false'),
		several => @events > 1,
		by_oid => 1,
		oracle => sub { $twin->enter('increment_batch'); increment($twin, $create, @events) } };
}

# A call of add, for a transaction that holds a key.
sub add_work
{
	my ($twin) = @_;
	my $event = any_event($twin->table);

	return {
		sql => 'SELECT idempotency.add(' . arguments($event) . ')::text',
		oracle => sub {
			$twin->enter('add');
			read_event($twin, $event);
			write_sum($twin, 1, $event);
			return state_of($twin, $event);
		} };
}

# Only outside a transaction block is it certain that no key is held.
sub add_call
{
	my ($twin) = @_;

	return increment_call($twin) if $twin->script->in_transaction;
	return { sql => add_work($twin)->{sql}, oracle => sub { $twin->enter('add'); raise('ID003') } };
}

1;
