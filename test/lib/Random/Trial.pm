# Puts one random table through calls, DDL, settings and rollbacks in one session, and compares it
# with its twin after every call. It dies at the first difference.
package Random::Trial;

use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils qw(slurp_file);
use Storable qw(dclone);

use Random::Calls qw(any_call table_call);
use Random::Changes qw(any_ddl any_setting);
use Random::Dice qw(chance pick weighted);
use Random::Hazards qw(any_hazard);
use Random::Table;
use Random::Twin;
use Random::Types qw(literal);

my $fixture = slurp_file(dirname(__FILE__) . '/fixture.sql');

# The errors of which any may come first, when a call has several rows that are wrong.
my $row_error = qr/^ERROR (?:09000|21000|22003|23...|27000|ID00[68]|P0002)$/;

# Takes a "script", a "shape" to include, and "counts" to add to.
sub new
{
	my ($class, %self) = @_;
	return bless { %self, table => Random::Table->new($self{shape}), step_start => 0 }, $class;
}

sub run
{
	my ($self, $steps) = @_;
	my ($script, $table) = @$self{qw(script table)};

	$script->run($fixture);
	for my $side (qw(tested twin))
	{
		$script->run($table->on($side, $_)) for @{ $table->{setup} };
	}
	$self->{counts}{$_}++ for 'tables', map { "shape $_" } keys %{ $table->{shapes} };
	$self->{steps} = $steps;
	$self->step(0) while $self->{steps} > 0;
	return;
}

# The table as it was created, and the SQL of the latest step.
sub summary
{
	my ($self) = @_;
	my @lines = $self->{script}->lines;
	my @setup = map { s/<target>/tested.v/gr =~ s/<table>/tested.t/gr =~ s/<schema>/tested/gr } @{ $self->{table}{setup} };

	return join q{}, map { "$_;\n" } @setup, '-- ...', @lines[ $self->{step_start} .. $#lines ];
}

sub step
{
	my ($self, $depth) = @_;
	my $kind = weighted(call => 55, risky_call => 22, timeout => 2, ddl => 7, setting => 7, block => $depth < 3 ? 8 : 0);

	$self->{steps}--;
	$self->{step_start} = () = $self->{script}->lines;
	$self->$kind($depth);
	return;
}

# A transaction or a savepoint around some steps.
sub block
{
	my ($self, $depth) = @_;
	my $before = dclone($self->{table});
	my $keep = chance(0.6);

	$self->{script}->begin;
	$self->step($depth + 1) for 0 .. rand($depth ? 4 : 14);
	$self->{script}->end($keep);
	$self->{table} = $before unless $keep;
	$self->{counts}{rollbacks}++ unless $keep;
	$self->compare;
	return;
}

sub setting
{
	my ($self) = @_;

	$self->{script}->run(any_setting());
	$self->{counts}{settings}++;
	return;
}

# DDL that the twin refuses is left out. Any other must work on the tested table too.
sub ddl
{
	my ($self) = @_;
	my ($script, $table) = @$self{qw(script table)};
	my $changed = dclone($table);
	my $accepted = 1;

	$script->begin;
	my @statements = any_ddl($changed);

	# A view would stand in the way of most changes to a column. Others leave it and its plans be.
	my $new_view = grep { /^ALTER TABLE <table> .*"/ } @statements;

	for my $sql ($new_view ? ($table->drop_view, @statements, $changed->create_view) : @statements)
	{
		$accepted = $script->attempt($table->on('twin', $sql) =~ s/<side>/twin/r) !~ /^ERROR/ or last;
		$script->run($table->on('tested', $sql) =~ s/<side>/tested/r) if $sql =~ /<(?:table|target|schema)>/;
	}
	$script->end($accepted);
	$self->{table} = $changed if $accepted;
	$self->{counts}{DDL}++ if $accepted;
	return;
}

sub twin
{
	my ($self) = @_;
	return Random::Twin->new(@$self{qw(script table)});
}

# Runs a call by itself, in a savepoint, or in an exception block. Returns its answer, and whether
# what it did was kept.
sub send_call
{
	my ($self, $call) = @_;
	my $script = $self->{script};

	$self->{counts}{calls}++;
	if (chance(0.3))
	{
		my $undo = chance(0.2) ? 'true' : 'false';
		return ($script->attempt('SELECT odd.try(' . literal($call->{sql}) . ", $undo)"), $undo eq 'false');
	}
	return ($script->attempt($call->{sql}), 1) unless $script->in_transaction;

	$script->begin;
	my $answer = $script->attempt($call->{sql});
	$script->end($answer !~ /^ERROR/);
	return ($answer, 1);
}

# Runs a call that should succeed, with no savepoint of its own. PostgreSQL discards what an SQL
# function has cached when its savepoint ends, which would hide any that a later error spoils.
sub send_bare
{
	my ($self, $call) = @_;

	$self->{counts}{calls}++;
	return ($self->{script}->run($call->{sql}), 1);
}

sub agrees
{
	my ($self, $call, $answer, $expected) = @_;
	my ($error) = $answer =~ /^ERROR (\w+)$/ or return $answer eq $expected;

	# With inheritance, even one key can have two rows.
	my $several = $call->{several} || $self->{table}{shapes}{inheritance} && $expected eq 'ERROR 21000';

	return $expected =~ /^ERROR .*$error/ || $several && $answer =~ $row_error && $expected =~ $row_error;
}

sub check_answer
{
	my ($self, $twin, $call, $answer, $kept) = @_;

	die "the call raised an internal error: $answer\n" if $answer =~ /^ERROR XX/;
	my $expected = $twin->predict($call->{oracle}, $kept);
	my @functions = $twin->entered;

	die "the call answered\n  $answer\nbut plain SQL says\n  $expected\n"
	  unless $self->agrees($call, $answer, $expected);
	$self->{counts}{$_}++ for $answer =~ /^ERROR/ ? ('errors', $answer, pop(@functions) . ' failed') : ();
	$self->{counts}{"$_ succeeded"}++ for @functions;
	return;
}

sub call
{
	my ($self) = @_;
	my $twin = $self->twin;
	my $call = any_call($twin);
	my $bare = $self->{script}->in_transaction && chance(0.6) && $twin->predict($call->{oracle}, 0) !~ /^ERROR/;

	$twin->entered;
	$self->check_answer($twin, $call, $bare ? $self->send_bare($call) : $self->send_call($call));
	$self->compare;
	return;
}

# A call during which a hazard strikes, if it runs enough checks and triggers.
sub risky_call
{
	my ($self) = @_;
	my ($script, $twin) = ($self->{script}, $self->twin);
	my $call = table_call($twin);
	my $hazard = any_hazard($twin, $call);

	$script->begin if $hazard->{repair};
	$script->run(sprintf q{SELECT set_config('odd.action', %s, false) IS NULL, setval('odd.fuse', -%d)},
		literal($hazard->{action}), pick(1, 1, 1, 2, 2, 3, 5, 9));
	my ($answer, $kept) = $self->send_call($call);
	my $struck = $script->run(q{SELECT last_value >= 0, setval('odd.fuse', 1) FROM odd.fuse}) =~ /^t/;

	$self->{counts}{ $hazard->{name} }++ if $struck;

	# The action may have failed a first try at deleting, which the twin has no reason to undo.
	return $script->end(0)
	  if $struck && $kept && $answer !~ /^ERROR/ && $hazard->{undone} && $script->run($hazard->{undone}) eq 't';
	if ($struck && $hazard->{ends})
	{
		die "the call answered\n  $answer\ndespite the error $hazard->{ends}\n" if $answer ne "ERROR $hazard->{ends}";
	}
	elsif (!($struck && $hazard->{repair} && $answer =~ /^ERROR (?!XX)/))
	{
		$script->run($hazard->{repair}) if $struck && $kept && $hazard->{repair};
		$self->check_answer($twin, $call, $answer, $kept);
	}
	$self->compare;
	$script->end(0) if $hazard->{repair};
	return;
}

# The timeout comes at any moment in the call, or in the sleep after it. Either way nothing stays,
# so the rest of the trial does not depend on when.
sub timeout
{
	my ($self) = @_;
	my $script = $self->{script};
	my $call = table_call($self->twin);

	$script->begin;
	my $answer = $script->attempt(
		sprintf 'SET LOCAL statement_timeout = %d; WITH c AS (%s) SELECT c, pg_sleep(60) FROM c',
		pick(1, 1, 2, 4), $call->{sql});

	die "the call answered\n  $answer\ndespite a timeout\n" if $answer !~ /^ERROR (?!XX)/;
	$script->end(0);
	$self->{counts}{$_}++ for 'calls', $answer eq 'ERROR 57014' ? 'timeouts' : 'errors';
	$self->compare;
	return;
}

sub compare
{
	my ($self) = @_;
	my $table = $self->{table};
	my ($tested, $twin) = map { $table->on($_, q{'<table>', '<schema>.log'}) } qw(tested twin);
	my $differences = $self->{script}->run("SELECT odd.differences($tested, $twin)");

	die "the tables differ:\n$differences\n" if $differences ne q{};
	return;
}

1;
