# What the tests of docs/frameworks/active-record.md and prisma.md share. Each has a small shop,
# whose POST /orders is wrapped, adds an order, and answers with the order's id and the request's body.
# The header X-User names the user, and X-Then what the handler does after it has added the order.
package WrappedShop;

use strict;
use warnings;

use Examples qw(http);
use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use Programs qw(start_service kill_program wait_until);
use Session;
use Test::More;
use TestNode qw(await_waiters);

our @EXPORT_OK = qw(create_database check_wrapper);

# Makes a database named after the edition, and returns the role that runs its migrations.
sub create_database
{
	my ($node, $edition) = @_;
	my $owner = "${edition}_owner";
	my $power = $edition eq 'plain' ? 'CREATEDB' : 'SUPERUSER';

	$node->safe_psql('postgres', "CREATE ROLE $owner LOGIN $power; CREATE DATABASE $edition OWNER $owner");
	return $owner;
}

# Sends a request without waiting, and with any bytes in its key. Returns the socket.
sub send_order
{
	my ($url, $key, $then) = @_;
	my $client = IO::Socket::INET->new($url =~ s{^http://}{}r) or die "cannot connect: $!\n";

	print {$client} join("\r\n",
		'POST /orders HTTP/1.0', 'Host: 127.0.0.1', "Idempotency-Key: $key", 'X-User: 1', "X-Then: $then",
		'Content-Type: application/json', 'Content-Length: 2', '', '{}');
	return $client;
}

sub check_replays
{
	my ($name, $post, $orders) = @_;
	my @bodies = (
		[ 'JSON',              'application/json',         '{"b": 1,  "a": 1.0}' ],
		[ 'an escaped zero',   'application/json',         '{"item": "a\u0000"}' ],
		[ 'half a pair',       'application/json',         '{"item": "a\ud83d"}' ],
		[ 'every byte',        'application/octet-stream', pack('C*', 0 .. 255) ],
		[ 'a form',            'application/x-www-form-urlencoded', 'item=caf%C3%A9' ],
		[ 'nothing',           'text/plain',               '' ]);

	for my $number (0 .. $#bodies)
	{
		my ($what, $type, $body) = @{ $bodies[$number] };
		my $before = $orders->();
		my @answers = map { $post->("body-$number", type => $type, body => $body) } 1 .. 2;
		my ($first, $repeat) = map { [ @$_{qw(status content)}, @{ $_->{headers} }{qw(content-type location)} ] } @answers;

		like("@$first", qr{^201 (\d+) \Q$body\E \Q$type\E \S*/orders/\1\z}s, "$name: a body of $what is answered");
		is_deeply($repeat, $first, "$name: and replayed");
		is($orders->() - $before, 1, "$name: with one order");
	}
	is($post->('body-2', body => '{"item": "a\ud83e"}')->{status}, 422, "$name: another half is another request");

	my $before = $orders->();
	is(join(' ', map { $post->('empty', then => 'empty')->{status} } 1 .. 2), '204 204', "$name: 204 is replayed");
	is($orders->() - $before, 1, "$name: with one order");
	return;
}

sub check_refusals
{
	my ($name, $post, $orders, $session, $url) = @_;

	$post->('used');
	my $before = $orders->();

	is($post->($_->[1])->{status}, 400, "$name: $_->[0] gets 400")
	  for [ 'no key', undef ], [ 'an empty key', '' ], [ 'a long key', 'k' x 256 ], [ 'a second key', [qw(a b)] ];
	like(scalar readline send_order($url, "k\xff", 'answer'), qr/^\S+ 400 /, "$name: so does one that is not UTF-8");
	is($post->('used', @$_)->{status}, 422, "$name: another $_->[0] gets 422")
	  for [ body => '[]' ], [ path => '/orders?gift=1' ], [ method => 'PUT' ];
	$session->query("SELECT redact('http/1', 'used')");
	is($post->('used')->{status}, 410, "$name: a spent key gets 410");
	is($orders->(), $before, "$name: no refusal adds an order");

	is($post->('used', user => 2)->{status}, 201, "$name: another user may use the key");
	is($post->(q{'"\\$1?} . 'k' x 249)->{status}, 201, "$name: a key may have 255 characters, with quotes");
	is($post->('long-scope', user => '9' x 300)->{status}, 500, "$name: the claim's other errors are raised");
	is($orders->() - $before, 2, "$name: each new key adds an order");
	return;
}

sub check_failures
{
	my ($name, $post, $orders) = @_;
	my %statuses = (
		raise => 500, 400 => 400, 503 => 503, rescue => 403, lease => 500,
		ID001 => 500, ID002 => 500, ID010 => 500);

	for my $then (sort keys %statuses)
	{
		my $before = $orders->();

		is($post->("fail-$then", then => $then)->{status}, $statuses{$then}, "$name: a handler fails with $then");
		is($orders->(), $before, "$name: its order is undone");
		is($post->("fail-$then")->{status}, 201, "$name: and its key can be used again");
	}
	return;
}

# The handler that gets the key waits for a lock of ours, so the others arrive while it runs.
sub check_race
{
	my ($name, $post, $orders, $session, $url, $node) = @_;
	my $before = $orders->();

	$session->query('SELECT pg_advisory_lock(1)');
	my @clients = map { send_order($url, 'race', 'wait') } 1 .. 6;
	my $select = IO::Select->new(@clients);

	await_waiters($node, 1);
	wait_until('the duplicates are answered', sub { (() = $select->can_read(0)) == $#clients });
	$session->query('SELECT pg_advisory_unlock(1)');

	my @answers = sort map { join '', readline $_ } @clients;
	is(join(' ', map { (split)[1] } @answers), '201 409 409 409 409 409', "$name: one of six at once runs");
	is($post->('race')->{content}, $answers[0] =~ s/.*\r\n\r\n//sr, "$name: a later one gets its answer");
	is($orders->() - $before, 1, "$name: with one order");
	return;
}

# Starts the shop with this command, and tests its wrapper over HTTP.
sub check_wrapper
{
	my ($node, $edition, @command) = @_;
	my $server = start_service(@command);
	my $session = Session->new($node, database => $edition);
	my $orders = sub { $session->query('SELECT count(*) FROM orders') };
	my $post = sub {
		my ($key, %given) = @_;
		my %headers = (
			'Content-Type' => $given{type} // 'application/json',
			'Content-Length' => length($given{body} //= '{}'),
			'X-User' => $given{user} // 1,
			'X-Then' => $given{then} // 'answer',
			defined $key ? ('Idempotency-Key' => $key) : ());

		return http(
			$given{method} // 'POST',
			$server->{url} . ($given{path} // '/orders'),
			{ headers => \%headers, content => $given{body} });
	};

	$node->safe_psql($edition, <<~'SQL');
		CREATE FUNCTION raise_sqlstate(code text) RETURNS int LANGUAGE plpgsql
		AS $$ BEGIN RAISE USING ERRCODE = code; END $$
		SQL
	$_->($edition, $post, $orders, $session, $server->{url}, $node)
	  for \&check_replays, \&check_refusals, \&check_failures, \&check_race;
	kill_program($server);
	return;
}

1;
