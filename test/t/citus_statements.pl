# The statements and nodes of one call are those that docs/scaling.md lists.
use strict;
use warnings;

use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;
use TestCitus qw(start_cluster key_on value_on);

my ($coordinator, @workers) = start_cluster();
$coordinator->safe_psql('postgres', <<~'SQL');
	SELECT distribute();
	CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint);
	SELECT create_distributed_table('accounts', 'id');
	INSERT INTO accounts SELECT generate_series(1, 200), 0;
	SQL
my $key     = key_on($workers[0]);
my $account = value_on($workers[1], 'accounts', 'n');
my $fence =
  $coordinator->safe_psql('postgres', "SELECT fence FROM lease('held', '$key', '1 hour')");

# What Citus sent, in the form of the table's last three columns.
sub observe
{
	my ($sql) = @_;
	my (undef, undef, $log) =
	  $coordinator->psql('postgres', "SET citus.log_remote_commands = on; $sql", on_error_die => 1);
	my (@verbs, @nodes, $total);
	while ($log =~ /NOTICE:  issuing (\w+).*?DETAIL:  on server (\S+)/sg)
	{
		my ($verb, $node) = ($1, $2);
		push @verbs, $verb if $verb !~ /^(?:BEGIN|PREPARE|COMMIT)$/;
		push @nodes, $node;
		$total++;
	}
	return join ' | ', join(', ', @verbs), $total, scalar uniq @nodes;
}

my $execute =
  "SELECT execute('execute', '$key', 'UPDATE accounts SET balance = 1 WHERE id = $account')";
my @calls = (
	[ '`once`'                       => "SELECT once('once', '$key')" ],
	[ '`once`, with `wait`'          => "SELECT once('wait', '$key', wait => '1 min')" ],
	[ '`claim` and `complete`' =>
		  "BEGIN; SELECT claim('c', '$key'); SELECT complete('c', '$key'); COMMIT" ],
	[ '`execute` of one `UPDATE`'    => $execute ],
	[ '`increment` of a row that exists' =>
		  qq{SELECT increment('i', '$key', 'accounts', '{"id": $account}', '{"balance": 1}')} ],
	[ 'A replay'                     => $execute ],
	[ '`lookup` of a finished key'   => "SELECT lookup('once', '$key')" ],
	[ '`lease`'                      => "SELECT lease('lease', '$key', '1 hour')" ],
	[ '`renew`'                      => "SELECT renew('held', '$key', $fence, '1 hour')" ],
	[ '`complete` with a fence'      => "SELECT complete('held', '$key', fence => $fence)" ]);

my %documented = slurp_file('docs/scaling.md') =~ /^\| (.+?) \| (SELECT.* \| \d+ \| \d+) \|$/mg;
is(observe($_->[1]), delete $documented{ $_->[0] }, $_->[0]) for @calls;
is(join(', ', keys %documented), q{}, 'the page lists no other call');

done_testing();
