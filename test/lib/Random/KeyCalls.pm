# Random calls that do some work on the table under a key, and calls that remove keys.
package Random::KeyCalls;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(uniq);

use Random::CounterCalls qw(add_work);
use Random::Dice qw(chance pick);
use Random::RowCalls qw(put_call);
use Random::Twin qw(raise);

our @EXPORT_OK = qw(any_key claim_call forget_call once_batch_call once_call purge_call redeem_call);

# One of a few keys of this kind, or now and then the empty key, which every function refuses.
sub any_key
{
	my ($kind, $count) = @_;
	return chance(0.12) ? q{} : "$kind " . int rand $count;
}

sub any_work
{
	my ($twin) = @_;
	return chance(0.7) ? add_work($twin) : put_call($twin);
}

# Does the work and ends the claim, or replays. "opening" is the call that claims "key".
sub under_claim
{
	my ($twin, $key, $key_sql, $opening, $open) = @_;
	my $work = any_work($twin);
	my $ending = pick(qw(complete fail release));
	my $result = $ending eq 'release' ? q{} : int rand 100;
	my $end_sql = "idempotency.$ending(<scope>, $key_sql" . ($result eq q{} ? ')' : ", '$result')");

	return {
		sql => "SELECT CASE WHEN claimed THEN concat(($work->{sql}), $end_sql) ELSE concat(failed, result) END "
		  . "FROM idempotency.$opening",
		several => $work->{several},
		oracle => sub {
			my ($known, $request) = $open->();

			return ($known->{state} eq 'failed' ? 't' : 'f') . $known->{result} if $known->{state} =~ /completed|failed/;
			my $answer = $work->{oracle}->();

			$twin->enter($ending);
			return $answer if $ending eq 'release';
			$twin->set_key($key, state => $ending eq 'fail' ? 'failed' : 'completed', request => $request, result => $result);
			return $answer . $result;
		} };
}

sub claim_call
{
	my ($twin) = @_;
	my $key = any_key('claim', 12);
	my $request = chance(0.15) ? 2 : 1;

	return under_claim($twin, $key, "'$key'", "claim(<scope>, '$key', '$request')",
		sub { $twin->enter('claim'); return ($twin->key_to_replay($key, $request), $request) });
}

sub issue_token_call
{
	my ($twin, $key) = @_;
	my $valid_for = chance(0.2) ? '0' : '1 day';

	return {
		sql => "INSERT INTO odd.grants (key, token) VALUES ('$key', idempotency.issue_token(<scope>, '$valid_for')) "
		  . 'RETURNING length(token)',
		oracle => sub {
			$twin->enter('issue_token');
			raise('22023') unless $valid_for;
			$twin->set_key($key, state => 'issued');
			return 40;
		} };
}

sub redeem_call
{
	my ($twin) = @_;
	my $key = 'token ' . int rand 2;
	my $token = "coalesce((SELECT token FROM odd.grants WHERE key = '$key'), 'never issued')";

	return issue_token_call($twin, $key) if $twin->key($key)->{state} eq 'missing' && chance(0.7);
	return under_claim(
		$twin, $key, $token,
		"redeem(<scope>, $token)",
		sub {
			$twin->enter('redeem');
			my $known = $twin->key_to_replay($key);

			raise('ID005') if $known->{state} eq 'missing';
			return $known;
		});
}

sub once
{
	my ($twin, $key) = @_;

	return 0 if $twin->key($key)->{state} ne 'missing';
	$twin->set_key($key, state => 'completed');
	return 1;
}

sub once_call
{
	my ($twin) = @_;
	my $key = any_key('once', 20);
	my $work = any_work($twin);

	return {
		sql => "SELECT CASE WHEN idempotency.once(<scope>, '$key') THEN ($work->{sql}) END",
		several => $work->{several},
		oracle => sub { $twin->enter('once'); once($twin, $key) ? $work->{oracle}->() : q{} } };
}

sub once_batch_call
{
	my ($twin) = @_;
	my @keys = map { any_key('once', 20) } 0 .. rand 5;
	my $array = join ', ', map { "'$_'" } @keys;

	return {
		sql => "SELECT string_agg(k, ',') FROM idempotency.once_batch(<scope>, ARRAY[$array]) k",
		oracle => sub { $twin->enter('once_batch'); join q{,}, grep { once($twin, $_) } uniq @keys } };
}

sub forget_call
{
	my ($twin) = @_;
	my $key = pick(q{}, any_key('claim', 12), any_key('once', 20), pick('lease 0', 'task 0'));

	return {
		sql => "SELECT idempotency.forget(<scope>, '$key')::text",
		oracle => sub {
			$twin->enter('forget');
			my $known = $twin->key($key)->{state} ne 'missing';

			$twin->ask("DELETE FROM odd.keys WHERE key = '$key'");
			return $known ? 'true' : 'false';
		} };
}

# Makes keys that expire at once, in a scope with no policy. They are the only ones that purge may remove.
sub purge_call
{
	my ($twin) = @_;
	my $count = 1 + int rand 3;
	my $batch_size = pick(0, 1, 100);

	return {
		sql => "SELECT odd.purge($batch_size) FROM (SELECT pg_sleep(count(*) * 0.001) FROM idempotency.once_batch('brief', "
		  . "('{a,b,c}'::text[])[:$count], ttl => '1 microsecond')) expired",
		oracle => sub { $twin->enter('purge'); $batch_size ? $count : raise('22023') } };
}

1;
