# The steps of docs/adopting.md, with each version of an application racing the ones that it can meet.
use strict;
use warnings;

use Editions qw(on_both_editions);
use Manual   qw(code_blocks);
use Programs qw(wait_until);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('adopting');
my ($old_table, $prepare, $shut_out, $copy, $drop) = code_blocks('docs/adopting.md', 'sql');

# Each run of the work leaves a row, and gives an answer of its own.
my $OLD_CODE = <<~'SQL';
	CREATE TABLE payments (id int GENERATED ALWAYS AS IDENTITY, key text);
	CREATE FUNCTION work(key text) RETURNS jsonb LANGUAGE sql
	AS 'INSERT INTO payments (key) VALUES (key) RETURNING to_jsonb(''payment '' || id)';

	CREATE FUNCTION pay_old(key text, request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
	DECLARE answer jsonb;
	BEGIN
	    INSERT INTO request_keys VALUES ('payments', key, request) ON CONFLICT DO NOTHING;
	    IF NOT FOUND THEN
	        RETURN (SELECT response FROM request_keys WHERE operation = 'payments' AND request_id = key);
	    END IF;
	    answer := work(key);
	    UPDATE request_keys SET response = answer WHERE operation = 'payments' AND request_id = key;
	    RETURN answer;
	END $$
	SQL

sub later_code
{
	my ($version, $claim, $complete) = @_;

	return <<~"SQL";
		CREATE FUNCTION pay_$version(key text, request jsonb) RETURNS jsonb LANGUAGE sql AS \$\$
		    SELECT CASE WHEN claimed THEN $complete('payments', key, work(key)) ELSE result END
		    FROM $claim('payments', key, request) \$\$
		SQL
}

my ($owner, $one, $two);

sub pay
{
	my ($version, $key, $cents) = @_;
	return "SELECT pay_$version('$key', '@{[ $cents // 500 ]}')";
}

sub runs_of
{
	my ($key) = @_;
	return $owner->query("SELECT count(*) FROM payments WHERE key = '$key'");
}

# Starts the statement, and returns when it waits for a lock or has ended without doing so.
sub start_and_wait
{
	my ($session, $sql) = @_;
	my $pid = $session->backend;

	$session->query('SET application_name = started');
	$session->start("$sql; SET application_name = ended");
	wait_until("$sql waits", sub { $owner->query(<<~"SQL") eq 't' });
		SELECT application_name = 'ended' OR pg_blocking_pids(pid) <> '{}' FROM pg_stat_activity WHERE pid = $pid
		SQL
	return;
}

# The second version gets the request after the first has answered, and while it is still at work.
sub check_retries
{
	my ($first, $second) = @_;
	my $key    = "$first, then $second";
	my $answer = $one->query(pay($first, $key));

	is($two->attempt(pay($second, $key, 900)), 'ID001', "$key: another request is refused") if $second ne 'old';
	is($two->attempt(pay($second, $key)), $answer, "$key: the answer is replayed");
	is(runs_of($key), 1, "$key: one run");

	for my $end (qw(COMMIT ROLLBACK))
	{
		$key = "$first until $end, beside $second";
		$one->query('BEGIN; ' . pay($first, $key));
		start_and_wait($two, pay($second, $key));
		$one->query($end);

		my $retry = $two->outcome;
		is($retry, $owner->query("SELECT to_jsonb('payment ' || id) FROM payments WHERE key = '$key'"),
			"$key: one run, and the retry has its answer");
		is($one->attempt(pay($first, $key)), $retry, "$key: both versions replay it");
	}

	$key = "$first after a snapshot of $second";
	$two->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$one->query(pay($first, $key));
	is($two->attempt(pay($second, $key) . '; COMMIT'), '40001', "$key: the retry must start again");
	return;
}

sub check_recipe
{
	my ($connect) = @_;

	($owner, $one, $two) = map { $connect->() } 1 .. 3;
	$owner->query("$old_table $OLD_CODE");
	$owner->query(q{SELECT pay_old('early ' || n, '500') FROM generate_series(1, 50) AS n});
	$owner->query(q{INSERT INTO request_keys VALUES ('refunds', 'early 1', '500', '"a refund"')});

	$owner->query($prepare);
	$owner->query(later_code('both', 'claim_both',        'complete_both'));
	$owner->query(later_code('new',  'idempotency.claim', 'idempotency.complete'));
	check_retries(@$_) for [qw(old both)], [qw(both old)], [qw(both both)];

	$owner->query(q{INSERT INTO request_keys VALUES ('payments', 'unfinished', '500')});
	is($one->attempt(pay('both', 'unfinished')), 'ID002', 'an old key with no response is in progress');

	$one->query('BEGIN; ' . pay('old', 'last'));
	start_and_wait($two, $shut_out);
	$one->query('COMMIT');
	is($two->outcome, q{}, 'the old code is shut out once its open request has ended');
	is($one->attempt(pay('old', 'too late')), '23502', 'old code then fails');
	is(runs_of('too late'), 0, 'and does no work');

	# The copy meets a key that a retry is bringing over.
	$one->query('BEGIN; ' . pay('both', 'early 25'));
	start_and_wait($two, $copy);
	is($one->attempt(pay('both', 'early 2')), '"payment 2"', 'the copy does not hold the keys that it has passed');
	$one->query('COMMIT');
	is($two->outcome, 'ID002', 'it stops at the key with no response');
	$owner->query(q{UPDATE request_keys SET response = work(request_id) WHERE request_id = 'unfinished'});
	is($two->attempt($copy), q{}, 'and reaches its end once that has one');

	check_retries(@$_) for [qw(both new)], [qw(new both)];

	my $answers = $owner->query(q{SELECT key, to_jsonb('payment ' || id) FROM payments ORDER BY id});
	$owner->query($drop);
	is($owner->query(q{SELECT to_regclass('request_keys') IS NULL}), 't', 'the old table is dropped');
	is($one->query(q{SELECT key, pay_new(key, '500') FROM payments ORDER BY id}), $answers, 'every answer is still replayed');
	is($owner->query('SELECT count(*) - count(DISTINCT key) FROM payments'), 0, 'no request has run twice');
	is($one->attempt(pay('new', 'early 50', 900)), 'ID001', 'a copied key still refuses another request');
	is($one->query(q{SELECT result FROM idempotency.lookup('refunds', 'early 1')}), '"a refund"', 'each operation keeps its keys');
	is($one->query(q{SELECT expires_at > now() + '29 days' FROM idempotency.lookup('payments', 'early 1')}),
		't', q{a copied key has its scope's ttl});
	is($one->attempt(pay('both', 'after the drop')), '42883', 'code that was left running fails');
	return;
}

on_both_editions($node, \&check_recipe);

done_testing();
