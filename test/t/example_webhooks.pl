# docs/examples/webhook_consumer.js ends in one state, however its events arrive.
use strict;
use warnings;

use Examples qw(start_example_node http);
use JSON::PP qw(decode_json);
use Programs qw(start_service);
use Test::More;

my $node = start_example_node();
my $consumer = start_service('node', 'docs/examples/webhook_consumer.js');

sub viewed
{
	my ($id, $item, $views) = @_;
	return qq({"id": "$id", "type": "item.viewed", "item": $item, "day": "2026-07-01", "views": $views});
}

sub customer
{
	my ($change, $id, $version) = @_;
	my $email = $change eq 'deleted' ? 'null' : qq("v$version\@example.com");
	return qq({"type": "customer.$change", "customer": $id, "version": $version, "email": $email});
}

sub post
{
	my ($body) = @_;
	return http(POST => $consumer->{url}, { content => $body });
}

sub deliver
{
	my @events = @_;
	return decode_json(post('[' . join(',', @events) . ']')->{content});
}

my %nothing = (counted => 0, reused_ids => [], stored => 0, stale => 0, set_aside => 0);
my $big_id = '9007199254740993';
my @batch = (
	viewed('e1', 1, 5), viewed('e2', 1, 2), viewed('e1', 1, 5), viewed('e3', $big_id, 1),
	customer('updated', 1, 2), customer('deleted', 2, 3));

is_deeply(deliver(@batch), { %nothing, counted => 3, stored => 2 }, 'a batch with a duplicate');
is_deeply(deliver(reverse @batch), \%nothing, 'the batch again');
is_deeply(deliver(), \%nothing, 'an empty batch');
is_deeply(deliver(customer('updated', 1, 1), customer('updated', 2, 2)),
	{ %nothing, stale => 2 }, 'late updates');
is_deeply(deliver(viewed('e1', 1, 100), viewed('e4', 1, 3)),
	{ %nothing, counted => 1, reused_ids => ['e1'] }, 'a reused id blocks no other event');

is(post($_)->{status}, 400, "bad body $_")
  for 'not json', '{}', '[{"type": "item.viewed"}]', '[' . viewed('e5', 1, '"many"') . ']';
is(post(' ' x 2_000_000)->{status}, 413, 'a large body');

is($node->safe_psql('postgres', 'SELECT item, views FROM item_views ORDER BY item'),
	"1|10\n$big_id|1", 'each view counts once, and a big id keeps its digits');
is($node->safe_psql('postgres', 'SELECT * FROM customers ORDER BY id'),
	"1|2|v2\@example.com|f\n2|3||t", 'the newest versions win, and the deleted customer stays deleted');

my @unreadable = (
	(map { viewed("u$_", 2, 100) } qw(\u0000 \ud83d \uD83E \ude00 \ude00\ud83d \ud83d\ud83d\ude00), '\\\\\u0000'),
	customer('updated', 1, 9) =~ s/@/\\u0000@/r,
	'{"type": "other", "\u0000": 1}');
my @readable = map { viewed("u$_", 2, 1) } '', '\ufffd', '\ud83d\ude00', '\\\\u0000', '\\\\ud83d';
my %mixed = (%nothing, set_aside => scalar @unreadable);

is_deeply(deliver(@unreadable, @readable),
	{ %mixed, counted => scalar @readable }, "events that jsonb can't hold block no other event");
is_deeply(deliver(@readable, @unreadable), \%mixed, 'that batch again');
is( $node->safe_psql('postgres', 'SELECT event FROM unreadable_events ORDER BY event COLLATE "C"'),
	join("\n", sort @unreadable), 'each is kept once, as it was sent');

for my $bytes ("\0", "\xff", "\xed\xa0\xbd")
{
	my $event = viewed("raw$bytes", 2, 100);

	is(post("[$event]")->{status}, 400, 'an id with the bytes ' . unpack 'H*', $bytes);
}
is($node->safe_psql('postgres', 'SELECT views FROM item_views WHERE item = 2'),
	scalar @readable, 'only the readable events were counted');

done_testing();
