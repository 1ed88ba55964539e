# Until the extension is updated, sessions with the last release's library may run beside ours.
# The two keep a lane awake in different ways, and neither may leave the other's task parked.
use strict;
use warnings;

use Programs qw(output_of);
use Released qw(with_released_library);
use Session;
use Test::More;
use TestNode qw(start_node);

my $node = with_released_library(sub { start_node('both') });
my $library = output_of(qw(pg_config --pkglibdir)) . '/idempotency';

# A session loads the library of the functions that it calls.
$node->safe_psql('postgres', <<~"SQL");
	CREATE SCHEMA newest;
	SELECT replace(replace(pg_get_functiondef(oid), 'FUNCTION idempotency.', 'FUNCTION newest.'), probin, '$library')
	FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND proname IN ('submit', 'take', 'complete') \\gexec
	SQL

my %schemas = (old => 'idempotency', new => 'newest');
my %sessions;
for my $role (qw(submitter finisher worker))
{
	for my $age (keys %schemas)
	{
		$sessions{$role}{$age} = Session->new($node);
		$sessions{$role}{$age}->query("SET search_path = $schemas{$age}");
	}
}
is(join(' ', map { $sessions{worker}{$_}->ask(qq{SELECT state FROM submit('$_', 'k', stop_when => '"\$ > 1"')}) } qw(old new)),
	'22023 queued', 'the sessions have different libraries');

my $lanes = 0;

# The letters are the steps: the next task is Submitted, the first is Finished, and each commits.
sub next_task_after
{
	my ($steps, @ages) = @_;
	my ($submitter, $finisher, $worker) = map { $sessions{$_}{ shift @ages } } qw(submitter finisher worker);
	my $queue = 'q' . ++$lanes;
	my $take = "SELECT key, fence FROM take('$queue', '1 hour')";
	my ($fence) = $worker->query("SELECT submit('$queue', 'first', lane => 'l'); $take") =~ /(\d+)\z/;
	my %step = (
		S => [ $submitter, "BEGIN; SELECT submit('$queue', 'next', lane => 'l')" ],
		F => [ $finisher, "BEGIN; SELECT complete('$queue', 'first', '1', $fence)" ],
		s => [ $submitter, 'COMMIT' ],
		f => [ $finisher, 'COMMIT' ]);
	my $taken = '';

	for (split //, $steps)
	{
		$step{$_}[0]->query($step{$_}[1]);
		$taken .= $worker->query($take);
	}
	return $taken =~ s/\|\d+//r;
}

for my $ages (map { [split] } glob '{old,new}\ {old,new}\ {old,new}')
{
	is(join(' ', map { next_task_after($_, @$ages) } qw(SFsf SFfs FSsf FSfs SsFf FfSs)),
		join(' ', ('next') x 6), "submitter, finisher and worker: @$ages");
}

$_->quit for map { values %$_ } values %sessions;
done_testing();
