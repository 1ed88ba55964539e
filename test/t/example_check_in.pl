# docs/examples/check_in.sql awards points once a day, and its report finds the farmer.
use strict;
use warnings;

use Examples qw(start_example_node);
use PostgreSQL::Test::Utils qw(slurp_file);
use Session;
use Test::More;

my $node = start_example_node();
my $script = slurp_file('docs/examples/check_in.sql');
my ($awarded, $refused) = ('{"awarded": true}', '{"awarded": false}');
my @report = ('{"user_id": 2}|250|50', '{"user_id": 1}|10|1');

# One transaction has one now(), so midnight can't fall between the runs.
my @lines = split /\n/, $node->safe_psql('postgres', "BEGIN; $script $script COMMIT;");
is_deeply([ @lines[ 0 .. 5 ] ], [ $awarded, $awarded, $refused, 50, @report ], 'a first run');
is_deeply([ @lines[ 6 .. $#lines ] ], [ ($refused) x 3, 0, @report ], 'a second run on that day');

for my $token (q('made-up'), 'check_in_form(4)')
{
	Session->new($node)->fails_with("SELECT check_in(3, $token)",
		qr/ID005 .* is not a valid token/, "user 3 cannot use the token $token");
}
is($node->safe_psql('postgres', 'TABLE points ORDER BY user_id'), "1|10\n2|250", 'the points');

done_testing();
