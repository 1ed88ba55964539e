# Random calls of the increments, add_batch and advance, with their oracles.
package Random::CounterCalls;

use strict;
use warnings;

use Digest::MD5 qw(md5_hex);
use Exporter qw(import);
use List::Util qw(max shuffle uniq);

use Random::Dice qw(chance pick);
use Random::Twin qw(insert_sql json_of names raise update_sql);
use Random::Types qw(delta good_value literal);

our @EXPORT_OK = qw(add_batch_call add_call add_work increment_batch_call increment_call increment_stream_call);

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

# A batch, in which some events have a "min" or a "max". The types left out have no order, or have equal
# values that look different, of which either may be kept.
sub any_events
{
	my ($table) = @_;
	my @events = map { any_event($table) } 0 .. rand 5;
	my $column = pick(grep { $_->{type} !~ /point|numeric|interval|json|public/ } $table->columns_for('data'));
	my $operation = pick(qw(min max));

	for my $event (@events)
	{
		my $value = $column && chance(0.4) ? good_value($column->{type}) : next;
		$event = { %$event, $operation => { $column->{name} => $value } } if $value->{json} ne 'null';
	}
	return @events;
}

sub parts
{
	my ($event) = @_;
	return grep { $event->{$_} } qw(match deltas min max);
}

# The events as an SQL literal, with their keys or positions if "label" names one of those.
sub array_of
{
	my ($label, @events) = @_;
	my @objects;

	for my $event (@events)
	{
		my @members = map { qq{"$_": } . json_of($event->{$_}) } parts($event);
		push @objects, '{' . join(', ', @members, $label ? qq{"$label": "$event->{$label}"} : ()) . '}';
	}
	return literal('[' . join(', ', @objects) . ']');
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
	return md5_hex($table->on('tested', '<target>' . array_of(undef, $event)) =~ s/\.0+\b//gr);
}

sub read_event
{
	my ($twin, $event) = @_;

	$twin->read_values(map { $event->{$_} // () } qw(match min max));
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
	for my $operation (qw(min max))
	{
		my @given = map { $_->{$operation} // () } @events or next;
		my ($name) = names($given[0]);
		my $values = join ', ', $stored ? qq{"$name"} : (), map { $_->{$name}{sql} } @given;

		$sums{$name} = { sql => ($operation eq 'min' ? 'least' : 'greatest') . "($values)" };
		$moves ||= $stored && $twin->holds(qq{odd.json("$name") IS DISTINCT FROM odd.json($sums{$name}{sql})}, $match);
	}

	# A trigger may skip an update that changes nothing.
	return $twin->ask(update_sql(\%sums, $table->finds($match))) if $stored && !$moves;
	$twin->write_together(($stored ? update_sql(\%sums, $table->finds($match)) : insert_sql({ %$match, %sums })) => 1);
	return;
}

sub state_of
{
	my ($twin, $event) = @_;
	my $members = join ', ', map { qq{'$_', odd.json("$_")} } map { names($_) } @$event{ parts($event) };

	return $twin->ask("SELECT jsonb_build_object($members) FROM <table> WHERE " . $twin->table->finds($event->{match}));
}

sub apply
{
	my ($twin, $create, @events) = @_;
	my $table = $twin->table;

	read_event($twin, $_) for @events;
	for my $identity (uniq map { $table->identity($_->{match}) } @events)
	{
		write_sum($twin, $create, grep { $table->identity($_->{match}) eq $identity } @events);
	}
	return;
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
	apply($twin, $create, @new);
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
	my @events = any_events($twin->table);
	my $create = chance(0.9);

	return {
		sql => q{SELECT string_agg(concat(applied, state), ' ') FROM idempotency.increment_batch(<scope>, '<target>', }
		  . sprintf(q{%s, create_missing => %s)}, array_of('key', @events), $create ? 'true' : 'false'),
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

# The twin keeps a stream's position as the attempt of a key. Returns the position from before.
sub advance
{
	my ($twin, $upto, $after) = @_;
	my $stream = $twin->key('stream');
	my $before = $stream->{state} eq 'missing' ? -1 : $stream->{attempt};

	raise('ID011') if $before < $after;
	$twin->set_key('stream', state => 'stream', attempt => $upto) if $upto > $before;
	return $before;
}

# The position that a batch follows: mostly the stream's or one before it, and sometimes a gap.
sub any_after
{
	my ($twin) = @_;
	return max(-1, $twin->key('stream')->{attempt} + pick(-2, -1, 0, 0, 0, 1));
}

sub increment_stream_call
{
	my ($twin) = @_;
	my $upto = my $after = any_after($twin);
	my @events = map { +{ %$_, position => ++$upto } } any_events($twin->table);
	my @sent = shuffle(@events, chance(0.3) ? pick(@events) : ());

	return {
		sql => q{SELECT idempotency.increment_stream(<scope>, 'stream', '<target>', }
		  . array_of('position', @sent) . ", $after)::text",
		several => @events > 1,
		by_oid => 1,
		oracle => sub {
			$twin->enter('increment_stream');
			my $before = advance($twin, $upto, $after);
			my @new = grep { $_->{position} > $before } @events;

			apply($twin, 1, @new);
			return sprintf '(%d,%d)', scalar @new, @sent - @new;
		} };
}

sub add_batch_call
{
	my ($twin) = @_;
	my $after = any_after($twin);
	my $upto = $after + 2;
	my @events = any_events($twin->table);

	return {
		sql => "SELECT CASE WHEN idempotency.advance(<scope>, 'stream', $upto, $after) < $upto THEN "
		  . q{(SELECT string_agg(s::text, ' ') FROM idempotency.add_batch('<target>', } . array_of(undef, @events) . ') s) END',
		several => @events > 1,
		oracle => sub {
			$twin->enter('advance');
			return q{} if advance($twin, $upto, $after) >= $upto;
			$twin->enter('add_batch');
			apply($twin, 1, @events);
			return join q{ }, map { state_of($twin, $_) } @events;
		} };
}

1;
