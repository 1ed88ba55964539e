# A key of every kind, and the checks that they have survived a move to another server.
package Specimens;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_tables add_specimens check_specimens);

my $AS_APP = 'SET ROLE app; SET search_path = public, idempotency;';

# Each call, then what repeating it returns.
my @REPLAYS = (
	[ q{once('s', 'once', '{"n": 1.0, "café": "ü"}')},   'f' ],
	[ q{once('s', 'forever', ttl => '1000 years')},      'f' ],
	[ q{once(E'tab\t\\\\N', E'line\n''"ü')},             'f' ],
	[ q{execute('s', 'execute', 'SELECT $1::int AS n', '[7]')}, 'f|{"rows": [{"n": 7}], "row_count": 1}' ],
	[ q{increment('s', 'increment', 'totals', '{"id": 1}', '{"total": 5}')}, 'f|{"id": 1, "total": 5}' ],
);

# What a logical subscriber needs beforehand.
sub create_tables
{
	my ($node) = @_;
	$node->safe_psql('postgres', <<~'SQL');
		CREATE ROLE app;
		CREATE ROLE auditor;
		CREATE TABLE totals (id integer PRIMARY KEY, total bigint);
		GRANT ALL ON totals TO app;
		SELECT idempotency.grant_access('app'), idempotency.grant_access('auditor', true);
		SQL
	return;
}

# Returns what check_specimens needs to know.
sub add_specimens
{
	my ($node) = @_;
	my $ask = sub { $node->safe_psql('postgres', "$AS_APP $_[0]") };

	$ask->("SELECT * FROM $_->[0]") for @REPLAYS;
	$ask->(<<~'SQL');
		SELECT complete('s', 'large', (SELECT jsonb_agg(md5(g::text)) FROM generate_series(1, 5000) g),
		                body => '\x00ff00') IS NULL FROM claim('s', 'large');
		SELECT fail('s', 'failed', 'null') FROM claim('s', 'failed');
		SELECT once('s', 'expired', ttl => '1us'), lease('s', 'unknown', '1us', on_lapse => 'stop');
		SELECT checkpoint('s', 'lapsed', fence, 'draft', '7'), release('s', 'lapsed', fence)
		FROM lease('s', 'lapsed', '1 hour');
		SELECT submit('s', 'first', lane => 'lane'), submit('s', 'second', '[2]', lane => 'lane');
		SQL
	return {
		token => $ask->(q{SELECT issue_token('s')}),
		task  => $ask->(q{SELECT fence FROM take('s', '1 hour')}),
		fence => $ask->(q{SELECT fence FROM lease('s', 'running', '1 hour')}),
		rows  => $ask->(all_rows()),
	};
}

sub all_rows
{
	return <<~'SQL';
		SET timezone = 'UTC';
		SELECT md5(k::text), md5(w::text) FROM keys k FULL JOIN _work w USING (scope, key)
		ORDER BY scope, key
		SQL
}

# Uses the specimens up.
sub check_specimens
{
	my ($node, $database, $known, $name) = @_;
	my $check = sub {
		my ($sql, $expected, $what) = @_;
		my (undef, $out, $error) =
		  $node->psql($database, "$AS_APP $sql", extra_params => ['--set=VERBOSITY=sqlstate']);
		is($error =~ /ERROR:\s+(\w+)/ ? $1 : $out, $expected, "$name: $what");
	};

	$check->(all_rows(), $known->{rows}, 'every row is the same');
	$check->("SELECT * FROM $_->[0]", $_->[1], "$_->[0] replays") for @REPLAYS;
	$check->(q{SELECT once('s', 'once', '{"n": 2}')}, 'ID001', 'another request is refused');
	$check->(q{SELECT total FROM totals}, '5', 'the increment counted once');
	$check->(
		q{SELECT jsonb_array_length(result), body FROM claim('s', 'large')},
		'5000|\x00ff00', 'a toasted result and its body replay');
	$check->(q{SELECT * FROM claim('s', 'failed')}, 'f|null||t', 'a failure replays');
	$check->(q{SELECT once('s', 'expired')},        't',         'an expired key is new');
	$check->(q{SELECT lease('s', 'unknown', '1s')}, 'ID004',     'an unknown outcome stays unknown');
	$check->(q{SELECT lease('s', 'running', '1s')}, 'ID002',     'a lease still excludes');
	$check->(qq{SELECT complete('s', 'running', '1', $known->{fence})}, '1', 'its holder finishes');
	$check->(
		qq{SELECT fence > $known->{fence}, attempt, steps FROM lease('s', 'lapsed', '1 hour')},
		't|2|{"draft": 7}', 'a takeover has a higher fence, and the steps');
	$check->(
		qq{SELECT claimed, complete('s', '$known->{token}') FROM redeem('s', '$known->{token}')},
		't|', 'a token is good');
	$check->(
		qq{SELECT count(*) FROM take('s', '1 hour');
		   SELECT complete('s', 'first', '1', $known->{task});
		   SELECT key, request FROM take('s', '1 hour')},
		"0\n1\nsecond|[2]", 'a lane carries on in order');
	$check->(q{SET ROLE auditor; SELECT sum(keys) FROM stats WHERE state = 'unknown'},
		'1', 'a read-only role reads');
	$check->(q{SET ROLE auditor; SELECT once('s', 'new')}, '42501', 'and does not write');
	return;
}

1;
