# docs/examples/refund_server.py answers as the Idempotency-Key draft says, and pays once.
use strict;
use warnings;

use Examples qw(start_example_node start_provider http effects hold let_go);
use IO::Socket::INET;
use JSON::PP qw(decode_json);
use Programs qw($PYTHON start_service kill_program wait_until);
use Test::More;

my $node = start_example_node();
start_provider();
my @command = ($PYTHON, 'docs/examples/refund_server.py');
my $server = start_service(@command);

sub order
{
	my ($id, $cents) = @_;
	return qq({"order_id": $id, "cents": $cents});
}

sub post
{
	my ($key, $body) = @_;
	my %headers = defined $key ? ('Idempotency-Key' => $key) : ();
	return http(POST => "$server->{url}/refunds", { headers => \%headers, content => $body });
}

sub is_problem
{
	my ($response, $status, $name) = @_;
	is_deeply(
		[
			$response->{status}, $response->{headers}{'content-type'},
			eval { decode_json($response->{content})->{status} }
		],
		[ $status, 'application/problem+json', $status ],
		"$name: $status");
	return;
}

sub payments
{
	my ($id) = @_;
	return scalar grep { $_->{request}{order_id} == $id } effects('/refunds');
}

# Returns the open connection of a request that the provider has paid, but not answered.
sub post_and_hang
{
	my ($key, $id) = @_;
	my $socket = IO::Socket::INET->new($server->{url} =~ s{^http://}{}r) or die "cannot connect: $!";
	my $body = order($id, 500);

	hold('/refunds');
	printf {$socket} "POST /refunds HTTP/1.0\r\nIdempotency-Key: %s\r\nContent-Length: %d\r\n\r\n%s",
	  $key, length $body, $body;
	wait_until('the provider has paid', sub { payments($id) });
	return $socket;
}

my $first = post('"r-1"', order(1, 500));
is($first->{status}, 201, 'a first request');
is_deeply(decode_json($first->{content}), { refund_id => 1, order_id => 1, cents => 500 }, 'its body');
for my $repeat ([ '"r-1"', order(1, 500) ], [ 'r-1', '{"cents":500,"order_id":1}' ])
{
	is_deeply([ @{ post(@$repeat) }{qw(status content)} ],
		[ 201, $first->{content} ], "the same bytes for @$repeat");
}
is_problem(post('r-1', order(1, 600)), 422, 'a key reused for another amount');
is(payments(1), 1, 'paid once');

is_problem(post(undef, order(2, 500)), 400, 'no key');
is_problem(post($_, order(2, 500)), 400, 'key ' . substr $_, 0, 10) for '""', '"open', 'a b', 'k' x 256;
is_problem(post([ 'a', 'b' ], order(2, 500)), 400, 'two keys');
is_problem(post('r-2', $_), 400, "body $_") for '{', '[]', order(2, -1), order(2, '"5"');
for my $text ('\u0000', '\ud83d', "\0", "\xed\xa0\xbd")
{
	my $name = unpack 'H*', $text;

	is_problem(post('r-2', order(2, qq("$text"))), 400, "the bytes $name as an amount");
	is_problem(post('r-2', order(2, qq(500, "note": "$text"))), 400, "the bytes $name in another member");
	is_problem(post('r-2', order(2, qq(500, "$text": 1))), 400, "the bytes $name as a member's name");
}
is_problem(post('r-2', ' ' x 5000), 413, 'a large body');
is(payments(2), 0, 'bad requests pay nothing');

is(post(q("it's \\"quoted\\""), order(3, 500))->{status}, 201, 'a key with quotes');
is($node->safe_psql('postgres', q(SELECT state FROM idempotency.lookup('refunds', 'it''s "quoted"'))),
	'completed', 'is stored without its escapes');

my $declined = post('r-4', order(4, 999_999));
is_problem($declined, 402, 'a declined refund');
is_deeply([ @{ post('r-4', order(4, 999_999)) }{qw(status content)} ],
	[ 402, $declined->{content} ], 'replays as declined');

my $hanging = post_and_hang('r-5', 5);
my $early = post('r-5', order(5, 500));
is_problem($early, 409, 'a repeat while the first is at the provider');
is($early->{headers}{'retry-after'}, 1, 'says when to retry');
let_go('/refunds');
like(scalar readline $hanging, qr/ 503 /, "the provider's reply is lost");
is(post('r-5', order(5, 500))->{status}, 201, 'the retry succeeds');
is(payments(5), 1, 'and does not pay again');

$hanging = post_and_hang('r-6', 6);
kill_program($server);
let_go('/refunds');
$server = start_service(@command);
is_problem(post('r-6', order(6, 500)), 409, 'a repeat after a crash, within the lease');

# Shortens the dead server's lease, in place of waiting for it.
$node->safe_psql('postgres',
	"SELECT idempotency.renew(scope, key, fence, '1 microsecond') FROM idempotency.pending");
is(post('r-6', order(6, 500))->{status}, 201, 'a repeat after the lease');
is(payments(6), 1, 'does not pay again');

is($node->safe_psql('postgres', 'SELECT array_agg(order_id ORDER BY order_id) FROM refunds'),
	'{1,3,5,6}', 'each paid refund is recorded once');

done_testing();
