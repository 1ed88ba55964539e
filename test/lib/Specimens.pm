# A key of every kind, and the checks that they have survived a move to another server.
package Specimens;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_tables add_specimens check_specimens check_specimens_through);

my $AS_APP = 'SET ROLE app; SET search_path = public, idempotency; SET timezone = UTC;';

# Each call, then what repeating it returns.
my @REPLAYS = (
	[ q{once('s', 'once', '{"n": 1.0, "café": "ü"}')},   'f' ],
	[ q{once('s', 'forever', ttl => '1000 years')},      'f' ],
	[ q{once(E'tab\t\\\\N', E'line\n''"ü')},             'f' ],
	[ q{execute('s', 'execute', 'SELECT $1::int AS n', '[7]')}, 'f|{"rows": [{"n": 7}], "row_count": 1}' ],
	[ q{increment('s', 'increment', 'totals', '{"id": 1}', '{"total": 5}')}, 'f|{"id": 1, "total": 5}' ],
	[ q{once_batch('s', '{batch 1, batch 2}')}, q{} ],
	[
		q{increment_batch('s', 'totals', '[{"key": "event", "match": {"id": 2}, "deltas": {"total": 3}}]')},
		'event|f|{"id": 2, "total": 3}|f'
	],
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
		SELECT submit('later', 'k', run_at => now() + '1 day'), submit('ready', 'k', stop_when => '{"ok": true}');
		SELECT submit('cancelled', 'k', '[3]');
		SELECT cancel('cancelled', 'k');
		SELECT submit('doubtful', 'k', on_lapse => 'stop');
		SELECT release(scope, key, fence, outcome_unknown => true) FROM take('doubtful', '1 hour');
		SQL
	my $spent = $ask->(q{SELECT issue_token('s')});
	$ask->("SELECT complete('s', '$spent', '4') FROM redeem('s', '$spent')");

	my $all_rows = all_rows($ask);
	return {
		spent => $spent,
		token => $ask->(q{SELECT issue_token('s')}),
		task  => $ask->(q{SELECT fence FROM take('s', '1 hour')}),
		fence => $ask->(q{SELECT fence FROM lease('s', 'running', '1 hour')}),
		rows  => $ask->($all_rows),
		all_rows => $all_rows,
	};
}

# A query for a digest of the rows. It names today's columns, because an update may add others.
sub all_rows
{
	my ($ask) = @_;
	my @selects = map { $ask->(<<~"SQL") } qw(keys _work _lane_checks);
		SELECT format('SELECT ROW(%s)::text FROM $_', string_agg(quote_ident(attname), ', ' ORDER BY attnum))
		FROM pg_attribute WHERE attrelid = '$_'::regclass AND attnum > 0 AND NOT attisdropped
		SQL
	my $rows = join ' UNION ALL ', @selects;

	return "SELECT count(*), md5(string_agg(r, ',' ORDER BY r)) FROM ($rows) AS each_row (r)";
}

# Uses the specimens up.
sub check_specimens
{
	my ($node, $database, $known, $name) = @_;
	my $ask = sub {
		my ($setup, $query) = @_;
		my (undef, $out, $error) =
		  $node->psql($database, "$setup $query", extra_params => ['--set=VERBOSITY=sqlstate']);
		return $error =~ /ERROR:\s+(\w+)/ ? $1 : $out;
	};

	return check_specimens_through($ask, $known, $name);
}

# The same, through a function that runs some SET commands and then one query. It returns the
# query's only row, or its SQLSTATE.
sub check_specimens_through
{
	my ($ask, $known, $name) = @_;
	my $setup = $AS_APP;
	my $check = sub {
		my ($query, $expected, $what) = @_;
		is($ask->($setup, $query), $expected, "$name: $what");
	};

	$check->($known->{all_rows}, $known->{rows}, 'every row is the same');
	$check->("SELECT * FROM $_->[0]", $_->[1], "$_->[0] replays") for @REPLAYS;
	$check->(q{SELECT once('s', 'once', '{"n": 2}')}, 'ID001', 'another request is refused');
	$check->(q{SELECT sum(total) FROM totals}, '8', 'the increments counted once');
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
	$check->(qq{SELECT claimed, result FROM redeem('s', '$known->{spent}')}, 'f|4', 'a spent one replays');

	$check->(q{SELECT count(*) FROM take('s', '1 hour')}, '0', 'a busy lane gives no task');
	$check->(qq{SELECT complete('s', 'first', '1', $known->{task})}, '1', 'its first task finishes');
	$check->(q{SELECT key, request FROM take('s', '1 hour')}, 'second|[2]', 'and the next one follows');
	$check->(
		q{SELECT submitted, state FROM submit('s', 'first', lane => 'lane')},
		'f|completed', 'a task is submitted once');
	$check->(qq{SELECT count(*) FROM take('$_', '1 hour')}, '0', "a $_ task is not taken")
	  for qw(later doubtful cancelled);
	$check->(
		q{SELECT report(scope, key, fence, '{"ok": true}') FROM take('ready', '1 hour')},
		'completed', 'a polling task stops on its condition');
	$check->(q{SELECT retry(scope, key) FROM failures WHERE scope = 'cancelled'}, 't', 'a failed task is retried');
	$check->(q{SELECT request FROM take('cancelled', '1 hour')}, '[3]', 'with its request');

	$setup .= ' SET ROLE auditor;';
	$check->(q{SELECT sum(keys) FROM stats WHERE state = 'unknown'}, '2', 'a read-only role reads');
	$check->(q{SELECT once('s', 'new')}, '42501', 'and does not write');
	return;
}

1;
