# docs/examples/stock_watch.py stops polling, and crawl.py counts and notifies once.
use strict;
use warnings;

use Examples qw(start_example_node start_provider effects hold let_go);
use Programs qw($PYTHON output_of start_program kill_program wait_until);
use Test::More;

my $node = start_example_node();
start_provider();

my @watch = ($PYTHON, 'docs/examples/stock_watch.py', 'sold-out:10', 'console:95', 'console:95');
my @looks = split /\n/, output_of(@watch);
my $outcomes = 'sold-out failed, console completed';

is(pop @looks, $outcomes, 'it waits for every result');
is($looks[0], 'console, attempt 1: queued', 'the urgent item goes first');
is_deeply(
	[ sort @looks ],
	[
		(map { "console, attempt $_: queued" } 1 .. 2), 'console, attempt 3: completed',
		(map { "sold-out, attempt $_: queued" } 1 .. 4), 'sold-out, attempt 5: failed'
	],
	'polling ends when the item is found, or after five looks');
is($node->safe_psql('postgres', 'SELECT key, result FROM idempotency.failures'),
	'sold-out|{"last": {"in_stock": false}, "stopped": "max_attempts"}', 'the failure says why');
is(output_of(@watch), $outcomes, 'finished watches are not started again');

my @crawl = ($PYTHON, 'docs/examples/crawl.py');
my $totals = '60 items on 3 pages';

sub kill_crawl
{
	my ($name, $path, $has_arrived) = @_;

	hold($path);
	my $doomed = start_program(@crawl, $name);
	wait_until("the crawl is at $path", $has_arrived);
	kill_program($doomed);
	let_go($path);
	return;
}

kill_crawl('first', '/pages/3',
	sub { $node->safe_psql('postgres', 'SELECT pages FROM crawl_totals') eq '2' });
is(output_of(@crawl, 'first'), "$totals\nSent the notification", 'a killed crawl counts no page twice');
is(output_of(@crawl, 'first'), $totals, 'a finished crawl adds nothing');

kill_crawl('second', '/notify', sub { effects('/notify') == 2 });
is(output_of(@crawl, 'second'), $totals, 'a notification in doubt is not sent again');
is_deeply(
	[ map { $_->{request} } effects('/notify') ],
	[ map { { crawl => $_, items => 60 } } qw(first second) ],
	'one notification for each crawl');

done_testing();
