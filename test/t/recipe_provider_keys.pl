# The worker of docs/provider-keys.md charges once, wherever it dies or stalls.
use strict;
use warnings;

use Editions   qw(on_both_editions);
use Examples   qw(start_provider http effects hold let_go);
use IPC::Open2 qw(open2);
use Manual     qw(code_blocks);
use Programs   qw($PYTHON use_database wait_until);
use Test::More;
use TestNode qw(start_node await_waiters);

my $node        = start_node('provider_keys');
my ($functions) = code_blocks('docs/provider-keys.md', 'sql');
my ($worker)    = code_blocks('docs/provider-keys.md', 'python');
my ($db, $to_workers, $from_workers);

# The present invoice. Its amount is its id, which tells its charges from the others'.
my $id = 0;

sub new_invoice
{
	my ($answer) = @_;

	$id++;
	$db->query("INSERT INTO invoices VALUES ($id, $id, 'card-$id')");
	http(PUT => "$ENV{PROVIDER_URL}/decline/card-$id") if $answer eq 'refusal';
	return;
}

sub top_up_card { return http(DELETE => "$ENV{PROVIDER_URL}/decline/card-$id") }
sub make_due    { return $db->query("UPDATE invoices SET due_at = now() WHERE id = $id") }

sub end_lease
{
	return $db->query(q{SELECT idempotency.renew(scope, key, fence, '1 microsecond') FROM idempotency.pending WHERE state = 'running'});
}

sub start_worker
{
	my ($mishap) = @_;
	return print {$to_workers} "$id ", $mishap // 'none', "\n";
}

sub next_report
{
	local $SIG{ALRM} = sub { die "no worker has answered\n" };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	chomp(my $report = readline($from_workers) // die "the workers have exited\n");
	alarm 0;
	return $report;
}

sub collect
{
	my ($mishap) = @_;

	start_worker($mishap);
	return next_report();
}

# Returns the process id of a worker that waits at the step.
sub stall_at
{
	my ($step) = @_;
	my $pid = collect($step);

	return $pid =~ /\A[1-9]\d{0,8}\z/ && getpgrp($pid) == getpgrp ? $pid : die "the worker did not reach $step: $pid\n";
}

sub charges { return grep { $_->{request}{cents} == $id } effects('/charges') }

sub is_paid_once
{
	my ($refusals, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($db->query("SELECT coalesce(charge_id, 'unpaid'), refusals FROM invoices WHERE id = $id"),
		join(' and ', map { $_->{id} } charges()) . "|$refusals", $name);
}

# Another worker takes over. If that ends in a refusal, the customer makes a further try succeed.
sub take_over
{
	my ($answer) = @_;

	end_lease();
	collect();
	return if $answer ne 'refusal';
	top_up_card();
	make_due();
	return collect();
}

sub check_tries
{
	new_invoice('refusal');
	is(collect(), 'done', 'a refusal is recorded');
	top_up_card();
	collect();
	is(scalar charges(), 0, 'the next try waits until it is due');
	my $old_key = $db->query("SELECT run_id FROM idempotency.lookup('charges', '$id:0')");
	my %repeat  = (headers => { 'Idempotency-Key' => $old_key }, content => qq({"card": "card-$id", "cents": $id}));
	is(http(POST => "$ENV{PROVIDER_URL}/charges", \%repeat)->{status}, 402, 'the provider replays the refusal for the old key');
	make_due();
	collect();
	is_paid_once(1, 'a new key succeeds');
	$db->query(q{SELECT idempotency.forget_scope('charges')});
	collect();
	is_paid_once(1, 'a paid invoice is not charged after its keys are gone');

	new_invoice('payment');
	kill KILL => stall_at('before-call');
	is(collect(), 'ID002', 'a second worker is turned away during a lease');
	$db->query("UPDATE invoices SET card = 'another' WHERE id = $id");
	take_over('payment');
	is(join(' ', map { $_->{request}{card} } charges()), "card-$id", 'a try keeps its card');

	new_invoice('refusal');
	collect();
	$db->query("UPDATE invoices SET card = 'another', due_at = now() WHERE id = $id");
	collect();
	is(join(' ', map { $_->{request}{card} } charges()), 'another', 'the next try uses the new card');
	return;
}

sub check_mishaps
{
	my ($answer) = @_;
	my $refusals = $answer eq 'refusal' ? 1 : 0;

	for my $step (qw(before-call after-call after-record))
	{
		new_invoice($answer);
		kill KILL => stall_at($step);
		take_over($answer);
		is_paid_once($refusals, "$answer, death $step: one charge");
	}
	for my $step (qw(before-call after-call))
	{
		new_invoice($answer);
		my $stalled = stall_at($step);
		take_over($answer);
		kill USR1 => $stalled;
		is(next_report(), 'ID003', "$answer, stall $step: the late worker records nothing");
		is_paid_once($refusals, "$answer, stall $step: one charge");
	}

	new_invoice($answer);
	is(collect('500'), 'HTTPError', "$answer behind a server error: the worker gives up");
	take_over($answer);
	is_paid_once($refusals, "$answer behind a server error: one charge");
	return;
}

sub check_lost_replies
{
	new_invoice('payment');
	hold('/charges');
	start_worker();
	wait_until('the card is charged', \&charges);
	let_go('/charges');
	is(next_report(), 'RemoteDisconnected', 'the provider charges, and drops the connection');
	take_over('payment');
	is_paid_once(0, 'the next worker records that charge');

	new_invoice('payment');
	my $refusal = $db->query("SELECT format('SELECT record_refusal($id, %L, %s)', key, fence) FROM start_charge($id)");
	$db->query($refusal);
	make_due();
	kill KILL => stall_at('after-call');
	$db->query($refusal);
	make_due();
	take_over('payment');
	is_paid_once(1, 'a refusal that is recorded again does not end the next try');
	return;
}

# The second worker has read the invoice before the first one's record is committed.
sub check_race
{
	my ($record, $first) = @_;

	new_invoice('payment');
	$first->query("SELECT key, fence FROM start_charge($id) \\gset\nBEGIN; SELECT $record" =~ s/ID/$id/r);
	start_worker();
	await_waiters($node, 1);
	$first->query('COMMIT');
	is(next_report(), 'done', "a worker waits for $record");
	is(scalar charges(), 0, 'and then leaves the finished try alone');
	return;
}

sub check_settling
{
	my ($policy) = $functions =~ /^(SELECT idempotency\.configure.*)/m;

	$db->query($policy =~ s/23 hours/1 microsecond/r);
	new_invoice('payment');
	kill KILL => stall_at('after-call');
	end_lease();
	is(collect(), 'ID004', 'a try is not repeated once the provider may have forgotten its key');

	my ($charge) = charges();
	$db->query(<<~"SQL");
		SELECT key, fence FROM idempotency.take_key('charges', '$id:0', '1 minute', settle => true) \\gset
		SELECT record_payment($id, :'key', :fence, '$charge->{id}')
		SQL
	is_paid_once(0, 'it can be settled');
	return;
}

sub check_recipe
{
	my ($connect, $database) = @_;

	$db = $connect->();
	$db->query($functions);
	use_database($node->port, $database);
	my $pid = open2($from_workers, $to_workers, $PYTHON, 'test/lib/charge_workers.py', $worker);

	check_tries();
	check_mishaps($_) for qw(payment refusal);
	check_lost_replies();
	check_race($_, $connect->()) for q{record_payment(ID, :'key', :fence, 'ch_1')}, q{record_refusal(ID, :'key', :fence)};
	check_settling();

	close $to_workers or die "close: $!\n";
	waitpid $pid, 0;
	return;
}

start_provider();
on_both_editions($node, \&check_recipe);

done_testing();
