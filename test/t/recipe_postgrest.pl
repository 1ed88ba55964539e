# The functions of docs/frameworks/postgrest.md, called with the statements that PostgREST sends.
use strict;
use warnings;

use Editions qw(on_both_editions);
use JSON::PP qw(encode_json);
use Manual   qw(code_blocks);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('postgrest');
my $page = join q{}, code_blocks('docs/frameworks/postgrest.md', 'sql');

# As on Supabase, the roles are there already, and the page's reader is no superuser.
$page =~ s/^(CREATE ROLE authenticated;)$//m or die "the page creates no role\n";
$node->safe_psql('postgres', "$1 CREATE ROLE anon; CREATE ROLE authenticator LOGIN NOINHERIT IN ROLE anon, authenticated");

sub literal
{
	my ($text) = @_;
	return q{'} . $text =~ s/'/''/gr . q{'};
}

# Starts a request's transaction. Options: key, sub, role and mode.
sub begin_request
{
	my ($session, %given) = @_;
	my %request  = (role => 'authenticated', sub => 'user-1', mode => 'ISOLATION LEVEL READ COMMITTED READ WRITE', %given);
	my %settings = (
		search_path          => '"public"',
		role                 => $request{role},
		'request.jwt.claims' => encode_json({ map { $_ => $request{$_} } grep { defined $request{$_} } qw(role sub) }),
		'request.headers'    => encode_json({ accept => '*/*', defined $request{key} ? ('idempotency-key' => $request{key}) : () }));

	$session->query("BEGIN $request{mode}; SELECT " . join ', ',
		map { "set_config('$_', " . literal($settings{$_}) . ', true)' } sort keys %settings);
	return;
}

# Returns the response's body, or the SQLSTATE. Options: item and quantity.
sub call_function
{
	my ($session, %given) = @_;
	my $body = literal(encode_json({ item => $given{item} // 'lamp', quantity => $given{quantity} // 1 }));

	return $session->attempt(<<~"SQL");
		WITH pgrst_source AS (
		    SELECT pgrst_call.pgrst_scalar
		    FROM (SELECT ${body}::json AS json_data) pgrst_payload,
		         LATERAL (SELECT * FROM json_to_record(pgrst_payload.json_data) AS _(item text, quantity int) LIMIT 1) pgrst_body,
		         LATERAL (SELECT public.place_order(item := pgrst_body.item, quantity := pgrst_body.quantity) pgrst_scalar) pgrst_call)
		SELECT coalesce(json_agg(_postgrest_t.pgrst_scalar)->0, 'null') FROM (SELECT * FROM pgrst_source) _postgrest_t
		SQL
}

# A whole request. Also takes the option "end", for the statements that end its transaction.
sub post
{
	my ($session, %request) = @_;

	begin_request($session, %request);
	my $answer = call_function($session, %request);
	$session->query($session->sqlstate ? 'ROLLBACK' : $request{end} // 'COMMIT');
	return $answer;
}

my $ORDER = qr/\A\{"order": \d+\}\z/;

sub check_recipe
{
	my ($connect) = @_;
	my ($owner, $api, $other) = map { $connect->($_) } undef, ('authenticator') x 2;
	my $orders = sub { $owner->query('SELECT count(*) FROM orders WHERE item = ' . literal(shift)) };

	$owner->query($page);

	my $first = post($api, key => 'k');
	like($first, $ORDER, 'a request places an order');
	is(post($other, key => 'k'), $first, 'its retry gets the same answer');
	is(post($api, key => 'k', quantity => 2),      'PT422', 'another quantity under the key is 422');
	is(post($api, key => 'k', item     => 'desk'), 'PT422', 'and so is another item');
	is($orders->('lamp'), 1, 'there is one order');

	is(post($api, key => $_->[0]), 'PT400', "$_->[1] is 400")
	  for [ undef, 'no key' ], [ q{}, 'an empty key' ], [ 'k' x 256, 'a long key' ], [ 'k' x 2000, 'a key too long to store' ];
	like(post($api, key => q{"it's} . 'k' x 249 . q{"}), $ORDER, 'a key of 255 bytes with quotes is accepted');
	is(post($api, key => 'k', sub => undef), 'PT401', 'a token with no subject is 401');
	is(post($api, key => 'k', sub => q{}),   'PT401', 'and so is one with an empty subject');
	is(post($api, key => 'k', role => 'anon', sub => undef), '42501', 'the anonymous role is refused');
	is($owner->query(q{SELECT has_function_privilege('anon', 'place_order(text, int)', 'EXECUTE')}),
		'f', 'it may not call the function at all');

	my @subjects = ('user-2', 'user-1/team', 'u' x 255);
	my %answers  = map { post($api, key => 'k', sub => $_) => 1 } 'user-1', @subjects;
	is(scalar(grep { /$ORDER/ } keys %answers), 4, 'each subject has its own keys');
	is($owner->query(q{SELECT count(*) FROM idempotency.keys WHERE scope LIKE '%/%/%'}), 0, q{no subject's scope is within another's});

	for my $end (qw(COMMIT ROLLBACK))
	{
		begin_request($api, key => $end);
		my $answer = call_function($api, item => $end);
		is(post($other, key => $end, item => $end), 'PT409', 'a duplicate of an open request is 409, without waiting');
		$api->query($end);

		my $retry = post($other, key => $end, item => $end);
		like($retry, $ORDER, "after a $end its retry succeeds");
		is($retry eq $answer, $end eq 'COMMIT', 'with the first answer only if that was committed');
		is($orders->($end), 1, 'and there is one order');
	}

	begin_request($api, key => 'k');
	call_function($api);
	is(post($other, key => 'k'), $first, 'two replays at once do not conflict');
	$api->query('COMMIT');

	post($api, key => 'erased', item => 'erased');
	$owner->query(q{SELECT idempotency.redact(scope, key) FROM idempotency.keys WHERE key = 'erased'});
	is(post($api, key => 'erased', item => 'erased'), 'PT410', 'a spent key is 410');

	is(post($api, key => 'bad', quantity => 0), '23514', 'an error in the work keeps its SQLSTATE');
	like(post($api, key => 'bad'), $ORDER, 'and leaves the key free');
	is(post($api, key => 'get', mode => 'READ ONLY'), '25006', 'a read-only transaction cannot take a new key');

	like(post($api, key => 'dry', item => 'dry', end => 'SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK'),
		$ORDER, 'tx=rollback gets an answer');
	is($orders->('dry'), 0, 'but places no order');
	post($api, key => 'dry', item => 'dry');
	is($orders->('dry'), 1, 'and does not use up the key');

	for my $level ('REPEATABLE READ', 'SERIALIZABLE')
	{
		my %request = (key => $level, item => $level, mode => "ISOLATION LEVEL $level READ WRITE");

		begin_request($other, %request);
		my $answer = post($api, %request);
		is(call_function($other, %request), '40001', "under $level, a duplicate with an older snapshot gets 40001");
		$other->query('ROLLBACK');
		is(post($other, %request), $answer, 'and replays when it is run again');
		is($orders->($level), 1, 'with one order');
	}

	begin_request($api, sub => 'user-2');
	is($api->query('SELECT string_agg(customer, chr(32)) FROM orders'), 'user-2', 'row security hides the orders of others');
	is($api->query(q{SELECT count(*) FROM idempotency.keys WHERE key = 'k'}), 4,
		'but their keys are hidden only as long as the schema is not exposed');
	$api->query('ROLLBACK');
	return;
}

on_both_editions($node, \&check_recipe);

done_testing();
