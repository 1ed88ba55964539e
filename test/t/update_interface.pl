# An update keeps every released function and view, and so the users' objects that name them.
use strict;
use warnings;

use Catalog qw($RELEASED $NEWEST version same_lines);
use Test::More;
use TestNode qw(init_node ask);

my $node = init_node('node');
$node->start;

sub lines
{
	my ($sql) = @_;
	return [ split /\n/, ask($sql) ];
}

ask("CREATE EXTENSION idempotency VERSION '$RELEASED'");
ask(<<~'SQL');
	CREATE VIEW functions AS
	SELECT oid, proname, pg_get_function_arguments(oid) AS arguments, pg_get_function_result(oid) AS result
	FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace;
	CREATE VIEW view_columns AS
	SELECT c.oid, relname, attnum, attname, format_type(atttypid, atttypmod), attcollation
	FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'v';
	CREATE TABLE released_functions AS TABLE functions;
	CREATE TABLE released_columns AS TABLE view_columns;

	-- A view over each view, and a wrapper around each function.
	CREATE SCHEMA app;
	SELECT DISTINCT format('CREATE VIEW app.%1$I AS TABLE idempotency.%1$I', relname) FROM view_columns \gexec
	SELECT format('CREATE FUNCTION app.%I() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM idempotency.%I(%s); END',
	              proname || oid, proname,
	              (SELECT string_agg(CASE type WHEN '"any"'::regtype THEN '1' ELSE 'NULL::' || type::regtype END,
	                                 ', ' ORDER BY place)
	               FROM unnest(proargtypes) WITH ORDINALITY AS argument (type, place)))
	FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND prokind = 'f' \gexec

	CREATE FUNCTION app.send(id integer) RETURNS boolean
	BEGIN ATOMIC SELECT once('mail', make_key('mail', id)); END;
	CREATE FUNCTION app.start(id text) RETURNS integer
	BEGIN ATOMIC SELECT attempt FROM lease('jobs', id, '1 hour', holder => 'app'); END;
	CREATE VIEW app.first_mail AS SELECT state FROM lookup('mail', make_key('mail', 1));

	CREATE ROLE clerk;
	SELECT grant_access('clerk');
	GRANT USAGE ON SCHEMA app TO clerk;
	GRANT SELECT ON ALL TABLES IN SCHEMA app TO clerk;
	SQL
is(ask(q{SET ROLE clerk; SELECT app.send(1), app.start('a')}), 't|1', 'the wrappers work before the update');

my $users_objects = <<~'SQL';
	SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
	WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'app'::regnamespace
	SQL
my $before = lines($users_objects);

ask('ALTER EXTENSION idempotency UPDATE');
is(version($node, 'postgres'), $NEWEST, 'the update reaches the newest version');

same_lines(
	lines('SELECT * FROM functions WHERE proname IN (SELECT proname FROM released_functions)'),
	lines('TABLE released_functions'),
	'no function is dropped, changes its arguments or result, or gains an overload');
same_lines(
	lines('SELECT * FROM view_columns WHERE (oid, attnum) IN (SELECT oid, attnum FROM released_columns)'),
	lines('TABLE released_columns'),
	'no view is dropped, and each begins with its released columns');

same_lines(lines($users_objects), $before, q{the users' views and wrappers are all there});
is(ask(q{SET ROLE clerk; SELECT app.send(1), app.send(2), app.start('b')}), 'f|t|1', 'the wrappers work');
is(ask(q{SET ROLE clerk; SELECT key, state FROM app.pending ORDER BY key}),
	"a|running\nb|running", 'so does a view over a view');
is(ask('SET ROLE clerk; TABLE app.first_mail'), 'completed', 'and a view over a function');

done_testing();
