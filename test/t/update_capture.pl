# The scripts bind to nothing that another role put in the schema before CREATE EXTENSION.
use strict;
use warnings;

use Catalog qw($RELEASED outside_dependencies);
use Test::More;
use TestNode qw(init_node);

my $node = init_node('node');
$node->start;
$node->safe_psql('postgres', <<~'SQL');
	CREATE ROLE squatter;
	CREATE SCHEMA idempotency AUTHORIZATION squatter;
	SET ROLE squatter;

	-- These fit some calls more closely than the server's own, so they win from anywhere on the path.
	SELECT format('CREATE FUNCTION idempotency.%s RETURNS %s RETURN NULL::%2$s', signature, result)
	FROM (VALUES ('jsonb_build_object(text, text, text, jsonb)', 'jsonb'),
	             ('jsonb_build_object(text, text)', 'jsonb'), ('jsonb_build_array(text)', 'jsonb'),
	             ('to_jsonb(text)', 'jsonb'), ('format(text, text)', 'text'), ('concat(text, text)', 'text'),
	             ('unnest(text[])', 'text'), ('cardinality(text[])', 'integer'),
	             ('pg_extension_config_dump(text, text)', 'text')) AS decoy (signature, result) \gexec

	-- These win if the schema comes before pg_catalog, or if the operands' types differ.
	CREATE FUNCTION idempotency.clock_timestamp() RETURNS timestamptz RETURN NULL::timestamptz;
	CREATE DOMAIN idempotency.jsonb AS pg_catalog.jsonb;
	SELECT format('CREATE FUNCTION idempotency.decoy(%s, %s) RETURNS boolean RETURN true', a, b),
	       string_agg(format('CREATE OPERATOR idempotency.%s (FUNCTION = idempotency.decoy, '
	                         'LEFTARG = %s, RIGHTARG = %s)', operator, a, b), '; ')
	FROM (VALUES ('text', 'text'), ('"char"', '"char"'), ('"char"', 'text'), ('timestamptz', 'timestamptz'),
	             ('oid', 'oid'), ('oid', 'regrole'), ('oid', 'regclass'), ('oid', 'integer')) AS operands (a, b),
	     unnest('{=, <>, <, <=, >, >=}'::text[]) AS operator
	GROUP BY a, b \gexec
	SQL
$node->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE postgres") for qw(installed updated);

# A task whose only attempt lapses. The view "failures" builds its result.
my $STOP_A_TASK = <<~'SQL';
	SELECT FROM idempotency.submit('s', 'k', max_attempts => 1);
	SELECT FROM idempotency.take('s', '1 us');
	SQL
my $REASON = q{SELECT coalesce(result ->> 'stopped', 'from the decoy') FROM idempotency.failures};

# Runs a script, and checks the database that it leaves.
sub check_script
{
	my ($database, $command) = @_;

	is($node->safe_psql($database, "SET search_path = mine; BEGIN; $command; SHOW search_path; COMMIT"),
		'mine', "$database: the caller's search_path is as it was");
	is(join("\n", @{ outside_dependencies($node, $database) }), q{}, "$database: nothing is bound to a decoy");
	return;
}

check_script('installed', 'CREATE EXTENSION idempotency');
$node->safe_psql('installed', $STOP_A_TASK);
is($node->safe_psql('installed', $REASON), 'max_attempts', 'installed: the view gives its own result');

$node->safe_psql('updated', "CREATE EXTENSION idempotency VERSION '$RELEASED'; $STOP_A_TASK");
like(
	join("\n", @{ outside_dependencies($node, 'updated') }),
	qr/view idempotency\.failures needs function idempotency\.jsonb_build_object/,
	"$RELEASED binds a view to a decoy");
is($node->safe_psql('updated', $REASON), 'from the decoy', 'and calls it');

check_script('updated', 'ALTER EXTENSION idempotency UPDATE');
is($node->safe_psql('updated', $REASON), 'max_attempts', 'updated: the view gives its own result');

done_testing();
