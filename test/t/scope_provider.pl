# Under retry_for, a provider that forgets its keys charges nobody twice, and no charge is lost,
# although workers and reconcilers are killed and the service is down for longer than that memory.
use strict;
use warnings;

use List::Util qw(first);
use Test::More;
use Time::HiRes qw(sleep time);

use Provider;
use Random::Dice qw(pick);
use TestNode qw(ask start_node);
use Workers qw(run_workers crash_point);

# Seconds. The last lease may be granted just before retry_for ends, so the provider must remember
# for the sum of the two.
my ($LEASE, $RETRY_FOR, $MEMORY) = (0.3, 0.6, 1);
my $JOBS = 80;

my $node = start_node('provider');
my $provider = Provider->new(memory => $MEMORY);

# Odd jobs are leases, and even ones tasks. A stranded job's first worker dies, just before or just
# after the charge, and nobody comes back to it until the outage is over.
ask(<<~"SQL");
	SELECT configure('pay', retry_for => '$RETRY_FOR s', ttl => '$RETRY_FOR s', spent_ttl => '1 day', keep_request => true);
	CREATE TABLE jobs AS SELECT job, job % 5 = 0 AS stranded FROM generate_series(1, $JOBS) job;
	CREATE TABLE ledger (job integer, receipt integer, settled boolean);
	SELECT submit('pay', job::text, to_jsonb(job), max_attempts => 1000) FROM jobs WHERE job % 2 = 0;
	SQL

my $outage_is_over = 0;

sub book
{
	my ($db, $job, $fence, $receipt, $settled) = @_;

	$db->query("BEGIN; INSERT INTO ledger VALUES ($job, $receipt, $settled)");
	my $stored = $db->attempt("SELECT complete('pay', '$job', '$receipt', $fence)");
	die "complete answered $stored\n" unless $stored eq $receipt || $stored eq 'ID003';
	crash_point(0.07);
	$db->query('COMMIT');
	return;
}

sub grant_query
{
	my ($job) = @_;

	return "SELECT $job, fence, run_id FROM lease('pay', '$job', '$LEASE s', '$job') WHERE claimed" if $job % 2;
	return 'SELECT request, fence, run_id FROM '
	  . ($outage_is_over ? "take('pay', '$LEASE s')" : "take_key('pay', '$job', '$LEASE s')");
}

# No database can stop a worker that stalls between its grant and its request. So the request
# expires with the lease, as a real one must time out.
sub charge
{
	my ($db, $wanted) = @_;
	my $not_after = time + $LEASE;
	my $grant = $db->attempt(grant_query($wanted));

	return if $grant =~ /^(?:|ID002|ID004|ID010)$/;
	my ($job, $fence, $run_id) = $grant =~ /^(\d+)\|(\d+)\|(.+)$/ or die "the grant was $grant\n";
	my $stranded = !$outage_is_over && $job % 5 == 0;

	crash_point($stranded ? $job % 15 == 0 : 0.1);
	my $receipt = $provider->call($job, key => $run_id, not_after => $not_after, sent => sub { crash_point(0.1) });

	crash_point($stranded ? 1 : 0.1);
	return $receipt eq 'late' ? () : book($db, $job, $fence, $receipt, 'false');
}

# It learns the job from the kept request, and the outcome from the provider's books.
sub settle
{
	my ($db, $key) = @_;
	my $grant = $db->query("SELECT request, fence FROM take_key('pay', '$key', '$LEASE s', settle => true)") or return;
	my ($job, $fence) = $grant =~ /^(\d+)\|(\d+)$/ or die "take_key answered $grant\n";
	my @charges = $provider->effects;
	my $receipt = first { $charges[ $_ - 1 ] == $job } 1 .. @charges;

	crash_point(0.15);
	return book($db, $job, $fence, $receipt, 'true') if $receipt;
	my $released = $db->attempt("SELECT release('pay', '$job', $fence, '0', outcome_unknown => false)");
	die "release answered $released\n" unless $released =~ /^(?:|ID003)$/;
	return;
}

# Three workers and two reconcilers go on until every job that they may touch is in the ledger.
sub run_service
{
	my $open = "SELECT job FROM jobs LEFT JOIN pending p ON key = job::text WHERE job NOT IN (SELECT job FROM ledger) "
	  . ($outage_is_over ? '' : 'AND NOT (stranded AND coalesce(attempt, 0) > 0)');
	my $work = sub {
		my ($db, $number) = @_;

		while (my @jobs = split /\n/, $db->query($open))
		{
			if ($number <= 3) { charge($db, pick(@jobs)) }
			else { settle($db, $_) for split /\n/, $db->query("$open AND state = 'unknown' ORDER BY random() LIMIT 3") }
			sleep 0.02 if @jobs < 10 || $number > 3;
		}
	};

	return run_workers($node, count => 5, work => $work, kill_every => 0.1, max_kills => 5);
}

sub numbers { my ($sql) = @_; return [ split /\n/, ask("$sql ORDER BY 1") ] }

sub check_books
{
	my ($when) = @_;
	my @charges = $provider->effects;
	my %ledger = split /[|\n]/, ask(<<~'SQL');
		SELECT receipt, job FROM ledger WHERE (lookup('pay', job::text)).state IN ('completed', 'spent')
		SQL
	my %unknown = map { $_ => 1 } @{ numbers("SELECT key FROM pending WHERE state = 'unknown'") };
	my %count;

	is(join(' ', grep { $_ && $count{$_}++ } @charges), '', "$when: no job was charged twice");
	is(join(' ', grep { my $job = $charges[ $_ - 1 ]; $job && ($ledger{$_} // 0) != $job && !$unknown{$job} } 1 .. @charges),
		'', "$when: every charge is finished with its receipt, or listed as unknown");
	return;
}

my $first_receipt = $provider->call(0, key => 'probe');
cmp_ok(run_service(), '>=', 10, 'workers were killed');

sleep $MEMORY + $LEASE;
$outage_is_over = 1;
isnt($provider->call(0, key => 'probe'), $first_receipt, 'in the outage, the provider forgot its keys');

# Every client retries before any reconciler is back.
ask('CALL purge()');
run_workers($node, count => 1, work => sub { charge($_[0], $_) for 1 .. $JOBS });
check_books('after the outage');
is_deeply(numbers("SELECT key::integer FROM pending WHERE state = 'unknown'"),
	numbers('SELECT job FROM jobs WHERE stranded'), 'the stranded jobs are unknown, long after their ttl');

run_service();
check_books('once settled');
is_deeply([ sort { $a <=> $b } grep { $_ } $provider->finish ], [ 1 .. $JOBS ], 'every job was charged');
is_deeply(numbers('SELECT job FROM ledger'), [ 1 .. $JOBS ], 'and is in the ledger once');
is(ask('SELECT count(*) FROM pending'), 0, 'nothing is left pending');
is(ask('SELECT bool_or(settled) FROM ledger'), 't', 'a reconciler booked charges that their workers never did');

done_testing();
