# The ways to protect one UPDATE in one round trip, as pgbench statements.
package Statements;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(one_round_trip);

# Takes the expression for the key. The account is :id.
sub one_round_trip
{
	my ($key) = @_;
	my $update = 'UPDATE baseline.accounts SET balance = balance + 1 WHERE %s RETURNING balance';

	return (
		'bare UPDATE' => sprintf("$update;", 'id = :id'),
		'keyed'       => sprintf("$update;", "idempotency.keyed('pay', $key) AND id = :id"),
		'execute'     => sprintf(
			"SELECT * FROM idempotency.execute('pay', $key, '$update', jsonb_build_array(:id::bigint));",
			'id = $1'),
		'function' => "SELECT baseline.top_up($key, :id);",
		'WITH'     => "WITH new AS (INSERT INTO baseline.seen VALUES ('pay', $key) ON CONFLICT DO NOTHING RETURNING 1) "
		  . sprintf("$update;", 'id = :id AND EXISTS (SELECT FROM new)'));
}

1;
