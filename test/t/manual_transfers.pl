# The transfer of docs/state.md, in both directions from eight connections, and each sent twice.
use strict;
use warnings;

use Manual qw(code_blocks);
use Test::More;
use TestNode qw(start_node ask);
use Workers qw(run_workers);

my ($CONNECTIONS, $TRANSFERS) = (8, 250);
my $node = start_node('transfers', conf => 'synchronous_commit = off');

ask(join q{}, grep { /CREATE FUNCTION transfer/ } code_blocks('docs/state.md', 'sql'));
ask('INSERT INTO accounts SELECT generate_series(0, 2), 1000000; CREATE TABLE totals_seen (cents numeric)');

# Transfer n has the same payer, payee and amount for whoever sends it.
my $transfers = "SELECT n, n % 3 AS payer, (n + 1 + n / 3 % 2) % 3 AS payee, 1 + n % 97 AS cents
                 FROM generate_series(0, @{[ $CONNECTIONS * $TRANSFERS / 2 - 1 ]}) AS n";

sub send_share
{
	my ($session, $number) = @_;

	# Any error, such as a deadlock, makes the query die.
	$session->query(<<~"SQL");
		SELECT format('SELECT count(*) FROM transfer(%L, %s, %s, %s)', n, payer, payee, cents),
		       'INSERT INTO totals_seen SELECT sum(cents) FROM accounts'
		FROM ($transfers) AS t WHERE n % ($CONNECTIONS / 2) = $number % ($CONNECTIONS / 2) \\gexec
		SQL
	return;
}

ok(eval { run_workers($node, count => $CONNECTIONS, work => \&send_share); 1 }, 'no transfer fails');
is(ask('SELECT cents, count(*) FROM totals_seen GROUP BY 1'),
	'3000000|' . $CONNECTIONS * $TRANSFERS, 'the total never changes');
is(ask(<<~"SQL"), 3, 'each transfer is made once');
	SELECT count(*) FROM accounts AS a
	WHERE cents = 1000000 + (SELECT sum(CASE a.id WHEN payee THEN t.cents WHEN payer THEN -t.cents END) FROM ($transfers) AS t)
	SQL

done_testing();
