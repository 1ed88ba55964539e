# Random calls that change the scope's policy and grants, and that inspect, spend and erase the keys
# of any other call. No span ends while a test runs, except one that set_ttl ends at once.
package Random::ScopeCalls;

use strict;
use warnings;

use Exporter qw(import);

use Random::Dice qw(chance pick weighted);
use Random::Twin qw(raise);
use Random::Types qw(literal);

our @EXPORT_OK = qw(scope_call);

# Mostly a key that exists, and often one that is apt to be used again. Returns its name and its SQL.
sub some_key
{
	my ($twin) = @_;
	my $filter = chance(0.6) ? q{key !~ '\d{3}'} : 'true';
	my @keys = split /\n/, $twin->ask("SELECT key FROM odd.keys WHERE $filter ORDER BY key");
	my $key = chance(0.22) ? q{} : pick(@keys) // 'never used';

	return ($key, $key =~ /^token/ ? "(SELECT token FROM odd.grants WHERE key = '$key')" : "'$key'");
}

sub rule { my ($twin, $name) = @_; return $twin->ask("SELECT arguments FROM odd.rules WHERE name = '$name'") }

# Answers whether that changed it.
sub set_rule
{
	my ($twin, $name, $arguments) = @_;

	return 'false' if rule($twin, $name) eq $arguments;
	$twin->ask("INSERT INTO odd.rules VALUES ('$name', " . literal($arguments)
		  . ') ON CONFLICT (name) DO UPDATE SET arguments = excluded.arguments');
	return 'true';
}

sub configure
{
	my ($twin) = @_;
	my $arguments = join q{}, map { chance(0.6) ? ", $_" : () } 'keep_request => true',
	  map { "$_ => '" . (chance(0.06) ? '-1' : pick(1, 400_000)) . " days'" } qw(ttl failure_ttl spent_ttl retry_for);

	$arguments = q{} if chance(0.1);
	return ("SELECT idempotency.configure(<scope>$arguments)::text",
		sub { $arguments =~ /-1/ ? raise('22023') : set_rule($twin, 'policy', $arguments) });
}

sub grant_scope
{
	my ($twin) = @_;
	my $scope = chance(0.4) ? q{''} : '<scope>';

	return ("SELECT idempotency.grant_scope('odd_tenant', $scope)::text",
		sub { $scope eq q{''} ? raise('22023') : set_rule($twin, 'grant', 'given') });
}

sub revoke_access
{
	my ($twin) = @_;
	my $role = chance(0.4) ? 'NULL' : q{'odd_tenant'};

	return ("SELECT idempotency.revoke_access($role)::text",
		sub { $role eq 'NULL' ? raise('22004') : set_rule($twin, 'grant', q{}) });
}

sub inspect
{
	my ($twin) = @_;
	my ($key, $key_sql) = some_key($twin);

	return (
		"SELECT concat(i->>'state', CASE WHEN i->>'state' <> 'failed' THEN i->'result' END) "
		  . "FROM idempotency.inspect(<scope>, $key_sql) i",
		sub {
			my $known = $twin->key($key);
			return $known->{state} . ($known->{state} eq 'completed' ? $known->{result} : q{});
		});
}

# The column "attempt" of a spent key is -1 once it is redacted.
sub redact
{
	my ($twin) = @_;
	my ($key, $key_sql) = some_key($twin);

	return (
		"SELECT idempotency.redact(<scope>, $key_sql)::text",
		sub {
			my $known = $twin->key($key);

			return 'false' if $known->{state} eq 'missing' || $known->{attempt} < 0;
			raise('ID001') if $known->{state} eq 'stream';
			raise('ID002') if $known->{state} !~ /completed|failed|spent/;
			$twin->set_key($key, state => 'spent', result => undef, attempt => -1);
			return 'true';
		});
}

# Only under a spent_ttl does it end the ttl, so that purge finds an outcome to free and no key to delete.
sub set_ttl
{
	my ($twin) = @_;
	my ($key, $key_sql) = some_key($twin);
	my $spends = rule($twin, 'policy') =~ /spent_ttl/;
	my $ttl = $spends ? '1 microsecond' : pick('2 days', '1000 years');

	return (
		"SELECT idempotency.set_ttl(<scope>, $key_sql, '$ttl')::text",
		sub {
			return 'false' if $twin->key($key)->{state} !~ /completed|failed/;
			$twin->set_key($key, state => 'spent', result => undef) if $spends;
			return 'true';
		});
}

sub forget_scope
{
	my ($twin) = @_;
	my $scope = chance(0.45) ? q{''} : '<scope>';

	return (
		"WITH tokens AS (DELETE FROM odd.grants) SELECT idempotency.forget_scope($scope)",
		sub {
			raise('22023') if $scope eq q{''};
			return $twin->ask('WITH gone AS (DELETE FROM odd.keys RETURNING 1) SELECT count(*) FROM gone');
		});
}

# Other calls seldom come back to a key that is spent.
sub reuse
{
	my ($twin) = @_;
	my $key = pick(split /\n/, $twin->ask("SELECT key FROM odd.keys WHERE state = 'spent' AND key !~ '^token' ORDER BY key"));
	my $call = pick('claim(%s)', q{lease(%s, '1 day')}, q{await(%s, '0')});

	return redact($twin) unless defined $key;
	return ('SELECT idempotency.' . sprintf($call, "<scope>, '$key'"), sub { raise('ID010') });
}

my @functions = (configure => 4, grant_scope => 2, revoke_access => 2, inspect => 3, redact => 4, set_ttl => 3,
	forget_scope => 2, reuse => 3);

sub scope_call
{
	my ($twin) = @_;
	my $function = weighted(@functions);
	my ($sql, $oracle) = __PACKAGE__->can($function)->($twin);

	return { sql => $sql, oracle => sub { $twin->enter($function); $oracle->() } };
}

1;
